"""The rows of a request, in any of the formats that the worker takes."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InvalidInputError
from ...reading._version import Version
from ...writing._sources import Source, _in_types_of
from ._bodies import Body
from ._call import Call
from ._ipc import SLICE_BYTES, ArrowRows
from ._json_rows import JsonRows
from ._refusals import RefusalError

_FORMATS = {
    "application/vnd.apache.arrow.stream": "arrow",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.parquet": "parquet",
    "application/x-parquet": "parquet",
    "application/json": "json",
    "application/x-ndjson": "lines",
    "application/jsonl": "lines",
}
_PARQUET_BATCH_ROWS = 8192


def format_of(call: Call) -> str:
    if (found := _FORMATS.get(call.request.content_type)) is None:
        given = call.request.headers.get("Content-Type", "none")
        raise RefusalError(
            "unsupported_media_type",
            f"rows need one of these as their Content-Type, not {given}: {', '.join(_FORMATS)}",
        )
    return found


class _ParquetRows:
    def __init__(self, body: Body, limit: int) -> None:
        self._body = body
        try:
            self._file = pq.ParquetFile(pa.BufferReader(body.content), pre_buffer=False)
            about, self._schema = self._file.metadata, self._file.schema_arrow
            groups = [about.row_group(i) for i in range(about.num_row_groups)]
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"the body is not valid Parquet: {error}") from error
        self._rows, self._limit = sum(group.num_rows for group in groups), limit
        self.size = max(sum(group.total_byte_size for group in groups), self._rows)
        self._check(self.size)

    def _check(self, size: int) -> None:
        if size > self._limit:
            limit = f"{self._limit:,} bytes"
            raise RefusalError("too_large", f"unpacked, the body is over the limit of {limit}")

    def _batches(self) -> Iterator[pa.RecordBatch]:
        rows = min(_PARQUET_BATCH_ROWS, 1 + self._rows * SLICE_BYTES // (self.size or 1))
        size = 0  # a value that is repeated takes its room only now
        try:
            for batch in self._file.iter_batches(rows, use_threads=False):
                batch.validate(full=True)
                self._check(size := size + batch.nbytes)
                yield batch
                self._body.release_pages()
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"the body is not valid Parquet: {error}") from error

    def open(self, known: pa.Schema) -> Source:
        """Parquet lacks some of Arrow's types, such as vectors, so a column takes the table's."""
        source = Source(self._schema, self._batches())
        return source.converted(_in_types_of(self._schema, known)) if known.names else source


class Rows:
    """They can be opened any number of times. Making them reads the body's headers, so it is done
    in a thread."""

    def __init__(self, body: Body, form: str, limit: int, is_upsert: bool) -> None:
        if not body.content:
            raise InvalidInputError("the body is empty; expected rows")
        self._reader: ArrowRows | _ParquetRows | JsonRows
        if form in ("json", "lines"):
            self._reader = JsonRows(body, by_line=form == "lines")
        else:
            self._reader = (ArrowRows if form == "arrow" else _ParquetRows)(body, limit)
        self._is_upsert = is_upsert

    def fit_in(self, size: int) -> bool:
        """Whether they are known to take no more memory than that."""
        return not isinstance(self._reader, _ParquetRows) and self._reader.size <= size

    def open(self, head: Callable[[], Version] | None) -> Source:
        """As rows for the table with that head, or for a new one."""
        if isinstance(self._reader, ArrowRows):
            return self._reader.open()
        version = head() if head else None
        known = version.file_schema(version.schema, respell=False) if version else pa.schema([])
        if isinstance(self._reader, _ParquetRows):
            return self._reader.open(known)
        tracked = version.info["tracked_fields"] if version else []
        return self._reader.open(known, lambda name: self._is_upsert or name in tracked)


class Counted:
    """A source as data for the client, which tells how many rows it has given so far."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.rows = 0

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pylist([], self._source.schema)
        for batch in self._source.batches:
            self.rows += batch.num_rows
            yield batch
