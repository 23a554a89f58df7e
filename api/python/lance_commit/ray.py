"""Writes and backfills on Ray. Needs the `ray` extra.

Tasks only write files, and the driver commits those of each task's last attempt in one version.
So a task that runs twice adds its rows once."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

import pyarrow as pa
import ray.data
from ray.exceptions import RayError

from .connection import Connection, CreateOptions
from .errors import InvalidInputError
from .reading._version import Endpoint
from .table import Table
from .writing import _backfill, _inputs
from .writing._backfill import BackfillOptions
from .writing._draft import Commit
from .writing._files import ROWS_PER_FILE, DataFile, Files
from .writing._insert import Insertion
from .writing._ray_workers import RayWorkers, cause, read_blocks
from .writing._sources import Data, Source
from .writing._unique import Tap

__all__ = ["create_table", "distribute"]

_BACKFILL_TASKS_MAX = 256


_Written = tuple[list[DataFile], list[pa.RecordBatch]]  # and their keys


class _FileSink(ray.data.Datasink[_Written]):
    def __init__(self, files: Files, schema: pa.Schema, max_rows_per_file: int, tap: Tap) -> None:
        self._files = files
        self._schema = schema
        self._max_rows = max_rows_per_file
        self.results: list[DataFile] = []
        self.tap = tap

    @property
    def min_rows_per_write(self) -> int:
        return self._max_rows

    def write(self, blocks: Iterable[Any], ctx: Any) -> _Written:
        files = dataclasses.replace(self._files, written=[])
        source, tap = read_blocks(blocks, self._schema), Tap(self.tap.columns)
        try:
            return files.write(source.schema, tap.through(source.batches), self._max_rows), tap.kept
        except BaseException:
            files.discard()
            raise

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [file for files, _ in write_result.write_returns for file in files]
        self.tap.kept = [batch for _, kept in write_result.write_returns for batch in kept]


class _DistributedTable(Table):
    _workers: RayWorkers

    def __init__(self, endpoint: Endpoint, workers: RayWorkers) -> None:
        super().__init__(endpoint)
        self._workers = workers

    def _insert(self, insertion: Insertion, data: Data, sample: Source, max_rows: int) -> Commit:
        if not isinstance(data, ray.data.Dataset):
            return super()._insert(insertion, data, sample, max_rows)
        with insertion.draft as draft:
            sink = _FileSink(draft.files, sample.schema, max_rows, Tap(insertion.key_columns(None)))
            try:
                data.write_datasink(sink, ray_remote_args=dict(self._workers.remote_args))
            except RayError as error:
                raise cause(error) from None
            for file in sink.results:
                draft.files.note_data_file(file.path)
            return insertion.commit(sample.schema, sink.results, sink.tap)

    def backfill(
        self, field: str, fn: Callable[[pa.RecordBatch], Any], **options: Unpack[BackfillOptions]
    ) -> Commit:
        """Each task commits as it goes, and one that runs again finds its finished rows
        assigned."""
        job = _backfill.Job(self._endpoint, field, fn, **options)

        def task(part: pa.Table) -> dict[str, list[Any]]:
            plan = dict(zip(part["fragment"].to_pylist(), part["rows"].to_pylist(), strict=True))
            rows, complete = job.fill(plan, any(part["shares"].to_pylist()), lambda _: None)
            return {"rows": [rows], "complete": [complete]}

        def fill(plan: dict[int, int], shares_commits: bool) -> tuple[int, bool]:
            items = [
                {"fragment": i, "rows": rows, "shares": shares_commits} for i, rows in plan.items()
            ]
            blocks = min(len(items), self._workers.tasks or _BACKFILL_TASKS_MAX)
            work = ray.data.from_items(items, override_num_blocks=blocks)
            arguments: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
            try:
                done = work.map_batches(task, **arguments, **self._workers.remote_args).take_all()
            except RayError as error:
                raise cause(error) from None
            return sum(int(r["rows"]) for r in done), all(r["complete"] for r in done)

        return _backfill.run(job, fill)


def distribute(
    table: Table, *, tasks: int | None = None, ray_remote_args: Mapping[str, Any] | None = None
) -> Table:
    """The same table, whose writes take Ray datasets and do their data work in Ray tasks.

    `tasks` is how many shares the work is cut into: by default one for each CPU of the cluster,
    or more for much data. `ray_remote_args` go to each task, such as `num_gpus`."""
    if tasks is not None and tasks < 1:
        raise InvalidInputError(f"tasks must be positive, not {tasks}")
    return _DistributedTable(table._endpoint, RayWorkers(tasks, dict(ray_remote_args or {})))


def create_table(
    connection: Connection,
    name: str,
    dataset: ray.data.Dataset,
    *,
    max_rows_per_file: int = ROWS_PER_FILE,
    **options: Unpack[CreateOptions],
) -> Table:
    """As `Connection.create_table`. The table comes as from `distribute`."""
    workers = RayWorkers(None, {})
    sample = _inputs.standalone(workers.sample(dataset))
    insertion = connection._creation(name, sample, options)
    table = _DistributedTable(insertion.draft.endpoint, workers)
    table._insert(insertion, dataset, sample, max_rows_per_file)
    return table
