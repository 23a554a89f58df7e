"""Joins small fragments and drops deleted rows."""

import os
from collections.abc import Iterator

import pyarrow as pa
from lance.optimize import Compaction, CompactionOptions, CompactionTask

from . import _inputs, _schema, _stored
from ._draft import Change, Commit
from ._files import in_parallel
from ._http import Json
from ._inputs import Source
from ._rows import RowSet
from ._update_rows import new_fragment
from ._version import Version


def _by_lance(change: Change, target_rows: int, deletions: float) -> list[Json]:
    """With one view Lance plans and rewrites. Only `Compaction.commit` would commit."""
    dataset = change.base.views[0].dataset
    options: CompactionOptions = {
        "target_rows_per_fragment": target_rows,
        "materialize_deletions_threshold": deletions,
        "compaction_mode": "try_binary_copy",
        "defer_index_remap": False,
        "scope": "rewrite_fragments",
    }
    tasks = Compaction.plan(dataset, options).tasks
    total = sum(fragment.num_rows for task in tasks for fragment in task.fragments)

    def execute(task: CompactionTask) -> Json:
        result = task.execute(dataset)
        for fragment in result.new_fragments:
            for file in fragment.files:
                change.files.note_data_file(str(file.path))
            advance(fragment.num_rows)
        return {
            "old_fragments": [fragment.to_json() for fragment in result.original_fragments],
            "new_fragments": [fragment.to_json() for fragment in result.new_fragments],
        }

    with _inputs.progress(change.endpoint.name, total) as advance:
        return in_parallel(execute, tasks, os.cpu_count() or 1)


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


def _across_views(change: Change, target_rows: int, deletions: float) -> list[Json]:
    base = change.base
    schema = base.file_schema(base.schema)

    def rewrite(group: list[int]) -> Json:
        old = [base.fragment(fragment_id).metadata for fragment_id in group]
        batches = _stored.read(base, RowSet(dict.fromkeys(group)), schema)
        source = Source(schema, batches, sum(fragment.num_rows for fragment in old))
        shown = _inputs.with_progress(source, change.endpoint.name)
        return {
            "old_fragments": [fragment.to_json() for fragment in old],
            "new_fragments": list(
                map(new_fragment, change.files.write(schema, shown, target_rows))
            ),
        }

    return [rewrite(group) for group in _groups(base, target_rows, deletions)]


def compact(change: Change, target_rows: int, deletions: float) -> Commit:
    base = change.base
    rewrite = _by_lance if len(base.views) == 1 else _across_views
    groups = rewrite(change, target_rows, deletions)
    if not groups:
        return Commit(base.number)
    declared = _schema.to_json(pa.schema(base.schema))
    return Commit(change.commit("rewrite", groups=groups, schema=declared))
