"""Shares a write's data work out among Ray tasks.

A task only writes files. The driver takes one result from each and commits once, so a task that
runs twice changes its rows once. Rows travel with their values, never as positions in another
task's output, whose order a second run need not repeat."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockAccessor
from ray.exceptions import RayError, RayTaskError

from ..arrow import _extensions
from ..errors import CommitdError
from ..protocol._rows import Integers, integers
from ..reading import _stored
from ..reading._version import Version
from . import _inputs, _matching
from ._draft import Change, CommitOptions
from ._matching import Keys, Matches
from ._sources import Data, Source
from ._workers import Workers

T = TypeVar("T")
R = TypeVar("R")

_INPUT_BYTES_PER_TASK = 256 << 20
_TABLE_ROWS_PER_TASK = 16 << 20
_DEFAULT_TASKS_MAX = 256  # a join passes on the square of this many pieces


def cause(error: Exception) -> Exception:
    """The package's own error, if that is what Ray has wrapped."""
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, CommitdError) and not isinstance(inner, RayError):
            return inner
        inner = inner.cause if isinstance(inner, RayTaskError) else inner.__cause__
    return error


def _with_plain_vectors(table: pa.Table) -> pa.Table:
    """Ray gives the rows of a NumPy matrix an extension type of its own, which no user chose."""
    for i, field in enumerate(table.schema):
        name = getattr(field.type, "extension_name", "")
        if name.startswith("ray.data.arrow_tensor") and len(field.type.shape) == 1:
            kind = pa.list_(field.type.storage_type.value_type, field.type.shape[0])
            vectors = pa.chunked_array(
                [chunk.storage.cast(kind) for chunk in table[i].chunks], kind
            )
            table = table.set_column(i, field.name, vectors)
    return table


def read_blocks(blocks: Iterable[Any], schema: pa.Schema) -> Source:
    """Checked, and as `schema`, which is all that the daemon has seen of them."""

    def batches() -> Iterator[pa.RecordBatch]:
        for block in blocks:
            if len(table := _with_plain_vectors(BlockAccessor.for_block(block).to_arrow())):
                if isinstance(block, pa.Table):
                    _extensions.require_same(schema, table.schema, "parts of the input")
                yield from _inputs.like(table, schema).batches

    return _inputs.checked(Source(schema, batches()))


@dataclasses.dataclass(frozen=True)
class _Held:
    schema: pa.Schema
    blocks: list[Any]
    size_bytes: int


@dataclasses.dataclass(frozen=True)
class _Task:
    outcome: Any  # the result, and the files written
    pieces: list[Any]  # for the tasks of the next stage


def _run(
    base: Version, options: CommitOptions, work: Callable[..., tuple[Any, list[Any]]], *inputs: Any
) -> Any:
    with Change(base, options) as change:
        result, pieces = work(change, *inputs)
        outcome, change.files.written = (result, change.files.written), []
    return (outcome, *pieces) if pieces else outcome


_remote = ray.remote(_run)


def _cut(table: pa.Table, destinations: Integers, count: int) -> list[pa.Table]:
    order = np.argsort(destinations, kind="stable")
    ends = np.searchsorted(destinations[order], np.arange(1, count))
    return [_stored.take(table, positions) for positions in np.split(order, ends)]


def _buckets(keys: Sequence[pa.ChunkedArray], count: int) -> Integers:
    """Equal keys get the same number, in any process."""
    mixed = np.zeros(len(keys[0]), dtype=np.uint64)
    for column in keys:
        # Without nulls, which would make NumPy's type depend on the block.
        values = column.drop_null().to_numpy()
        hashes = np.zeros_like(mixed)
        hashes[column.is_valid().to_numpy()] = pd.util.hash_array(values, categorize=False)
        mixed = mixed * np.uint64(1_000_003) + hashes
    return integers(mixed % np.uint64(count))


