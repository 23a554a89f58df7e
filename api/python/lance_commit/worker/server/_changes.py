"""The routes that change columns and build indices."""

import re
from typing import Any

import pyarrow as pa
from aiohttp import web
from lance.schema import json_to_schema

from ...errors import InvalidInputError, UnsupportedError, without_source_lines
from ...writing._alter import Alteration
from . import _sql, _writes
from ._arguments import Arguments
from ._bodies import Body
from ._call import Call
from ._ipc import ArrowRows
from ._service import Service

# The Namespace protocol's names of types, where Lance's differ.
_LANCE_TYPES = {
    "utf8": "string",
    "large_utf8": "large_string",
    "float16": "halffloat",
    "float32": "float",
    "float64": "double",
    "boolean": "bool",
    "date32": "date32:day",
    "date64": "date64:ms",
    "timestamp": "timestamp:us:-",
    "duration": "duration:us",
}
_INDEX_TYPES = {
    **{name: name for name in ("IVF_FLAT", "IVF_PQ", "IVF_SQ", "IVF_RQ")},
    **{name: name for name in ("IVF_HNSW_FLAT", "IVF_HNSW_PQ", "IVF_HNSW_SQ")},
    **{name: name for name in ("BTREE", "BITMAP", "LABEL_LIST", "ZONEMAP", "NGRAM", "RTREE", "FM")},
    **dict.fromkeys(("FTS", "INVERTED"), "INVERTED"),
    **dict.fromkeys(("BLOOM_FILTER", "BLOOMFILTER"), "BLOOMFILTER"),
}
_INDEX_NAMES = {"metric_type": "metric", "distance_type": "metric", "max_iterations": "max_iters"}
# Only these reach pylance, some of whose other parameters name files.
_INDEX_PARAMETERS: dict[str, type] = {
    **dict.fromkeys(("metric_type", "distance_type"), str),
    **dict.fromkeys(("num_partitions", "target_partition_size", "num_sub_vectors"), int),
    **dict.fromkeys(("num_bits", "sample_rate", "max_iterations", "m", "ef_construction"), int),
    **dict.fromkeys(("base_tokenizer", "lance_tokenizer", "language"), str),
    **dict.fromkeys(("max_token_length", "min_ngram_length", "max_ngram_length"), int),
    **dict.fromkeys(("with_position", "lower_case", "stem", "remove_stop_words"), bool),
    **dict.fromkeys(("ascii_folding", "prefix_only", "preserve_original"), bool),
    **dict.fromkeys(("split_identifiers", "split_on_numerics", "index_operators"), bool),
    "custom_stop_words": list,
    "block_size": int,
    "number_of_items": int,
    "probability": float,
}


def _in_lances_words(kind: Any) -> Any:
    name, spelled = kind["type"], dict(kind)
    spelled["type"] = _LANCE_TYPES.get(name, name)
    if name in ("decimal128", "decimal256"):  # the length holds both precision and scale
        return {"type": "decimal:{}:{}:{}".format(name[-3:], *divmod(kind["length"], 1000))}
    if kind.get("fields"):
        spelled["fields"] = [{**f, "type": _in_lances_words(f["type"])} for f in kind["fields"]]
    return spelled


def _arrow_type(kind: Any, path: str) -> pa.DataType:
    try:
        field = {"name": "_", "nullable": True, "type": _in_lances_words(kind)}
        return json_to_schema({"fields": [field]}).field(0).type
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise InvalidInputError(f"{path}: {without_source_lines(str(error))}") from error


def _refuse_computed(entry: Arguments) -> None:
    if entry.take("computed") or entry.take("virtual_column"):
        raise UnsupportedError(
            "the worker keeps no computed or virtual columns; give an expression"
        )


async def add_columns(service: Service, call: Call) -> web.Response:
    columns: pa.Schema | dict[str, str] = {}
    if call.request.content_type.startswith("application/vnd.apache.arrow"):  # columns of nulls
        call.allow_parameters()
        columns = ArrowRows(Body(await call.read()), 0).open().schema
    else:
        arguments = await call.arguments()
        for entry in arguments.objects("new_columns"):
            _refuse_computed(entry)
            if (name := entry.need("name", str)) in columns:
                raise InvalidInputError(f'new_columns: "{name}" is there twice')
            columns[name] = _sql.checked(entry.need("expression", str), entry.path("expression"))
            entry.finish()
        arguments.finish()
    if not len(columns):
        raise InvalidInputError("new_columns: expected at least one")
    sql = columns.values() if isinstance(columns, dict) else ()
    outcome = await _writes.change(
        service, call, lambda table: table.add_columns(columns), *sql, is_long=True
    )
    return _writes.reply(outcome)


def _alteration(entry: Arguments) -> Alteration:
    _refuse_computed(entry)
    alteration = Alteration(path=entry.need("path", str))
    if (name := entry.get("rename", str)) is not None:
        alteration["name"] = name
    if (nullable := entry.get("nullable", bool)) is not None:
        alteration["nullable"] = nullable
    if (kind := entry.get("data_type", dict)) is not None:
        alteration["data_type"] = _arrow_type(kind, entry.path("data_type"))
    entry.finish()
    return alteration


async def alter_columns(service: Service, call: Call) -> web.Response:
    arguments = await call.arguments()
    alterations = list(map(_alteration, arguments.objects("alterations")))
    arguments.finish()
    if not alterations:
        raise InvalidInputError("alterations: expected at least one")
    casts_only = all(each.keys() == {"path", "data_type"} for each in alterations)
    outcome = await _writes.change(
        service,
        call,
        lambda table: table.alter_columns(*alterations),
        is_long=True,
        last="merge" if casts_only else "project",
    )
    return _writes.reply(outcome)


async def create_index(service: Service, call: Call) -> web.Response:
    """Answers when the index is built and committed."""
    arguments = await call.arguments()
    column, kind = arguments.need("column", str), arguments.need("index_type", str).upper()
    name, replace = arguments.get("name", str), arguments.get("replace", bool) is not False
    given = arguments.given(_INDEX_PARAMETERS)
    arguments.finish()
    # The part after the slash is a folder in Lance's home for language models.
    if not re.fullmatch(r"[\w-]+(/[\w-]+)?", given.get("base_tokenizer", "simple")):
        raise InvalidInputError('base_tokenizer: expected a name like "simple" or "jieba/default"')
    parameters = {_INDEX_NAMES.get(key, key): value for key, value in given.items()}
    if kind not in _INDEX_TYPES:
        raise InvalidInputError(
            f'index_type: expected one of {", ".join(_INDEX_TYPES)}, not "{kind}"'
        )
    kind = _INDEX_TYPES[kind]
    outcome = await _writes.change(
        service,
        call,
        lambda table: table.create_index(column, kind, name, replace=replace, **parameters),
        is_long=True,
        last="create_index",
    )
    return _writes.reply(outcome)
