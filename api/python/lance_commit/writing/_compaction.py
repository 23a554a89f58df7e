"""Joins small fragments and drops deleted rows.

The rows keep their order, and the commit says so. The daemon can then carry deletes and updates
across it in both directions, so only a column that is rewritten in place undoes any of the work."""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from lance.fragment import RowIdSequence
from lance.optimize import Compaction, CompactionOptions, CompactionTask

from ..arrow import _types
from ..errors import ConflictError, InvalidInputError
from ..protocol import _manifest, _schema
from ..protocol._http import Json
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Endpoint, Version
from . import _covering, _draft, _groups, _inputs, _pages
from ._draft import Change, Commit, CommitOptions
from ._groups import Group
from ._pages import page_copied
from ._update_rows import new_fragment
from ._workers import Workers

__all__ = ["compact", "page_copied"]

# What one group holds in memory, besides the writer's page for each column.
_READ_AHEAD_BYTES = 64 << 20
_BATCH_BYTES = 8 << 20
_BATCH_ROWS_MAX = 8192

_COMMITS_PER_ATTEMPT = 5


def _read_options(version: Version, group: Group) -> dict[str, Any]:
    fragments = [version.fragment(i).metadata for i in group]
    row_bytes = max(
        sum(file.file_size_bytes or 0 for file in fragment.files) // (fragment.physical_rows or 1)
        for fragment in fragments
    )
    rows = min(max(_BATCH_BYTES // (row_bytes or 1), 1), _BATCH_ROWS_MAX)
    return {"batch_size": rows, "io_buffer_size": _READ_AHEAD_BYTES}


def _by_lance(change: Change, fragments: list[Json], target_rows: int) -> list[Json]:
    """Lance's own task, for a group of our choice. Only `Compaction.commit` would commit."""
    base, view, group = change.base, change.base.views[0], [each["id"] for each in fragments]
    options: CompactionOptions = {
        "target_rows_per_fragment": target_rows,
        "compaction_mode": "try_binary_copy" if _pages.can_copy(base, group) else "reencode",
        "defer_index_remap": False,
        "scope": "rewrite_fragments",
        **_read_options(base, group),  # type: ignore[typeddict-item]
    }
    # Planning for no fragments fills in the other options from the table's configuration.
    empty = base.remembered(
        "without fragments",
        lambda: view.open_edited(
            _manifest.without_indices(_manifest.with_fragments(view.manifest))
        ),
    )
    plan = json.loads(Compaction.plan(empty, options).json())
    task = {
        "task": {"fragments": fragments, "kind": "RewriteFragments"},
        "read_version": plan["read_version"],
        "options": plan["options"],
    }
    result = CompactionTask.from_json(json.dumps(task)).execute(_groups.without_indices(base))
    for fragment in result.new_fragments:
        for file in fragment.files:
            change.files.note_data_file(str(file.path))
    return [fragment.to_json() for fragment in result.new_fragments]


def _by_client(change: Change, group: Group, target_rows: int, schema: pa.Schema) -> list[Json]:
    base, rows = change.base, RowSet(dict.fromkeys(group))
    batches = _stored.read(base, rows, schema, tuning=_read_options(base, group))
    files = change.files.write(schema, batches, target_rows)
    fragments = list(map(new_fragment, files))
    # The daemon works the row ids out itself, but an index is built before the commit.
    if base.info["stable_row_ids"] and _covering.index_names(base):
        ids = pa.schema([("_rowid", pa.uint64())])
        row_ids = pa.Table.from_batches(_stored.read(base, rows, ids), ids)[0]
        starts = itertools.accumulate((file.rows for file in files), initial=0)
        for fragment, file, start in zip(fragments, files, starts, strict=False):
            sequence = RowIdSequence(row_ids.slice(start, file.rows))
            fragment["row_id_meta"] = json.loads(sequence.to_inline_metadata().json())
    return fragments


def _client_schema(version: Version) -> pa.Schema | None:
    """The layouts in which the client writes the new files. None if Lance's task can write them."""
    schema = version.file_schema(version.schema)
    paths = dict(_schema.paths(version.table_schema["fields"]))
    indexed = {paths[i][0] for segment in version.info["indices"] for i in segment["fields"]}

    def cannot_be_indexed(field: pa.Field) -> bool:
        is_dictionary = _types.holds(field.type, pa.types.is_dictionary)
        return version.semantic and field.name in indexed and is_dictionary

    # Lance would join dictionaries until their keys overflow, and the table could not be read.
    view, *others = version.views
    if not (
        others or view.has_narrow_dictionary or any(map(cannot_be_indexed, view.dataset.schema))
    ):
        return None
    plain = _types.map_types(schema, _types.default_layout)
    fields = [b if cannot_be_indexed(a) else a for a, b in zip(schema, plain, strict=True)]
    return pa.schema(fields, schema.metadata)


def _old_ids(group: Json) -> Group:
    return [fragment["id"] for fragment in group["old_fragments"]]


def _new_paths(groups: Iterable[Json]) -> list[str]:
    fragments = (fragment for group in groups for fragment in group["new_fragments"])
    return [file["path"] for fragment in fragments for file in fragment["files"]]


def _discard(change: Change, groups: Iterable[Json], segments: Iterable[Json] = ()) -> None:
    files = replace(change.files, written=[f"_indices/{segment['uuid']}/" for segment in segments])
    for path in _new_paths(groups):
        files.note_data_file(path)
    files.discard()


@dataclass
class _Compaction:
    workers: Workers
    target_rows: int
    deletions: float
    chosen: list[Group] | None  # None for whatever is due

    def _write(self, change: Change, groups: list[Group], schema: pa.Schema | None) -> list[Json]:
        target_rows = self.target_rows

        def rewrite(part: Change, group: Group) -> Json:
            old = [part.base.fragment(i).metadata.to_json() for i in group]
            if schema is None:
                return {"old_fragments": old, "new_fragments": _by_lance(part, old, target_rows)}
            new = _by_client(part, group, target_rows, schema)
            return {"old_fragments": old, "new_fragments": new}

        def rows(group: Group) -> int:
            return sum(change.base.fragment(i).metadata.num_rows for i in group)

        with _inputs.progress(change.endpoint.name, sum(map(rows, groups))) as advance:
            return self.workers.each(change, rewrite, groups, lambda group: advance(rows(group)))

    def _write_due(self, change: Change, schema: pa.Schema | None) -> list[Json]:
        base = change.base
        due = _groups.due(base, schema is None, self.target_rows, self.deletions)
        written = self._write(change, due + _groups.to_repair(base, due), schema)
        groups = written[: len(due)]
        for repair in written[len(due) :]:
            # Some values get small pages from any writer, and would be repaired at every call.
            before = max(pages.count for pages in _pages.of_fragment(base, _old_ids(repair)[0]))
            if 2 * sum(_pages.of_file(base, path).count for path in _new_paths([repair])) < before:
                groups.append(repair)
            else:
                _discard(change, [repair])
        return groups

    def attempt(self, change: Change) -> Commit:
        base, schema = change.base, _client_schema(change.base)
        if self.chosen is None:
            groups = self._write_due(change, schema)
        else:
            groups = self._write(change, _groups.chosen(base, self.chosen), schema)
        if not groups:
            return Commit(base.number)
        landing = _Landing(change, groups, schema)
        version = landing.commit()
        if landing.conflict is not None:
            self.chosen = landing.left_out
            raise landing.conflict
        return Commit(version)


class _Landing:
    """Commits as many of the written groups as other commits have left valid."""

    def __init__(self, change: Change, groups: list[Json], schema: pa.Schema | None) -> None:
        self._change = change
        self._groups = groups
        self._schema = schema
        self._new: _covering.NewFragments | None = None
        self._segments: list[Json] = []
        self._indexed_at = change.base
        self.left_out: list[Group] = []
        self.conflict: ConflictError | None = None  # for which they were left out

    def _cover(self, version: Version) -> None:
        _discard(self._change, [], self._segments)
        self._segments, self._indexed_at = [], version
        if self._new is None and _covering.index_names(version):
            self._new = _covering.number(self._change, self._groups, self._schema)
        if self._new is not None:
            self._segments = _covering.build(self._change, version, self._groups, self._new)

    def _keys(self, groups: Sequence[Json]) -> Json:
        base = self._change.base
        return {
            "groups": groups,
            "keeps_order": True,
            "new_indices": self._segments or None,
            "schema": _schema.to_json(_schema.respelled(base.schema, base.table_schema)),
        }

    def _would_land(self, group: Json) -> bool:
        try:
            self._change.check("rewrite", **self._keys([group]))
        except ConflictError:
            return False
        return True

    def _mend(self, conflict: ConflictError) -> bool:
        """Leaves out the groups that are in conflict, or else builds the segments for indices that
        have changed. Returns whether either was possible."""
        valid = [len(self._groups) > 1 and self._would_land(group) for group in self._groups]
        if any(valid):
            spoiled = [group for group, ok in zip(self._groups, valid, strict=True) if not ok]
            self._groups = list(itertools.compress(self._groups, valid))
            # The segments go on listing those fragments, which makes Lance pass over their rows.
            _discard(self._change, spoiled)
            self.left_out += map(_old_ids, spoiled)
            self.conflict = conflict if spoiled else self.conflict
            return True
        head, earlier = self._change.endpoint.version(), self._indexed_at
        known = {segment["uuid"] for segment in earlier.info["indices"]}
        if known == {segment["uuid"] for segment in head.info["indices"]}:
            return False
        if head.info["stable_row_ids"] and not _covering.index_names(self._change.base):
            return False  # the new fragments may lack the row ids that an index is built from
        self._cover(head)
        return True

    def commit(self) -> int:
        self._cover(self._change.base)
        tries_left = _COMMITS_PER_ATTEMPT
        while True:
            try:
                return self._change.commit("rewrite", **self._keys(self._groups))
            except ConflictError as error:
                tries_left -= 1
                if not (error.retryable and tries_left and self._mend(error)):
                    raise


def compact(
    endpoint: Endpoint,
    workers: Workers,
    target_rows: int,
    deletions: float,
    groups: Iterable[Sequence[int]] | None,
    options: CommitOptions,
    head: Version,
) -> Commit:
    if target_rows < 1:
        raise InvalidInputError(f"target_rows_per_fragment must be positive, not {target_rows}")
    chosen = None if groups is None else _groups.checked(groups)
    job = _Compaction(workers, target_rows, deletions, chosen)
    return _draft.run(endpoint, options, job.attempt, head)
