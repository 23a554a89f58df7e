"""Reading rows: what a table, a snapshot and a fragment have in common."""

import abc
import functools
import random
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Unpack

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds
import pyarrow.fs

from .errors import InvalidInputError, UnsupportedError
from .filters import _sqltext
from .reading import _blobs, _positions, _scan, _selection
from .reading._hybrid import HybridScanner
from .reading._scanner import BlobMode, Columns, Scanner, ScanOptions
from .reading._selection import Filter
from .reading._version import Version


def _blank(kind: type["Rows"]) -> "Rows":
    rows = kind.__new__(kind)
    Rows.__init__(rows)
    return rows


@functools.cache
def _unreadable() -> pds.Dataset:
    """For a library that goes past our methods to the C++ dataset behind them. Without one it would
    crash, and with an empty one it would find no rows. This one fails with a hint."""
    hint = "/dev/null/this library cannot read the table; give it table.scanner().to_reader()"
    form, files = pds.IpcFileFormat(), pyarrow.fs.LocalFileSystem()
    return pds.FileSystemDataset.from_paths([hint], pa.schema([("_", pa.int8())]), form, files)


class Rows(pds.UnionDataset, abc.ABC):  # type: ignore[misc]
    """Each call reads one version, whatever is committed while it runs.

    It is a pyarrow `Dataset` so that DuckDB and Polars push columns and filters down to it. Each
    of the base class's methods is replaced here."""

    def __init__(self) -> None:
        unreadable = _unreadable()
        super().__init__(unreadable.schema, [unreadable])

    @abc.abstractmethod
    def _current(self) -> Version: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __len__(self) -> int:
        return self.count_rows()

    def __bool__(self) -> bool:
        return True  # also without rows

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)

    @property
    def schema(self) -> pa.Schema:
        """In the output encodings."""
        return self._current().schema

    def scanner(
        self,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> Scanner:
        """With both `nearest` and `full_text_query`, it is a hybrid search."""
        both = options.get("nearest") is not None and options.get("full_text_query") is not None
        return (HybridScanner if both else Scanner)(self._current(), columns, filter, **options)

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

    def to_pandas(
        self,
        /,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        *,
        blob_mode: BlobMode = "lazy",
        **options: Any,
    ) -> Any:
        """Takes the options of `scanner`, and those of pyarrow's `to_pandas`."""
        ours = {key: options.pop(key) for key in ScanOptions.__annotations__ if key in options}
        return self.scanner(columns, filter, **ours).to_pandas(blob_mode=blob_mode, **options)

    def to_polars(
        self,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> Any:
        """For a lazy frame, use `polars.scan_pyarrow_dataset(table)`."""
        return self.scanner(columns, filter, **options).to_polars()

    def head(self, /, num_rows: int, columns: Columns | None = None, **options: Any) -> pa.Table:
        return self.to_table(columns, limit=num_rows, **options)

    def slice(self, start: int, end: int, columns: Columns | None = None) -> pa.Table:
        return self.to_table(columns, offset=start, limit=end - start)

    def take(self, indices: Sequence[int], columns: Columns | None = None) -> pa.Table:
        """The rows at those positions, which count the live rows from 0 and may repeat."""
        version = self._current()
        addresses = _positions.addresses_at(version, _positions.given(indices))
        return _positions.rows_at(version, addresses, columns)

    def sample(
        self, num_rows: int, columns: Columns | None = None, randomize_order: bool = True
    ) -> pa.Table:
        """Different rows, drawn with the `random` module."""
        version = self._current()
        total = _scan.count(version, _scan.Selection())
        if not 0 <= num_rows <= total:
            raise InvalidInputError(f"cannot draw {num_rows} rows from {total}")
        drawn = random.sample(range(total), num_rows)
        positions = _positions.given(drawn if randomize_order else sorted(drawn))
        return _positions.rows_at(version, _positions.addresses_at(version, positions), columns)

    def count_rows(self, filter: "Filter | None" = None) -> int:
        version = self._current()
        if isinstance(filter, str) and _sqltext.called_fields(filter):
            conditions, rest = _sqltext.split_assignment(filter)
            if rest is None:
                return version.count_assigned(_sqltext.join("AND", conditions))
        return _scan.count(version, _selection.select(version, filter))

    def take_blobs(
        self,
        column: str,
        addresses: Sequence[int] | None = None,
        *,
        ids: Sequence[int] | None = None,
        indices: Sequence[int] | None = None,
        buffer_size: int | None = None,
    ) -> list[lance.BlobFile | None]:
        """The blobs of the rows with those `_rowaddr`, `_rowid` or positions, as files that read on
        demand."""
        version = self._current()
        wanted = _positions.chosen(version, addresses, ids, indices)
        options = {} if buffer_size is None else {"buffer_size": buffer_size}
        return _blobs.files(version, column, wanted, **options)

    @property
    def partition_expression(self) -> pc.Expression:
        return pc.scalar(True)

    def _not_supported(self, *_: object, **__: object) -> NoReturn:
        raise UnsupportedError("use scanner() or sql(), or call this on the result of to_table()")

    filter = sort_by = join = join_asof = replace_schema = get_fragments = _not_supported


class Fragment(Rows):
    """The live rows of one fragment of one version. Pickle it to read it in another process."""

    def __init__(self, version: Version, fragment_id: int) -> None:
        super().__init__()
        self._version = version.part([fragment_id])
        self.fragment_id = fragment_id

    def _current(self) -> Version:
        return self._version

    def __repr__(self) -> str:
        name, number = self._version.endpoint.name, self._version.number
        return f"Fragment({name!r}, version={number}, fragment_id={self.fragment_id})"

    @property
    def physical_rows(self) -> int:
        """With the deleted ones."""
        return self._version.fragment(self.fragment_id).physical_rows

    @property
    def num_deletions(self) -> int:
        return self._version.fragment(self.fragment_id).num_deletions
