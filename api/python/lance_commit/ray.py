"""Writes and backfills on Ray Data. Needs the `ray` extra.

Tasks only write files, and the driver commits those of each task's last attempt in one version.
So a task that runs twice adds its rows once."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Unpack

import pyarrow as pa
import ray.data
from ray.data.block import BlockAccessor

from . import _backfill, _inputs, _insert
from ._backfill import BackfillOptions
from ._draft import Commit, CommitOptions
from ._files import ROWS_PER_FILE, DataFile, Files
from ._inputs import Source
from ._insert import Insertion
from .connection import Connection, CreateOptions
from .errors import InvalidInputError
from .table import Table

__all__ = ["append", "backfill", "create_table", "overwrite"]

_BACKFILL_TASKS_MAX = 256


class _FileSink(ray.data.Datasink[list[DataFile]]):
    def __init__(self, files: Files, schema: pa.Schema, max_rows_per_file: int) -> None:
        self._files = dataclasses.replace(files, session=None)
        self._schema = schema
        self._max_rows = max_rows_per_file
        self.results: list[DataFile] = []

    @property
    def min_rows_per_write(self) -> int:
        return self._max_rows

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[DataFile]:
        files = dataclasses.replace(self._files, written=[])
        tables = (BlockAccessor.for_block(block).to_arrow() for block in blocks)
        source = _inputs.checked(Source(self._schema, self._batches(tables)))
        try:
            return files.write(source.schema, source.batches, self._max_rows)
        except BaseException:
            files.discard()
            raise

    def _batches(self, tables: Iterable[pa.Table]) -> Iterable[pa.RecordBatch]:
        for table in tables:
            if len(table):
                _inputs.require_same_extensions(self._schema, table.schema)
                yield from _inputs.standalone(table, self._schema).batches

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [file for files in write_result.write_returns for file in files]


def _shape(dataset: ray.data.Dataset) -> pa.Table:
    """An empty table with the dataset's schema."""
    for batch in dataset.limit(1).iter_batches(batch_format="pyarrow", batch_size=None):
        table: pa.Table = batch
        return table.slice(0, 0)
    raise InvalidInputError("the Ray dataset has no rows, so its schema is unknown")


def _write(
    dataset: ray.data.Dataset, insertion: Insertion, schema: pa.Schema, max_rows_per_file: int
) -> Commit:
    with insertion.draft as draft:
        sink = _FileSink(draft.files, schema, max_rows_per_file)
        dataset.write_datasink(sink)
        for file in sink.results:
            draft.files.note_data_file(file.path)
        return insertion.commit(sink.results)


def create_table(
    connection: Connection,
    name: str,
    dataset: ray.data.Dataset,
    *,
    max_rows_per_file: int = ROWS_PER_FILE,
    **options: Unpack[CreateOptions],
) -> Table:
    source = Source.of(_shape(dataset))
    insertion = connection._creation(name, source, options)
    _write(dataset, insertion, source.schema, max_rows_per_file)
    return Table(insertion.draft.endpoint)


def append(
    table: Table,
    dataset: ray.data.Dataset,
    *,
    max_rows_per_file: int = ROWS_PER_FILE,
    **options: Unpack[CommitOptions],
) -> Commit:
    base = table._current()
    source = _inputs.for_table(_shape(dataset), base)
    insertion = _insert.into(base, "append", source, options)
    return _write(dataset, insertion, source.schema, max_rows_per_file)


def overwrite(
    table: Table,
    dataset: ray.data.Dataset,
    *,
    max_rows_per_file: int = ROWS_PER_FILE,
    **options: Unpack[CommitOptions],
) -> Commit:
    source = Source.of(_shape(dataset))
    insertion = _insert.into(table._current(), "overwrite", source, options)
    return _write(dataset, insertion, source.schema, max_rows_per_file)


def backfill(
    table: Table,
    field: str,
    fn: Callable[[pa.RecordBatch], Any],
    *,
    ray_remote_args: dict[str, Any] | None = None,
    **options: Unpack[BackfillOptions],
) -> Commit:
    """As `Table.backfill`, with the fragments shared out among tasks. Each task commits as it
    goes, and one that runs again finds its finished rows assigned. `ray_remote_args` go to
    `map_batches`, such as `num_gpus`."""
    job = _backfill.Job(table._endpoint, field, fn, **options)

    def task(part: pa.Table) -> dict[str, list[Any]]:
        plan = dict(zip(part["fragment"].to_pylist(), part["rows"].to_pylist(), strict=True))
        rows, complete = job.fill(plan, lambda _: None)
        return {"rows": [rows], "complete": [complete]}

    def fill(plan: dict[int, int]) -> tuple[int, bool]:
        items = [{"fragment": fragment, "rows": rows} for fragment, rows in plan.items()]
        work = ray.data.from_items(items, override_num_blocks=min(len(items), _BACKFILL_TASKS_MAX))
        arguments: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
        results = work.map_batches(task, **arguments, **(ray_remote_args or {})).take_all()
        return sum(int(r["rows"]) for r in results), all(r["complete"] for r in results)

    return _backfill.run(job, fill)
