"""Turns a Substrait filter into SQL, which Lance can apply to any layout of a column."""

import datetime
import decimal
import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.substrait
from google.protobuf.message import DecodeError
from substrait.extended_expression_pb2 import ExtendedExpression

from .. import messages
from ..arrow import _types
from ..errors import InvalidInputError, UnsupportedError
from . import _sqltext

LANCE_FUNCTIONS = "urn:lance:extension:functions"

_OPERATORS = {
    "and": "AND",
    "or": "OR",
    "equal": "=",
    "not_equal": "!=",
    "lt": "<",
    "lte": "<=",
    "gt": ">",
    "gte": ">=",
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "modulus": "%",
    "like": "LIKE",
}
_PATTERNS = {
    "not": "NOT {}",
    "negate": "- {}",
    "is_null": "{} IS NULL",
    "is_not_null": "{} IS NOT NULL",
    "is_nan": "isnan({})",
    "between": "{} BETWEEN {} AND {}",
}
_FUNCTIONS = {"abs", "coalesce", "contains", "ends_with", "lower", "starts_with", "upper"}
_CASTS = {
    "bool": "boolean",
    "i8": "tinyint",
    "i16": "smallint",
    "i32": "int",
    "i64": "bigint",
    "fp32": "float",
    "fp64": "double",
    "string": "string",
    "date": "date",
}
_EPOCH = datetime.date(1970, 1, 1)
_TIME_UNITS = {0: "Second", 3: "Millisecond", 6: "Microsecond", 9: "Nanosecond"}

# A struct's members by position: each one's name and its own members.
_Members = list[tuple[str, "_Members"]]


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"the Substrait filter uses {what}, which is not supported")


def _members(kind: Any, names: Iterator[str]) -> _Members:
    """Substrait lists the names of all struct members, depth first, apart from their types."""
    match kind.WhichOneof("kind"):
        case "struct":
            return [(next(names), _members(member, names)) for member in kind.struct.types]
        case "list":
            _members(kind.list.type, names)
        case "map":
            _members(kind.map.key, names)
            _members(kind.map.value, names)
    return []


def _timestamp(value: int, precision: int, zoned: bool) -> str:
    if precision not in _TIME_UNITS:
        raise _unsupported(f"a timestamp of precision {precision}")
    zone = 'Some("UTC")' if zoned else "None"
    return f"arrow_cast({value}, 'Timestamp({_TIME_UNITS[precision]}, {zone})')"


def _literal(literal: Any) -> str:
    """Lance would round a bare number or timestamp to the column's type; it leaves a cast."""
    kind = literal.WhichOneof("literal_type")
    value: Any = getattr(literal, kind) if kind else None
    match kind:
        case "boolean" | "i8" | "i16" | "i32" | "i64" | "string" | "binary" | "fixed_char":
            return _sqltext.literal(value)
        case "fp32" | "fp64" if math.isfinite(value):
            return f"CAST({float(value)!r} AS double)"
        case "var_char":
            return _sqltext.literal(value.value)
        case "null":
            return "NULL"
        case "date":
            return f"date '{_EPOCH + datetime.timedelta(days=value)}'"
        case "precision_timestamp" | "precision_timestamp_tz":
            return _timestamp(value.value, value.precision, kind.endswith("_tz"))
        case "decimal":
            digits = int.from_bytes(value.value, "little", signed=True)
            number = decimal.Decimal(f"{digits}e{-value.scale}")
            return f"decimal({value.precision},{value.scale}) '{number:f}'"
    retired = messages.parse("RetiredLiteral", literal.SerializeToString())
    if name := retired.WhichOneof("value"):
        return _timestamp(getattr(retired, name), 6, name.endswith("_tz"))
    raise _unsupported(f"a literal of type {kind}")


