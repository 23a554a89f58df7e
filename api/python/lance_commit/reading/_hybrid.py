"""A vector search and a full-text search at once, joined by reciprocal rank fusion."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

import pyarrow as pa

from ..errors import UnsupportedError
from ..protocol._rows import integers
from . import _positions
from ._scanner import Columns, Scanner, ScanOptions
from ._selection import Filter
from ._version import Version

_RANK_OFFSET = 60  # the constant of the method's paper, and LanceDB's default
_SCORES = ("_distance", "_score", "_relevance_score")
_OF_THE_SEARCHES = {"nearest", "full_text_query", "prefilter", "fast_search", "limit", "offset"}


class HybridScanner(Scanner):
    """A row's `_relevance_score` is the sum of 1 / (60 + its rank) in the searches that found it.
    Its `_distance` or `_score` is null if that search did not."""

    def __init__(
        self,
        version: Version,
        columns: Columns | None = None,
        filter: "Filter | None" = None,
        **options: Unpack[ScanOptions],
    ) -> None:
        rest: Any = {key: value for key, value in options.items() if key not in _OF_THE_SEARCHES}
        if columns is not None and not isinstance(columns, str | dict):
            columns = [name for name in columns if name not in _SCORES]
        super().__init__(version, columns, **rest)
        rest.pop("fragments", None)
        options.pop("fragments", None)
        self._arguments, self._rest, version = (columns, filter, options), rest, self._version
        nearest, offset, limit = (
            options["nearest"] or {},
            options.get("offset") or 0,
            options.get("limit"),
        )
        candidates = nearest.get("k") or (10 if limit is None else offset + limit)
        self._window = slice(offset, candidates if limit is None else offset + limit)
        by_vector: Any = {**options, "limit": candidates, "offset": None, "full_text_query": None}
        by_text: Any = {**options, "limit": candidates, "offset": None, "nearest": None}
        by_vector["disable_scoring_autoprojection"] = by_text["disable_scoring_autoprojection"] = (
            False
        )
        self._by_vector = Scanner(version, ["_rowaddr"], filter, **by_vector)
        self._by_text = Scanner(version, ["_rowaddr"], filter, **by_text)
        if "query_index" in self._by_vector.projected_schema.names:
            raise UnsupportedError("a hybrid search takes one query vector")
        for name in _SCORES:
            self.projected_schema = self.projected_schema.append(pa.field(name, pa.float32()))

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(Scanner.to_table, (self._by_vector, self._by_text)))
        relevance: defaultdict[int, float] = defaultdict(float)
        scores: list[Any] = []
        for found, name in zip(results, _SCORES, strict=False):
            scores.append(
                dict(zip(found["_rowaddr"].to_pylist(), found[name].to_pylist(), strict=True))
            )
            for rank, address in enumerate(scores[-1], 1):
                relevance[address] += 1 / (_RANK_OFFSET + rank)
        best = sorted(relevance, key=lambda address: -relevance[address])[self._window]
        table = _positions.rows_at(self._version, integers(best), self._arguments[0], **self._rest)
        for name, values in zip(_SCORES, [*scores, relevance], strict=True):
            table = table.append_column(name, pa.array(map(values.get, best), pa.float32()))
        yield from table.to_batches()

    def count_rows(self) -> int:
        return sum(batch.num_rows for batch in self.to_batches())
