"""Reading: what a table at its head and a table at a fixed version have in common."""

import abc
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import lance
import numpy as np
import pyarrow as pa

from .errors import InvalidInputError
from .filters import _sqltext
from .protocol._rows import RowSet, integers
from .reading import _datafusion, _scan, _selection, _stored
from .reading._selection import Filter
from .reading._version import Version
from .scanner import Columns, Scanner, ScanOptions
from .writing import _files, _inputs


class Readable(abc.ABC):
    """Each call reads one version, whatever is committed while it runs."""

    @abc.abstractmethod
    def _current(self) -> Version: ...

    @property
    def version(self) -> int:
        return self._current().number

    @property
    def schema(self) -> pa.Schema:
        """In the output encodings."""
        return self._current().schema

    @property
    def location(self) -> str:
        return self._current().location

    @property
    def storage_options(self) -> dict[str, str]:
        """With which pylance reaches `location`: the daemon's, overridden by the connection's."""
        return dict(self._current().storage_options)

    @property
    def features(self) -> list[str]:
        return list(self._current().info["features"])

    @property
    def tracked_fields(self) -> list[str]:
        return list(self._current().info["tracked_fields"])

    @property
    def fragment_count(self) -> int:
        return int(self._current().info["fragment_count"])

    def list_indices(self) -> list[dict[str, Any]]:
        """One entry for each segment; those of one index have the same `name`."""
        return [dict(segment) for segment in self._current().info["indices"]]

    def scanner(
        self,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> Scanner:
        return Scanner(self._current(), columns, filter, **options)

    def to_table(
        self,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> pa.Table:
        return self.scanner(columns, filter, **options).to_table()

    def to_batches(
        self,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> Iterator[pa.RecordBatch]:
        return self.scanner(columns, filter, **options).to_batches()

    def head(self, num_rows: int, columns: Columns | None = None) -> pa.Table:
        return self.to_table(columns, limit=num_rows)

    def count_rows(self, filter: "Filter | None" = None) -> int:
        version = self._current()
        if isinstance(filter, str) and _sqltext.is_only_assignment(filter):
            return version.count_assigned(_sqltext.join("AND", _sqltext.conjuncts(filter)))
        return _scan.count(version, _selection.select(version, filter))

    def take_blobs(self, column: str, addresses: Sequence[int]) -> list[lance.BlobFile | None]:
        """The blobs of the rows at those `_rowaddr`, as files that read on demand."""
        version, wanted = self._current(), integers(addresses)
        found: dict[int, lance.BlobFile | None] = {}
        for view in version.views:
            if here := wanted[np.isin(wanted >> 32, view.fragment_ids)].tolist():
                found.update(
                    zip(here, view.dataset.take_blobs(column, addresses=here), strict=True)
                )
        if missing := set(wanted.tolist()) - found.keys():
            raise InvalidInputError(f"the table has no row at _rowaddr {min(missing)}")
        return [found[address] for address in wanted.tolist()]

    def sql(self, query: str, table_name: str | None = None) -> pa.Table:
        """Runs a query in DataFusion. The table goes by its own name, or `table_name`."""
        name = table_name or self._current().endpoint.name.rpartition("$")[2]
        return sql(query, {name: self}).read_all()

    def export(
        self,
        uri: str | os.PathLike[str],
        *,
        storage_options: Mapping[str, str] | None = None,
        **options: Any,
    ) -> int:
        """Copies the rows to a new, plain Lance table, and returns their number. It has no history,
        indices or assignment state. `options` are those of `lance.write_dataset`."""
        version = self._current()
        schema = version.file_schema(version.schema)
        batches = _stored.read(version, RowSet(dict.fromkeys(version.view_by_fragment)), schema)
        shown = _inputs.with_progress(
            _inputs.Source(schema, batches, version.info["rows"]), "export"
        )

        def write(reader: pa.RecordBatchReader) -> lance.LanceDataset:
            storage = dict(storage_options or {}) or None
            # Any other mode could write to a table of the daemon's.
            return lance.write_dataset(
                reader, os.fspath(uri), mode="create", storage_options=storage, **options
            )

        return _files.feed(write, schema, shown).count_rows()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)


class Snapshot(Readable):
    """One version of a table. It cannot be written to."""

    def __init__(self, version: Version) -> None:
        self._version = version

    def _current(self) -> Version:
        return self._version

    def __repr__(self) -> str:
        return f"Snapshot({self._version.endpoint.name!r}, version={self._version.number})"


def sql(query: str, tables: Mapping[str, Readable]) -> pa.RecordBatchReader:
    """Runs a query in DataFusion over tables or snapshots, named by their keys."""
    return _datafusion.query(query, {name: table._current() for name, table in tables.items()})
