"""From the JSON of a query to the options of a scan. It takes the Namespace protocol's form of
each key, and also LanceDB's plainer one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from lance import query as fts
from lance.dataset import ColumnOrdering

from ...errors import InvalidInputError
from ...reading._scanner import Columns, Scanner
from ...reading._version import Version
from ...snapshot import Snapshot
from . import _sql
from ._arguments import Arguments, checked

_NO_LIMIT = 2**31 - 1  # from here up; clients send their largest integer
_NEIGHBOURS_MAX = 1_000_000  # Lance reserves room for as many as are asked for
_TEXT_QUERY_DEPTH_MAX = 32
_NEAREST: dict[str, type] = {
    **dict.fromkeys(("nprobes", "minimum_nprobes", "maximum_nprobes", "ef", "refine_factor"), int),
    "distance_type": str,
    "approx_mode": str,
    "search_effort": float,
}


def _operator(query: Arguments) -> fts.FullTextOperator:
    name = (query.get("operator", str) or "or").upper()
    if name not in ("AND", "OR"):
        raise InvalidInputError(f'{query.path("operator")}: expected "And" or "Or"')
    return fts.FullTextOperator(name)


def _any_of(queries: list[fts.FullTextQuery]) -> fts.FullTextQuery:
    return (
        queries[0]
        if len(queries) == 1
        else fts.BooleanQuery([(fts.Occur.SHOULD, q) for q in queries])
    )


class _TextQueries:
    def __init__(self, version: Version) -> None:
        self._version = version

    def _columns(self, query: Arguments) -> list[str]:
        """The one that it names, or else all that have a full-text index."""
        if (column := query.get("column", str)) is not None:
            return [column]
        indices = (i for view in self._version.views for i in view.dataset.describe_indices())
        found = [i.field_names[0] for i in indices if i.type_url.endswith("InvertedIndexDetails")]
        if not found:
            raise InvalidInputError("no column has a full-text index; make one, or name a column")
        return list(dict.fromkeys(found))

    def _match(self, query: Arguments) -> fts.FullTextQuery:
        terms, columns, operator = query.need("terms", str), self._columns(query), _operator(query)
        given = query.given(
            {"boost": float, "fuzziness": int, "max_expansions": int, "prefix_length": int}
        )
        if len(columns) > 1 and not given.get("fuzziness"):
            boosts = [given.get("boost", 1.0)] * len(columns)
            return fts.MultiMatchQuery(terms, columns, boosts=boosts, operator=operator)
        return _any_of([fts.MatchQuery(terms, c, operator=operator, **given) for c in columns])

    def _phrase(self, query: Arguments) -> fts.FullTextQuery:
        terms, given = query.need("terms", str), query.given({"slop": int})
        return _any_of([fts.PhraseQuery(terms, c, **given) for c in self._columns(query)])

    @staticmethod
    def _over_columns(query: Arguments, kind: Any) -> Any:
        terms, columns = query.get("query", str), query.items("columns", str)
        boosts, operator = query.items("boost", float), _operator(query)
        if matches := query.objects("match_queries"):
            columns = [match.need("column", str) for match in matches]
            boosts = [match.given({"boost": float}).get("boost", 1.0) for match in matches]
            shared = {(match.need("terms", str), _operator(match)) for match in matches}
            if len(shared) > 1 or any(match.get("fuzziness", int) for match in matches):
                raise InvalidInputError(
                    "match_queries: they must have the same terms and operator, and no fuzziness; "
                    "use a boolean query"
                )
            ((terms, operator),) = shared
        return kind(terms, columns, boosts=boosts or None, operator=operator)

    def read(self, node: Arguments, depth: int = 0) -> Any:
        kinds = ("match", "phrase", "boost", "multi_match", "combined_fields", "boolean")
        given = node.given(dict.fromkeys(kinds, dict))
        node.finish()
        if len(given) != 1 or depth > _TEXT_QUERY_DEPTH_MAX:
            raise InvalidInputError(
                f"full_text_query: expected one of {', '.join(kinds)}, in at most "
                f"{_TEXT_QUERY_DEPTH_MAX} levels"
            )
        ((kind, values),) = given.items()
        query = Arguments(values, node.path(kind))
        if kind in ("match", "phrase"):
            result = self._match(query) if kind == "match" else self._phrase(query)
        elif kind == "boost":
            sides = [
                Arguments(query.need(k, dict), query.path(k)) for k in ("positive", "negative")
            ]
            positive, negative = (self.read(side, depth + 1) for side in sides)
            result = fts.BoostQuery(positive, negative, **query.given({"negative_boost": float}))
        elif kind == "boolean":
            clauses = ((o, each) for o in fts.Occur for each in query.objects(o.value.lower()))
            result = fts.BooleanQuery([(o, self.read(each, depth + 1)) for o, each in clauses])
        else:
            made = fts.MultiMatchQuery if kind == "multi_match" else fts.CombinedFieldsQuery
            result = self._over_columns(query, made)
        query.finish()
        return result


def _text_query(given: Any, version: Version) -> Any:
    if isinstance(given, str):
        given = {"query": given}
    outer = Arguments(given, "full_text_query")
    if inner := outer.get("string_query", dict) or outer.get("structured_query", dict):
        outer.finish()
        outer = Arguments(inner, "full_text_query")
    query, columns = outer.take("query"), outer.items("columns", str)
    outer.finish()
    if isinstance(query, str):
        return {"query": query, "columns": columns or None}
    try:
        return _TextQueries(version).read(Arguments(query, "full_text_query.query"))
    except (TypeError, OverflowError, ValueError) as error:
        raise InvalidInputError(str(error)) from error


def _vectors(given: Any) -> np.ndarray | None:
    if isinstance(given, dict):
        forms = Arguments(given, "vector")
        single, several = forms.take("single_vector"), forms.take("multi_vector")
        forms.finish()
        given = single or several
    if given is None or given == []:
        return None
    try:
        vectors = np.array(checked(given, list, "vector"))
    except ValueError as error:
        raise InvalidInputError(f"vector: expected arrays of one length: {error}") from error
    if vectors.dtype.kind not in "iuf" or vectors.ndim > 2 or not np.isfinite(vectors).all():
        raise InvalidInputError("vector: expected finite numbers, or arrays of them")
    return vectors.astype(np.float32)


def _vector_column(schema: pa.Schema, dimension: int) -> str:
    def size(kind: pa.DataType) -> int | None:
        kind = getattr(kind, "storage_type", kind)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):  # a multivector
            kind = kind.value_type
        return int(kind.list_size) if pa.types.is_fixed_size_list(kind) else None

    found: list[str] = [field.name for field in schema if size(field.type) == dimension]
    if len(found) != 1:
        raise InvalidInputError(
            f"{len(found) or 'no'} columns hold vectors of {dimension} values; name the one to "
            "search in vector_column"
        )
    return found[0]


def _columns(given: Any) -> Columns | None:
    if given is None or isinstance(given, list):
        return given and [checked(name, str, "columns") for name in given]
    if any(isinstance(value, list | dict) for value in checked(given, dict, "columns").values()):
        forms = Arguments(given, "columns")
        names, aliases = forms.items("column_names", str), forms.get("column_aliases", dict)
        forms.finish()
        if not aliases:
            return names
        given = {**{name: name for name in names}, **aliases}
    return {name: _sql.checked(sql, f"columns.{name}") for name, sql in given.items()} or None


def _ordering(entry: Arguments) -> ColumnOrdering:
    ordering = ColumnOrdering(
        entry.need("column_name", str), **entry.given({"ascending": bool, "nulls_first": bool})
    )
    entry.finish()
    return ordering


def _nearest(arguments: Arguments) -> dict[str, Any] | None:
    nearest = arguments.given(_NEAREST)
    if metric := nearest.pop("distance_type", None):
        nearest["metric"] = metric.lower()
    if nearest.get("maximum_nprobes") == 0:  # LanceDB's way to say that there is none
        del nearest["maximum_nprobes"]
    bounds = arguments.get("lower_bound", float), arguments.get("upper_bound", float)
    if bounds != (None, None):
        nearest["distance_range"] = bounds
    nearest["use_index"] = not arguments.get("bypass_vector_index", bool)
    nearest["column"] = arguments.get("vector_column", str)
    nearest["q"] = _vectors(arguments.take("vector"))
    return None if nearest["q"] is None else nearest


@dataclass(frozen=True)
class Query:
    version: int | None
    columns: Columns | None
    filter: str | None
    nearest: dict[str, Any] | None
    text: Any
    options: dict[str, Any]

    @staticmethod
    def of(arguments: Arguments) -> "Query":
        options = arguments.given(
            {"offset": int, "prefilter": bool, "fast_search": bool, "with_row_id": bool}
        )
        limit, nearest = arguments.get("k", int), _nearest(arguments)
        if limit is not None and limit < _NO_LIMIT:
            options["limit"] = limit
        if options.get("offset", 0) >= 2**62:
            raise InvalidInputError("offset: it is too large")
        if nearest is not None:
            nearest["k"] = max(1, (10 if limit is None else limit) + options.get("offset", 0))
            if nearest["k"] * (nearest.get("refine_factor") or 1) > _NEIGHBOURS_MAX:
                raise InvalidInputError(
                    f"k: a vector search finds at most {_NEIGHBOURS_MAX:,} rows, counting those "
                    "for offset and refine_factor"
                )
        if orderings := arguments.objects("order_by"):
            options["order_by"] = list(map(_ordering, orderings))
        query = Query(
            arguments.get("version", int),
            _columns(arguments.take("columns")),
            _sql.optional(arguments, "filter"),
            nearest,
            arguments.take("full_text_query"),
            {"prefilter": True, **options},
        )
        arguments.finish()
        return query

    def scanner(self, version: Version) -> Scanner:
        columns = self.columns.values() if isinstance(self.columns, dict) else self.columns or ()
        orderings = [ordering.column_name for ordering in self.options.get("order_by", ())]
        _sql.require_shallow(self.filter, *columns, *orderings)
        options = dict(self.options)
        if (nearest := self.nearest) is not None:
            column = nearest["column"] or _vector_column(version.schema, nearest["q"].shape[-1])
            options["nearest"] = {**nearest, "column": column}
            if nearest["q"].ndim == 2 and options.get("limit") and not options.get("offset"):
                del options["limit"]  # k counts for each query vector
        if self.text is not None:
            options["full_text_query"] = _text_query(self.text, version)
        return Snapshot(version).scanner(self.columns, self.filter, **options)
