"""Writes the files of a commit, and removes them if the commit fails."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
from lance.fragment import LanceFragment

from ..arrow import _types
from ..errors import ConversionError, InvalidInputError, blaming_input
from ..protocol._keys import lance_arguments
from ..protocol._storage import Store
from . import _storable

ROWS_PER_FILE = 1024 * 1024
_THREADS = 8

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int = _THREADS) -> list[R]:
    """Returns, or raises, only when no thread is still writing."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


class Cursor:
    """Reads a stream of batches by numbers of rows."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = (batch for batch in batches if batch.num_rows)
        self._held: pa.RecordBatch | None = None

    def has_more(self) -> bool:
        if self._held is None:
            self._held = next(self._batches, None)
        return self._held is not None

    def take(
        self, rows: int, stops: Callable[[pa.RecordBatch], object] = lambda _: False
    ) -> Iterator[pa.RecordBatch]:
        """Ends early, before a batch other than the first, if `stops` says so."""
        wanted = rows
        while rows > 0 and self.has_more():
            batch: pa.RecordBatch = self._held
            if stops(batch.slice(0, rows)) and rows < wanted:
                return
            self._held = batch.slice(rows) if batch.num_rows > rows else None
            yield batch.slice(0, rows)
            rows -= batch.num_rows


def _unsliced(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Lance applies a slice's offset twice to a struct within another, so those are copied."""
    nested = [
        i
        for i, column in enumerate(schema)
        for child in _types.children(getattr(column.type, "storage_type", column.type))
        if _types.holds(child.type, pa.types.is_struct)
    ]
    for batch in batches:
        columns = [pa.concat_arrays([c]) if i in nested else c for i, c in enumerate(batch.columns)]
        yield pa.RecordBatch.from_arrays(columns, schema=schema) if nested else batch


def feed(write: Callable[[Any], R], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> R:
    """Calls one of Lance's writers, which would turn the stream's own errors into text."""
    failures: list[BaseException] = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from _unsliced(batches, schema)
        except GeneratorExit:
            raise
        except BaseException as error:
            failures.append(error)
            raise

    try:
        with blaming_input():
            return write(pa.RecordBatchReader.from_batches(schema, watched()))
    except (OSError, ValueError):
        if failures:
            raise failures[0] from None
        raise


@dataclass(frozen=True)
class DataFile:
    path: str  # under data/
    rows: int


def _is_transformed(field: pa.Field) -> bool:
    """Whether Lance stores it in another form, which its plain file writer knows too little of."""
    kind = getattr(field.type, "storage_type", field.type)
    special = _types.is_blob(field) or _types.is_jsonb(field) or isinstance(field.type, pa.JsonType)
    named = (field.metadata or {}).get(_types.EXTENSION_NAME, b"")
    return (
        special
        or named.startswith((b"lance.", b"arrow.json"))
        or any(map(_is_transformed, _types.children(kind)))
    )


@dataclass
class Files:
    store: Store
    data_storage_version: str
    written: list[str] = field(default_factory=list)  # under the table; a folder ends in a slash

    def note_data_file(self, path: str) -> None:
        self.written += [f"data/{path}", f"data/{path.removesuffix('.lance')}/"]  # and its blobs

    def _write_plain(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> DataFile:
        name, rows = f"{uuid.uuid4().hex}.lance", 0
        self.written.append(f"data/{name}")
        with blaming_input():
            writer = self.store.client.open_writer(
                f"data/{name}", schema=schema, version=self.data_storage_version
            )
        for batch in _unsliced(batches, schema):
            with blaming_input():
                writer.write_batch(batch)
            rows += batch.num_rows
        with blaming_input():
            writer.close()
        return DataFile(name, rows)

    def _storable(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        dictionaries = _storable.Dictionaries()
        for batch in batches:
            _storable.check_format(batch, self.data_storage_version)
            if path := dictionaries.overflow(batch):
                raise ConversionError(
                    f'field "{path}": one fragment would have more different values than its '
                    "dictionary's keys can count; give the column wider keys with alter_columns",
                    {"field": path},
                )
            yield batch

    def write_one(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> DataFile:
        batches = self._storable(batches)
        if self.data_storage_version != "0.1" and not any(map(_is_transformed, schema)):
            return self._write_plain(schema, batches)

        def write(reader: pa.RecordBatchReader) -> Any:
            # Appending would stamp the table's layouts and extensions on the file.
            return LanceFragment.create(
                self.store.location,
                reader,
                mode="create",
                data_storage_version=self.data_storage_version,
                **lance_arguments(self.store.options, self.store.keys),
            )

        fragment = feed(write, schema, batches)
        file = DataFile(str(fragment.files[0].path), fragment.physical_rows)
        self.note_data_file(file.path)
        return file

    def write(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], max_rows: int = ROWS_PER_FILE
    ) -> list[DataFile]:
        """A file also ends where a dictionary would outgrow its keys."""
        if max_rows < 1:
            raise InvalidInputError(f"a file holds at least one row, not {max_rows}")
        cursor, files = Cursor(batches), []
        while cursor.has_more():
            rows = cursor.take(max_rows, _storable.Dictionaries().overflow)
            files.append(self.write_one(schema, rows))
        return files

    def discard(self) -> None:
        """Does its best: the error that led here matters more than a file left over."""
        if not self.written:
            return
        store = self.store.client

        def remove(path: str) -> None:
            with contextlib.suppress(OSError, ValueError):
                for each in store.list(path) if path.endswith("/") else [path]:
                    store.delete_file(each)

        in_parallel(remove, self.written)
        self.written.clear()