@dataclasses.dataclass(frozen=True)
class _Shuffle:
    """The stages of a join. Both sides' keys meet in buckets, and from there each matched row of
    the input goes, with its address as a last column, to the task that has that fragment."""

    schema: pa.Schema
    keys: Keys
    buckets: int
    first_fragments: list[int]  # of each share but the first

    def _to_shares(self, rows: pa.Table, addresses: Integers) -> list[pa.Table]:
        shares = np.searchsorted(self.first_fragments, addresses >> 32, side="right")
        return _cut(rows, integers(shares), len(self.first_fragments) + 1)

    def cut_input(self, change: Change, *blocks: Any) -> tuple[None, list[pa.Table]]:
        rows = read_blocks(blocks, self.schema).read_all()
        if self.keys.by_address:
            return None, self._to_shares(rows, _matching.given_addresses(self.keys, rows))
        given = _matching.given_keys(change.base, self.keys, rows)
        return None, _cut(rows, _buckets(given.columns, self.buckets), self.buckets)

    def cut_table(self, change: Change) -> tuple[None, list[pa.Table]]:
        stored = _matching.stored_keys(change.base, self.keys)
        return None, _cut(stored, _buckets(stored.columns[:-1], self.buckets), self.buckets)

    def pair(
        self,
        unmatched: Callable[[Change, pa.Table, Integers], R] | None,
        change: Change,
        *pieces: pa.Table,
    ) -> tuple[R | None, list[pa.Table]]:
        shares = len(self.first_fragments) + 1
        stored, rows = pa.concat_tables(pieces[:shares]), pa.concat_tables(pieces[shares:])
        given = _matching.given_keys(change.base, self.keys, rows)
        matches = _matching.pair(self.keys, stored, given, rows)
        found = _stored.take(rows, matches.positions).append_column("_rowaddr", [matches.addresses])
        result = unmatched(change, rows, matches.unmatched()) if unmatched else None
        return result, self._to_shares(found, matches.addresses)

    def finish(
        self, matched: Callable[[Change, Matches], R], change: Change, *pieces: pa.Table
    ) -> tuple[R, list[Any]]:
        rows = pa.concat_tables(pieces)
        if self.keys.by_address:
            matches = _matching.match(change.base, self.keys, rows)
        else:
            addresses, rows = integers(rows.columns[-1]), rows.remove_column(len(self.schema))
            order = np.argsort(addresses, kind="stable")
            matches = Matches(self.keys, addresses[order], rows, order)
        return matched(change, dataclasses.replace(matches, shuffled=True)), []


def _shares(version: Version, count: int) -> list[Version]:
    """At most `count` runs of fragments, with about as many rows each."""
    fragment_ids = integers(list(version.view_by_fragment))
    if len(fragment_ids) < 2:
        return [version]
    rows = integers([version.fragment(i).physical_rows for i in fragment_ids.tolist()])
    numbers = (np.cumsum(rows) - rows) * count // max(1, rows.sum())
    return [version.part(fragment_ids[numbers == n].tolist()) for n in np.unique(numbers)]