class _Translator:
    def __init__(self, message: ExtendedExpression) -> None:
        names = iter(message.base_schema.names)
        self._columns = [
            (next(names), _members(t, names)) for t in message.base_schema.struct.types
        ]
        urns = {entry.extension_urn_anchor: entry.urn for entry in message.extension_urns}
        functions = [e.extension_function for e in message.extensions]
        self._functions = {
            f.function_anchor: (urns.get(f.extension_urn_reference), f.name.partition(":")[0])
            for f in functions
            if f.name
        }

    def sql(self, expression: Any) -> str:
        match kind := expression.WhichOneof("rex_type"):
            case "literal":
                return _literal(expression.literal)
            case "selection":
                return self._column(expression.selection)
            case "scalar_function":
                return f"({self._call(expression.scalar_function)})"
            case "singular_or_list":
                value = self.sql(expression.singular_or_list.value)
                options = ", ".join(map(self.sql, expression.singular_or_list.options))
                return f"({value} IN ({options}))" if options else "false"
            case "cast" if target := _CASTS.get(expression.cast.type.WhichOneof("kind")):
                return f"CAST({self.sql(expression.cast.input)} AS {target})"
        raise _unsupported(f"an expression of the kind {kind}")

    def _column(self, selection: Any) -> str:
        segment, members, names = selection.direct_reference, self._columns, []
        while segment.HasField("struct_field"):
            if not 0 <= segment.struct_field.field < len(members):
                raise InvalidInputError("the Substrait filter names a field outside its schema")
            name, members = members[segment.struct_field.field]
            names.append(name)
            segment = segment.struct_field.child
        if not names or segment.WhichOneof("reference_type"):
            raise _unsupported("a reference into a list or a map")
        return names[0] if names[0].startswith("is_assigned(") else _sqltext.quote(names)

    def _call(self, call: Any) -> str:
        urn, name = self._functions.get(call.function_reference, (None, "an undeclared function"))
        arguments = [self.sql(argument.value) for argument in call.arguments]
        if any("CASE_INSENSITIVE" in choice for o in call.options for choice in o.preference):
            raise _unsupported(f"{name} without regard to case")
        if name == "is_assigned" and urn != LANCE_FUNCTIONS:
            raise _unsupported(f"is_assigned from {urn} rather than {LANCE_FUNCTIONS}")
        if name in _FUNCTIONS or name == "is_assigned":
            return f"{name}({', '.join(arguments)})"
        if name in _OPERATORS and (len(arguments) == 2 or (arguments and name in ("and", "or"))):
            return f" {_OPERATORS[name]} ".join(arguments)
        if name in _PATTERNS and _PATTERNS[name].count("{}") == len(arguments):
            return _PATTERNS[name].format(*arguments)
        raise _unsupported(f"{name} with {len(arguments)} arguments")


def to_sql(serialized: bytes) -> str:
    """`serialized` is an ExtendedExpression. Its columns bind to the table's by name."""
    try:
        message = ExtendedExpression.FromString(serialized)
        translator = _Translator(message)
    except (DecodeError, StopIteration) as error:
        raise InvalidInputError("the filter is no valid Substrait ExtendedExpression") from error
    if len(message.referred_expr) != 1:
        raise InvalidInputError(
            f"a Substrait filter has one expression, not {len(message.referred_expr)}"
        )
    return translator.sql(message.referred_expr[0].expression)


def _literal_friendly(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind):
        return pa.int64()
    return pa.float64() if pa.types.is_floating(kind) else _types.default_layout(kind)


def expression_to_sql(expression: pa.compute.Expression, schema: pa.Schema) -> str | None:
    """None if it has no SQL form."""
    # With the types that Python's literals have, Arrow adds no casts, which it cannot serialize.
    friendly = _types.map_types(schema, _literal_friendly)
    try:
        serialized = pyarrow.substrait.serialize_expressions(
            [expression], ["filter"], friendly, allow_arrow_extensions=True
        )
        return to_sql(bytes(serialized))
    except (pa.ArrowException, UnsupportedError):
        return None
