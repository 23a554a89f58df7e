"""Joins small fragments and drops deleted rows."""

from collections.abc import Iterator

from lance.optimize import Compaction, CompactionOptions, CompactionTask

from ..arrow import _types
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Version
from . import _inputs
from ._draft import Change, Commit
from ._storable import Dictionaries
from ._update_rows import new_fragment
from ._workers import Workers


def _by_lance(change: Change, workers: Workers, target_rows: int, deletions: float) -> list[Json]:
    """With one view Lance plans and rewrites. Only `Compaction.commit` would commit."""
    options: CompactionOptions = {
        "target_rows_per_fragment": target_rows,
        "materialize_deletions_threshold": deletions,
        "compaction_mode": "try_binary_copy",
        "defer_index_remap": False,
        "scope": "rewrite_fragments",
    }
    tasks = Compaction.plan(change.base.views[0].dataset, options).tasks

    def execute(part: Change, task: CompactionTask) -> Json:
        result = task.execute(part.base.views[0].dataset)
        for fragment in result.new_fragments:
            for file in fragment.files:
                part.files.note_data_file(str(file.path))
        return {
            "old_fragments": [fragment.to_json() for fragment in result.original_fragments],
            "new_fragments": [fragment.to_json() for fragment in result.new_fragments],
        }

    def rows(task: CompactionTask) -> int:
        return sum(fragment.num_rows for fragment in task.fragments)

    with _inputs.progress(change.endpoint.name, sum(map(rows, tasks))) as advance:
        return workers.each(change, execute, tasks, lambda task: advance(rows(task)))


def _overflows(version: Version, fragment_id: int, dictionaries: Dictionaries) -> bool:
    """Adds the fragment's values to those of a group."""
    narrow = _types.with_narrow_dictionaries(version.file_schema(version.schema))
    batches = _stored.read(version, RowSet({fragment_id: None}), narrow)
    return any(map(dictionaries.overflow, batches))


def _groups(version: Version, target_rows: int, deletions: float) -> Iterator[list[int]]:
    """Neighbours, of any view, that together make a fragment of about the target size, and whose
    dictionaries fit in one."""
    # With stable row ids an index goes on covering the rows, so it must cover all or none.
    stable = version.info["stable_row_ids"]
    segments = [set(s["fragment_ids"]) for s in version.info["indices"]] if stable else []
    group: list[int] = []
    rows, worn, coverage, dictionaries = 0, False, None, Dictionaries()
    narrow = _types.has_narrow_dictionary(version.file_schema(version.schema))
    for fragment_id in version.view_by_fragment:
        fragment = version.fragment(fragment_id).metadata
        is_worn = fragment.num_deletions > deletions * fragment.physical_rows
        wanted = is_worn or fragment.num_rows < target_rows
        covered = [fragment_id in segment for segment in segments]
        fits = wanted and covered == coverage and rows + fragment.num_rows <= target_rows
        if not fits or (narrow and _overflows(version, fragment_id, dictionaries)):
            if len(group) > 1 or worn:
                yield group
            group, rows, worn, coverage = [], 0, False, covered
            dictionaries = Dictionaries()
            if wanted and narrow:
                _overflows(version, fragment_id, dictionaries)
        if wanted:
            group.append(fragment_id)
            rows, worn = rows + fragment.num_rows, worn or is_worn
    if len(group) > 1 or worn:
        yield group


def _by_client(change: Change, workers: Workers, target_rows: int, deletions: float) -> list[Json]:
    schema = change.base.file_schema(change.base.schema)

    def rewrite(part: Change, group: list[int]) -> Json:
        batches = _stored.read(part.base, RowSet(dict.fromkeys(group)), schema)
        files = part.files.write(schema, batches, target_rows)
        return {
            "old_fragments": [part.base.fragment(i).metadata.to_json() for i in group],
            "new_fragments": list(map(new_fragment, files)),
        }

    def rows(group: list[int]) -> int:
        return sum(change.base.fragment(i).metadata.num_rows for i in group)

    groups = list(_groups(change.base, target_rows, deletions))
    with _inputs.progress(change.endpoint.name, sum(map(rows, groups))) as advance:
        return workers.each(change, rewrite, groups, lambda group: advance(rows(group)))


def compact(change: Change, workers: Workers, target_rows: int, deletions: float) -> Commit:
    base = change.base
    # Lance would join dictionaries until their keys overflow, and the table could not be read.
    lance_can = len(base.views) == 1 and not base.views[0].has_narrow_dictionary
    rewrite = _by_lance if lance_can else _by_client
    groups = rewrite(change, workers, target_rows, deletions)
    if not groups:
        return Commit(base.number)
    declared = _schema.to_json(_schema.respelled(base.schema, base.table_schema))
    return Commit(change.commit("rewrite", groups=groups, schema=declared))