@dataclasses.dataclass(frozen=True)
class RayWorkers(Workers):
    tasks: int | None
    remote_args: Mapping[str, Any]
    has_one_share = False
    listed_keys_max = 20_000

    def _count(self, version: Version, input_bytes: int = 0) -> int:
        if self.tasks is not None:
            return self.tasks
        if not ray.is_initialized():
            ray.init()
        cpus = int(ray.cluster_resources().get("CPU", 1))
        rows = int(version.info["rows"] or 0)
        needed = 1 + max(input_bytes // _INPUT_BYTES_PER_TASK, rows // _TABLE_ROWS_PER_TASK)
        return min(max(cpus, needed), _DEFAULT_TASKS_MAX)

    def _start(
        self,
        change: Change,
        base: Version,
        work: Callable[..., tuple[Any, list[Any]]],
        inputs: Iterable[Any] = (),
        pieces: int = 0,
    ) -> _Task:
        remote = _remote.options(**self.remote_args, num_returns=1 + pieces)
        references: Any = remote.remote(base, change.options, work, *inputs)
        return _Task(references[0], references[1:]) if pieces else _Task(references, [])

    @staticmethod
    def _results(change: Change, tasks: Sequence[_Task]) -> Iterator[Any]:
        """Waits for all even if one fails, so that their files can be removed."""
        failures = []
        try:
            for task in tasks:
                try:
                    result, written = ray.get(task.outcome)
                except RayError as error:
                    failures.append(error)
                    continue
                change.files.written += written
                if not failures:
                    yield result
        except KeyboardInterrupt:
            for task in tasks:
                ray.cancel(task.outcome)
            raise
        if failures:
            raise cause(failures[0])

    def sample(self, data: Data) -> Data:
        if not isinstance(data, ray.data.Dataset):
            return data
        for block in data.limit(1).iter_batches(batch_format=None, batch_size=None):
            table = _with_plain_vectors(BlockAccessor.for_block(block).to_arrow())
            if isinstance(block, pa.Table):
                return table.slice(0, 0)
            # As pandas, whose values take the table's types.
            frame: Any = block
            return {
                field.name: (table if pa.types.is_fixed_size_list(field.type) else frame)[
                    field.name
                ]
                for field in table.schema
            }
        schema = getattr(data.schema(), "base_schema", None)
        return schema.empty_table() if isinstance(schema, pa.Schema) and schema.names else ()

    def hold(self, data: Data, sample: Source) -> _Held:
        if isinstance(data, ray.data.Dataset):
            stored = data.materialize()
            return _Held(sample.schema, stored.to_arrow_refs(), stored.size_bytes() or 0)
        blocks, size_bytes = [], 0
        checked = _inputs.checked(sample)
        for batch in checked.batches:
            blocks.append(ray.put(pa.table(batch)))
            size_bytes += batch.nbytes
        return _Held(checked.schema, blocks, size_bytes)

    def by_fragments(self, change: Change, work: Callable[[Change], R]) -> list[R]:
        shares = _shares(change.base, self._count(change.base))
        tasks = [self._start(change, base, lambda part: (work(part), [])) for base in shares]
        return list(self._results(change, tasks))

    def each(
        self,
        change: Change,
        work: Callable[[Change, T], R],
        items: Sequence[T],
        done: Callable[[T], object],
    ) -> list[R]:
        def run(part: Change, item: T) -> tuple[R, list[Any]]:
            return work(part, item), []

        tasks, results = [self._start(change, change.base, run, [item]) for item in items], []
        for result, item in zip(self._results(change, tasks), items, strict=True):
            results.append(result)
            done(item)
        return results

    def join(
        self,
        change: Change,
        held: _Held,
        keys: Keys,
        matched: Callable[[Change, Matches], R],
        unmatched: Callable[[Change, pa.Table, Integers], R] | None = None,
    ) -> list[R]:
        base, count = change.base, self._count(change.base, held.size_bytes)
        shares = _shares(base, count)
        firsts = [min(share.fragment_ids or ()) for share in shares[1:]]
        shuffle = _Shuffle(held.schema, keys, count, firsts)
        start = functools.partial(self._start, change)

        readers = min(count, len(held.blocks)) or 1
        width = len(shares) if keys.by_address else count
        cutters = [
            start(base, shuffle.cut_input, held.blocks[i::readers], width) for i in range(readers)
        ]
        pairers = []
        if not keys.by_address:
            cutters[:0] = [start(share, shuffle.cut_table, (), count) for share in shares]
            pair = functools.partial(shuffle.pair, unmatched)
            pairers = [
                start(base, pair, [task.pieces[i] for task in cutters], len(shares))
                for i in range(count)
            ]
        finish = functools.partial(shuffle.finish, matched)
        finishers = [
            start(share, finish, [task.pieces[i] for task in pairers or cutters])
            for i, share in enumerate(shares)
        ]
        results = list(self._results(change, finishers + pairers + cutters))
        return results[: len(finishers) + (len(pairers) if unmatched else 0)]
