"""A table of the daemon's: reads see its head, and each write is one commit."""

import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Unpack

import pyarrow as pa

from . import refs
from .arrow import _types
from .errors import InvalidInputError
from .merge_insert import MergeInsertBuilder
from .protocol import _schema
from .protocol._rows import RowSet, integers
from .protocol._storage import Store
from .reading import _scan, _selection
from .reading._projection import names
from .reading._selection import Filter
from .reading._version import Endpoint, Version
from .refs import Branches, Reference, Tags
from .snapshot import Readable, Snapshot
from .writing import (
    _alter,
    _backfill,
    _columns,
    _compaction,
    _draft,
    _indices,
    _inputs,
    _insert,
    _redo,
    _sources,
    _unique,
    _update_columns,
    _update_rows,
)
from .writing._alter import Alteration
from .writing._backfill import BackfillOptions
from .writing._draft import Change, Commit, CommitOptions, Draft
from .writing._files import ROWS_PER_FILE, Files
from .writing._insert import Insertion
from .writing._matching import Keys, Matches
from .writing._sources import Data, Source
from .writing._workers import Workers


class Table(Readable):
    """Safe to share between threads, and to pickle. Get one from a `Connection`."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._endpoint = endpoint
        self._workers = Workers()
        self._last_append: _insert.Precedent | None = None

    def __repr__(self) -> str:
        return f"Table({self.name!r})"

    def _current(self) -> Version:
        return self._endpoint.version()

    def _run(self, options: CommitOptions, work: Callable[[Change], Commit]) -> Commit:
        return _draft.run(self._endpoint, options, work)

    def _commit(self, operation: str, options: CommitOptions, **keys: Any) -> Commit:
        return self._run(options, lambda change: Commit(change.commit(operation, **keys)))

    def _insert(self, insertion: Insertion, data: Data, sample: Source, max_rows: int) -> Commit:
        return insertion.write(sample, max_rows)

    @property
    def name(self) -> str:
        return self._endpoint.name

    # History

    def checkout_version(self, version: Reference | None = None) -> Snapshot:
        """The version with that number or tag, or `(branch, number)`; by default, today's head."""
        endpoint, number = refs.locate(self._endpoint, version)
        return Snapshot(endpoint.version(number))

    def checkout_latest(self) -> None:
        """Does nothing, as a table is always at its head."""

    @property
    def latest_version(self) -> int:
        return self.version

    def versions(
        self, offset: int = 0, limit: int | None = None, descending: bool = False
    ) -> list[dict[str, Any]]:
        """The entries of `history`, by default oldest first. As in pylance, `timestamp` is a
        datetime in local time."""
        entries = self.history() if descending else reversed(list(self.history()))
        found = list(itertools.islice(entries, offset, None if limit is None else offset + limit))
        for entry in found:
            moment = datetime.datetime.fromisoformat(entry["timestamp"])
            entry["timestamp"] = moment.astimezone().replace(tzinfo=None)
        return found

    @property
    def tags(self) -> Tags:
        return Tags(self._endpoint)

    @property
    def branches(self) -> Branches:
        return Branches(self._endpoint)

    def create_branch(self, branch: str, reference: Reference | None = None) -> "Table":
        """Starts a branch, by default from the head, and gives a handle on it."""
        parent, number = refs.resolve(self._endpoint, reference)
        keys = {"name": branch, "from_branch": parent, "from_version": number}
        refs.change(self._endpoint, "branches/create", **keys)
        return Table(self._endpoint.on_branch(branch))

    def history(self) -> Iterator[dict[str, Any]]:
        """Newest first: `version`, `timestamp`, `operation`, `caller`, `message` and more."""
        return self._endpoint.history(50)

    def restore(self, version: int, **options: Unpack[CommitOptions]) -> Commit:
        def work(change: Change) -> Commit:
            keys = _unique.of_version(change.base, version)
            return Commit(change.commit("restore", version=version, keys=keys))

        return self._run(options, work)

    # Rows

    def append(
        self,
        data: Data,
        *,
        schema: pa.Schema | None = None,
        max_rows_per_file: int = ROWS_PER_FILE,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Columns that `data` lacks are null, and unassigned if they are tracked. With `schema`,
        the data is first converted to that."""
        last = self._last_append
        try:
            if last and (done := last.follow(data, schema, max_rows_per_file, options)):
                return done
        except OSError:
            self._last_append = None  # the daemon may name other storage options by now
            raise
        base, self._last_append = self._current(), None
        source = _inputs.for_table(self._workers.sample(data), base, schema)
        insertion = _insert.into(base, "append", source, options)
        done = self._insert(insertion, data, source, max_rows_per_file)
        self._last_append = _insert.Precedent.of(base, source, insertion)
        return done

    def overwrite(
        self,
        data: Data,
        *,
        schema: pa.Schema | None = None,
        max_rows_per_file: int = ROWS_PER_FILE,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Replaces the rows and the schema."""
        base, source = self._current(), _inputs.standalone(self._workers.sample(data), schema)
        insertion = _insert.into(base, "overwrite", source, options)
        return self._insert(insertion, data, source, max_rows_per_file)

    def insert(self, /, data: Data, *, mode: str = "append", **options: Any) -> Commit:
        """pylance's name for `append` and `overwrite`."""
        if mode not in ("append", "overwrite"):
            raise InvalidInputError(f'mode is "append" or "overwrite", not {mode!r}')
        if "commit_message" in options:
            options["message"] = options.pop("commit_message")
        return (self.append if mode == "append" else self.overwrite)(data, **options)

    def truncate_table(self, **options: Unpack[CommitOptions]) -> Commit:
        return self.delete("true", **options)

    def delete(self, predicate: "Filter", **options: Unpack[CommitOptions]) -> Commit:
        return self._run(options, lambda c: _update_rows.delete(c, self._workers, predicate))

    def update(
        self,
        updates: Mapping[str, str],
        where: "Filter | None" = None,
        *,
        invalidate: Sequence[str] = (),
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Sets columns to SQL expressions. The rows move to the end of the table, and the fields
        in `invalidate` become unassigned in them."""
        how = (self._workers, updates, where, names(invalidate))
        return self._run(options, lambda change: _update_rows.update(change, *how))

    def merge_insert(self, on: str | Sequence[str] | None = None) -> MergeInsertBuilder:
        """By default on the columns that the schema marks as its primary key."""
        if on is None and not (on := _schema.primary_key(self._current().table_schema)):
            raise InvalidInputError("the table has no primary key; name the columns to match on")
        return MergeInsertBuilder(self._endpoint, self._workers, names(on))

    def update_columns(
        self,
        data: Data,
        on: str | Sequence[str] = "_rowaddr",
        *,
        invalidate: Sequence[str] = (),
        computed_from: int | None = None,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Writes the other columns of `data` to the rows that match on `on`, without moving them.
        With `computed_from`, the version that the values came from, it is a conflict if one of
        them has been invalidated since."""
        first, keys = self._current(), names(on)
        source = _inputs.for_table(self._workers.sample(data), first)
        written = pa.schema(field for field in source.schema if field.name not in keys)
        if not written.names or len(written) + len(keys) != len(source.schema):
            raise InvalidInputError(f"the input needs the columns {keys}, and at least one more")
        _draft.check_update(first, options, _schema.to_json(written))
        held = self._workers.hold(data, source)
        how = (self._workers, held, Keys(keys, keys), written, names(invalidate), computed_from)
        return _update_columns.update(first, options, *how)

    # Columns

    def add_columns(
        self,
        transforms: Mapping[str, str]
        | Callable[[pa.RecordBatch], Data]
        | pa.Field
        | pa.Schema
        | Data,
        read_columns: Sequence[str] | None = None,
        reader_schema: pa.Schema | None = None,
        *,
        batch_size: int | None = None,
        track: dict[str, str] | None = None,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """From SQL expressions by name, a function of each batch of `read_columns`, data with a
        row for each of the table's, or a field or schema for null columns. `track` maps new fields
        to `"assigned"`, `"unassigned"` or `"written"`. A struct with the name of one in the table
        adds its members to that."""
        transforms = [transforms] if isinstance(transforms, pa.Field) else transforms
        if isinstance(transforms, list | pa.Schema) and all(
            isinstance(f, pa.Field) for f in transforms
        ):
            schema = pa.schema(transforms)
            return self._run(options, lambda change: _columns.add_nulls(change, schema, track))

        def computed(
            values: Callable[[Version, pa.Schema | None], Source], texts: Iterable[str] | None
        ) -> Commit:
            def compute(change: Change, known: pa.Schema | None) -> list[_columns.NewColumns]:
                return self._workers.by_fragments(
                    change, lambda part: _columns.write_new(part, values(part.base, known))
                )

            reads = _redo.mentioned_in(texts)
            return _columns.add_computed(self._endpoint, options, reads, compute, track)

        if isinstance(transforms, Mapping) and all(isinstance(v, str) for v in transforms.values()):
            sql = transforms
            return computed(lambda base, _: _columns.from_sql(base, sql), sql.values())
        if callable(transforms):
            how = (transforms, read_columns, batch_size)
            read = read_columns.values() if isinstance(read_columns, Mapping) else read_columns
            return computed(lambda base, known: _columns.from_function(base, *how, known), read)
        if _sources.is_from("ray", transforms):
            raise InvalidInputError("a Ray dataset's rows come in no fixed order; use merge()")
        # Values that go by position fit one version only, so a conflict is final.
        with Change(self._current(), options) as change:
            written = _columns.write_new(change, _inputs.standalone(transforms, reader_schema))
            return _columns.add(change, [written], track)

    def merge(
        self,
        data: Data,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
        *,
        track: dict[str, str] | None = None,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Adds the other columns of `data` by a left join. Rows without a match get nulls."""
        source, key = _inputs.standalone(self._workers.sample(data), schema), right_on or left_on
        if key not in source.schema.names:
            raise InvalidInputError(f'the input has no column "{key}" to join on')
        new = pa.schema(field.with_nullable(True) for field in source.schema if field.name != key)
        held, keys = self._workers.hold(data, source), Keys([left_on], [key])

        def share(part: Change, matches: Matches) -> _columns.NewColumns:
            return _columns.write_new(part, _columns.from_join(part.base, matches, new))

        def compute(change: Change, _: object) -> list[_columns.NewColumns]:
            return self._workers.join(change, held, keys, share)

        reads = _redo.mentioned_in([left_on])
        return _columns.add_computed(self._endpoint, options, reads, compute, track)

    def alter_columns(self, *alterations: Alteration, **options: Unpack[CommitOptions]) -> Commit:
        """Each has a `path`, and a new `name`, `nullable` or `data_type`."""
        return _alter.alter(self._endpoint, self._workers, alterations, options)

    def drop_columns(self, columns: Sequence[str], **options: Unpack[CommitOptions]) -> Commit:
        return self._commit("project", options, drop=names(columns))

    # Metadata. None removes a key, and `replace` removes all that are not given.

    def _update_map(
        self, key: str, values: Mapping[str, str | None], replace: bool, options: CommitOptions
    ) -> Snapshot:
        done = self._commit("update_config", options, replace=replace, **{key: dict(values)})
        return self.checkout_version(done.version)

    def update_config(
        self,
        values: Mapping[str, str | None],
        *,
        replace: bool = False,
        **options: Unpack[CommitOptions],
    ) -> dict[str, str]:
        return self._update_map("config", values, replace, options).config()

    def update_metadata(
        self,
        values: Mapping[str, str | None],
        *,
        replace: bool = False,
        **options: Unpack[CommitOptions],
    ) -> dict[str, str]:
        return self._update_map("table_metadata", values, replace, options).metadata

    def update_schema_metadata(
        self,
        values: Mapping[str, str | None],
        *,
        replace: bool = False,
        **options: Unpack[CommitOptions],
    ) -> dict[str, str]:
        return self._update_map("schema_metadata", values, replace, options).schema_metadata

    def delete_config_keys(self, keys: Sequence[str], **options: Unpack[CommitOptions]) -> None:
        self._commit("update_config", options, config=dict.fromkeys(names(keys)))

    def update_field_metadata(
        self,
        updates: Mapping[str, Mapping[str, str | None]],
        *,
        replace: bool = False,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """By field path."""
        entries = {path: dict(values) for path, values in updates.items()}
        return self._commit("update_config", options, field_metadata=entries, replace=replace)

    def set_output_encoding(
        self, field: str, encoding: str | None, **options: Unpack[CommitOptions]
    ) -> Commit:
        """Chooses the layout in which reads return a field. None goes back to the default."""
        entry = {_types.OUTPUT_ENCODING.decode(): encoding}
        return self.update_field_metadata({field: entry}, **options)

    def upgrade(self, **options: Unpack[CommitOptions]) -> Commit:
        """Turns semantic types on, for good. Released Lance can then no longer open the table."""
        return self._commit("upgrade", options)

    # Field assignment

    def track(
        self,
        field: str,
        initial: Literal["assigned", "unassigned"],
        **options: Unpack[CommitOptions],
    ) -> Commit:
        return self._commit("track", options, field=field, initial=initial)

    def untrack(self, field: str, **options: Unpack[CommitOptions]) -> Commit:
        return self._commit("untrack", options, field=field)

    def invalidate(
        self,
        field: str,
        where: "Filter | None" = None,
        *,
        addresses: Sequence[int] | None = None,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Makes `field` unassigned in the rows that meet `where`, in those at the `_rowaddr` in
        `addresses`, or else in all. The values stay."""
        if addresses is not None and where is not None:
            raise InvalidInputError("give either where or addresses, not both")
        if where is None:
            rows = "all" if addresses is None else RowSet.of(integers(addresses)).to_json()
            # Without a read version, the daemon refuses an address whose row has gone or moved.
            with Draft(self._endpoint, Files(Store("", {}), ""), options) as draft:
                return Commit(draft.commit("invalidate", field=field, rows=rows))

        def work(change: Change) -> Commit:
            found = _scan.addresses(change.base, _selection.select(change.base, where))
            rows = RowSet.of(found).to_json()
            return Commit(change.commit("invalidate", field=field, rows=rows))

        return self._run(options, work)

    def backfill(
        self, field: str, fn: Callable[[pa.RecordBatch], Any], **options: Unpack[BackfillOptions]
    ) -> Commit:
        """Calls `fn` with batches of the rows in which `field` is unassigned, and commits what it
        returns: the field's values, or a table with that column and perhaps others."""
        job = _backfill.Job(self._endpoint, field, fn, **options)
        return _backfill.run(job, job.fill_here)

    # Upkeep

    def create_index(
        self,
        /,
        column: str,
        index_type: str,
        name: str | None = None,
        *,
        replace: bool = False,
        **parameters: Any,
    ) -> Commit:
        """A vector, scalar or full-text index. The types and `parameters` are pylance's."""
        arguments = {"index_type": index_type, **parameters}
        return _indices.create(self._endpoint, column, name or f"{column}_idx", replace, arguments)

    def create_scalar_index(
        self,
        /,
        column: str,
        index_type: str,
        name: str | None = None,
        *,
        replace: bool = True,
        **parameters: Any,
    ) -> Commit:
        """As `create_index`, but like pylance's it replaces an index of the same name."""
        return self.create_index(column, index_type, name, replace=replace, **parameters)

    @property
    def optimize(self) -> "Optimizer":
        return Optimizer(self)

    def drop_index(self, name: str, **options: Unpack[CommitOptions]) -> Commit:
        return self._commit("drop_index", options, name=name)

    def optimize_indices(self, **options: Unpack[CommitOptions]) -> Commit:
        """Extends each index to the rows that it does not cover."""
        return _indices.extend(self._endpoint, options)

    def compact(
        self,
        target_rows_per_fragment: int = ROWS_PER_FILE,
        materialize_deletions_threshold: float = 0.1,
        *,
        groups: Sequence[Sequence[int]] | None = None,
        **options: Unpack[CommitOptions],
    ) -> Commit:
        """Joins small fragments, whatever their layouts, drops deleted rows, and encodes fragments
        of many small pages anew. The indices cover the new fragments in the same commit, and
        another extends them to any other rows that they lack.

        With `groups`, lists of fragment ids, it joins the fragments of each list and does nothing
        else. Ids that the table no longer has are passed over."""
        how = (self._workers, target_rows_per_fragment, materialize_deletions_threshold, groups)
        first = self._current()
        done = _compaction.compact(self._endpoint, *how, options, first)
        if groups is not None or not first.info["indices"]:
            return done
        return self.optimize_indices(**options)


class Optimizer:
    """pylance's names for a table's `compact` and `optimize_indices`."""

    def __init__(self, table: Table) -> None:
        self.compact_files = table.compact
        self.optimize_indices = table.optimize_indices
