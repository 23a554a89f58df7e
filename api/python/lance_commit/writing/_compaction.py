"""Joins small fragments and drops deleted rows."""

from collections.abc import Iterator

import pyarrow as pa
from lance.optimize import Compaction, CompactionOptions, CompactionTask

from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Version
from . import _inputs
from ._draft import Change, Commit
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


def _groups(version: Version, target_rows: int, deletions: float) -> Iterator[list[int]]:
    """Neighbours, of any view, that together make a fragment of about the target size."""
    # With stable row ids an index goes on covering the rows, so it must cover all or none.
    stable = version.info["stable_row_ids"]
    segments = [set(s["fragment_ids"]) for s in version.info["indices"]] if stable else []
    group: list[int] = []
    rows, worn, coverage = 0, False, None
    for fragment_id in version.view_by_fragment:
        fragment = version.fragment(fragment_id).metadata
        is_worn = fragment.num_deletions > deletions * fragment.physical_rows
        wanted = is_worn or fragment.num_rows < target_rows
        covered = [fragment_id in segment for segment in segments]
        if not wanted or covered != coverage or rows + fragment.num_rows > target_rows:
            if len(group) > 1 or worn:
                yield group
            group, rows, worn, coverage = [], 0, False, covered
        if wanted:
            group.append(fragment_id)
            rows, worn = rows + fragment.num_rows, worn or is_worn
    if len(group) > 1 or worn:
        yield group


def _across_views(
    change: Change, workers: Workers, target_rows: int, deletions: float
) -> list[Json]:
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
    rewrite = _by_lance if len(base.views) == 1 else _across_views
    groups = rewrite(change, workers, target_rows, deletions)
    if not groups:
        return Commit(base.number)
    declared = _schema.to_json(pa.schema(base.schema))
    return Commit(change.commit("rewrite", groups=groups, schema=declared))
