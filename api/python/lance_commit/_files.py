"""Writes the files of a commit, and removes them if the commit fails."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
from lance.file import LanceFileSession
from lance.fragment import LanceFragment
from lance.lance import _Session as Session

from .errors import InvalidInputError, blaming_input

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

    def take(self, rows: int) -> Iterator[pa.RecordBatch]:
        while rows > 0 and self.has_more():
            batch: pa.RecordBatch = self._held
            self._held = batch.slice(rows) if batch.num_rows > rows else None
            yield batch.slice(0, rows)
            rows -= batch.num_rows


def feed(write: Callable[[Any], R], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> R:
    """Calls one of Lance's writers, which would turn the stream's own errors into text."""
    failures: list[BaseException] = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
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


@dataclass
class Files:
    location: str
    storage_options: Mapping[str, str] = field(repr=False)
    data_storage_version: str
    session: Session | None = None
    written: list[str] = field(default_factory=list)  # under the table; a folder ends in a slash

    def note_data_file(self, path: str) -> None:
        self.written += [f"data/{path}", f"data/{path.removesuffix('.lance')}/"]  # and its blobs

    def write_one(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> DataFile:
        def write(reader: pa.RecordBatchReader) -> Any:
            # Appending would stamp the table's layouts and extensions on the file.
            return LanceFragment.create(
                self.location,
                reader,
                mode="create",
                data_storage_version=self.data_storage_version,
                storage_options=dict(self.storage_options) or None,
                session=self.session,
            )

        fragment = feed(write, schema, batches)
        file = DataFile(str(fragment.files[0].path), fragment.physical_rows)
        self.note_data_file(file.path)
        return file

    def write(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], max_rows: int = ROWS_PER_FILE
    ) -> list[DataFile]:
        if max_rows < 1:
            raise InvalidInputError(f"a file holds at least one row, not {max_rows}")
        cursor, files = Cursor(batches), []
        while cursor.has_more():
            files.append(self.write_one(schema, cursor.take(max_rows)))
        return files

    def discard(self) -> None:
        """Does its best: the error that led here matters more than a file left over."""
        if not self.written:
            return
        store = LanceFileSession(self.location, dict(self.storage_options) or None)

        def remove(path: str) -> None:
            with contextlib.suppress(OSError, ValueError):
                for each in store.list(path) if path.endswith("/") else [path]:
                    store.delete_file(each)

        in_parallel(remove, self.written)
        self.written.clear()
