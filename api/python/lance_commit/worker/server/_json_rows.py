"""Rows as JSON. Where JSON has no form for a value, it is a string: bytes are base64, a time is
ISO 8601, and the floats that are not numbers are "NaN", "Infinity" and "-Infinity"."""

import base64
import decimal
import json
import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...arrow import _convert, _types
from ...arrow._scalars import Rule, misfit
from ...errors import InvalidInputError
from ...writing._sources import Source, from_columns
from ._bodies import Body
from ._refusals import RefusalError

Row = dict[str, Any]

_TEXT_BYTES_MAX = 32 << 20  # that is parsed at once; as Python objects it takes ten times as much
_CHUNK_BYTES = 4 << 20
_NOT_NUMBERS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


class _Fraction(float):
    """Keeps its digits, for a decimal column."""

    digits: str


def _fraction(digits: str) -> float:
    number = _Fraction(_finite(digits))
    number.digits = digits
    return number


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(f"{digits} is too large for a float")
    return number


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(found := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f'an object has the key "{name}" twice')
    return found


def _is_json(field: pa.Field) -> bool:
    return isinstance(field.type, pa.JsonType) or _types.is_jsonb(field)


def _time_of_day(text: str, unit: str) -> int:
    """In that unit. Arrow parses a time only with a date."""
    moment = pa.scalar(f"1970-01-01T{text}").cast(pa.timestamp(unit))
    return int(moment.value)


def _float(value: Any) -> Any:
    if type(value) is str:
        return _NOT_NUMBERS.get(value, value)
    return _plain(value)


def _plain(value: Any) -> Any:
    return float(value) if type(value) is _Fraction else value


def _scalar_reader(field: pa.Field, kind: pa.DataType) -> Callable[[Any], Any]:
    if isinstance(field.type, pa.UuidType):
        return lambda value: uuid.UUID(value) if isinstance(value, str) else value
    if _types.is_bytes(kind) or _types.is_blob(field):
        return lambda value: base64.b64decode(value, validate=True)
    if pa.types.is_decimal(kind):
        return lambda value: decimal.Decimal(getattr(value, "digits", str(value)))
    if pa.types.is_time(kind):
        return lambda value: _time_of_day(value, kind.unit)
    return _float if pa.types.is_floating(kind) else _plain


def _reader(field: pa.Field, exact: bool) -> Callable[[Any], Any]:
    """Makes a value that is not null into what the client takes for that field."""
    kind = _types.default_layout(getattr(field.type, "storage_type", field.type))
    if _is_json(field):
        return lambda value: json.dumps(value, ensure_ascii=False)
    if _types.is_blob(field) or not kind.num_fields:
        return _scalar_reader(field, kind)
    below = {child.name: _or_null(_reader(child, exact)) for child in _types.children(kind)}
    if pa.types.is_struct(kind):
        return lambda value: (
            {name: below[name](v) if name in below else v for name, v in value.items()}
            if isinstance(value, dict)
            else value
        )
    (item,) = below.values()

    def items(value: Any) -> Any:
        if pa.types.is_map(kind) and isinstance(value, dict):
            value = [{"key": key, "value": each} for key, each in value.items()]
        return list(map(item, value)) if isinstance(value, list) else value

    if pa.types.is_floating(kind.field(0).type) and not exact:  # a quick way for vectors
        return lambda v: items(v) if isinstance(v, list) and str in set(map(type, v)) else v
    return items


def _or_null(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value)


class JsonRows:
    """An array of objects, one object, or with `by_line` an object on each line."""

    def __init__(self, body: Body, by_line: bool) -> None:
        self._body = body
        self._by_line = by_line
        self.size = len(body.content)

    def _texts(self) -> Iterator[tuple[str, bytes]]:
        content, start, line = self._body.content, 0, 1
        while start < self.size:
            end = (content.find(b"\n", start) + 1 if self._by_line else 0) or self.size
            place = f"line {line}" if self._by_line else "the body"
            if end - start > _TEXT_BYTES_MAX:
                raise RefusalError(
                    "too_large",
                    f"{place} is over the limit of {_TEXT_BYTES_MAX:,} bytes for one JSON value; "
                    "send a row on each line, as application/x-ndjson",
                )
            yield place, content[start:end]
            start, line = end, line + 1

    def _chunks(self, exact: bool) -> Iterator[list[Row]]:
        decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_float=_fraction if exact else _finite
        )
        rows, size = [], 0
        for place, encoded in self._texts():
            try:
                text = encoded.decode("utf-8-sig")
                value = decoder.decode(text) if text.strip() else []
            except (ValueError, RecursionError) as error:
                several = getattr(error, "msg", "") == "Extra data" and not self._by_line
                hint = "; send a row on each line as application/x-ndjson" if several else ""
                raise InvalidInputError(f"{place} is not valid JSON: {error}{hint}") from error
            for row in value if isinstance(value, list) else [value]:
                if not isinstance(row, dict):
                    raise InvalidInputError(f"{place}: a row is an object, not {str(row)[:60]}")
                rows.append(row)
            if (size := size + len(encoded)) >= _CHUNK_BYTES:
                yield rows
                self._body.release_pages()
                rows, size = [], 0
        if rows:
            yield rows

    def open(self, known: pa.Schema, alike: Callable[[str], bool]) -> Source:
        """Values take the types of the columns that are `known`. A column for which it matters
        whether it is left out or null must be `alike` in all rows."""
        exact = any(_types.holds(field.type, pa.types.is_decimal) for field in known)
        readers = {field.name: _or_null(_reader(field, exact)) for field in known}
        schemas, tables, total, present = [], [], 0, Counter[str]()
        for rows in self._chunks(exact):
            names = Counter(name for row in rows for name in row)
            tables = [_table(rows, list(names), known, readers, total)]
            schemas.append(tables[0].schema)
            total, present = total + len(rows), present + names
        for name in (name for name, count in present.items() if count < total and alike(name)):
            raise InvalidInputError(
                f'field "{name}" is in only {present[name]} of the {total} rows, and here '
                "leaving it out is not the same as null; give it in all, or send two requests",
                {"field": name},
            )
        if total and not present:
            raise InvalidInputError("the rows have no columns")
        if len(schemas) <= 1:
            return Source.of(tables[0] if tables else known.empty_table())
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InvalidInputError(f"the rows differ in their types: {error}") from error

        def batches() -> Iterator[pa.RecordBatch]:
            for rows in self._chunks(exact):
                table = _table(rows, schema.names, schema, readers, 0)
                yield from _convert.convert(table.to_batches(), schema)

        return Source(schema, batches())


def _column(rows: Sequence[Row], name: str, known: pa.Schema, read: Any) -> pa.Table:
    values = [row.get(name) for row in rows]
    try:
        converted = list(map(read, values)) if read else values
    except (ValueError, TypeError, ArithmeticError) as error:
        kind = known.field(name).type
        cause = "it is not a number" if isinstance(error, ArithmeticError) else error
        cause = "bytes are given as base64" if _types.is_bytes(kind) else cause
        raise misfit(name, kind, values[-1], cause) from error
    return from_columns({name: converted}, known, Rule.EXACT).read_all()


def _table(
    rows: list[Row], names: list[str], known: pa.Schema, readers: dict[str, Any], first_row: int
) -> pa.Table:
    """An error names the first row that cannot go with those before it."""
    fields, columns = [], []
    for name in names:
        try:
            column = _column(rows, name, known, readers.get(name))
        except InvalidInputError as error:
            good, bad, cause = 0, len(rows), error
            while bad - good > 1:
                try:
                    _column(rows[: (middle := (good + bad) // 2)], name, known, readers.get(name))
                    good = middle
                except InvalidInputError as earlier:
                    bad, cause = middle, earlier
            raise type(cause)(f"row {first_row + good}: {cause}", cause.details) from error
        fields.append(column.field(0))
        columns.append(column[0])
    return pa.table(columns, schema=pa.schema(fields))


def _for_python(kind: pa.DataType) -> pa.DataType:
    """Python's own types cannot hold all times."""
    if pa.types.is_duration(kind):
        return pa.int64()
    return pa.large_string() if pa.types.is_temporal(kind) else _types.roomy_layout(kind)


def _spelled(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _writer(field: pa.Field) -> Callable[[Any], Any]:
    """Makes a value that is not null into what `json` can write."""
    kind = _types.default_layout(getattr(field.type, "storage_type", field.type))
    if isinstance(field.type, pa.JsonType):
        return json.loads
    if isinstance(field.type, pa.UuidType) or pa.types.is_decimal(kind):
        return lambda value: format(value, "f") if pa.types.is_decimal(kind) else str(value)
    if _types.is_bytes(kind):
        return lambda value: base64.b64encode(value).decode()
    if pa.types.is_timestamp(kind):
        return lambda text: text.replace(" ", "T")
    if pa.types.is_floating(kind):
        return _spelled
    below = {child.name: _or_null(_writer(child)) for child in _types.children(kind)}
    if pa.types.is_struct(kind):
        return lambda value: {name: write(value[name]) for name, write in below.items()}
    if pa.types.is_map(kind):
        key, item = (_or_null(_writer(side)) for side in (kind.key_field, kind.item_field))
        return lambda pairs: [{"key": key(k), "value": item(v)} for k, v in pairs]
    if below:
        (each,) = below.values()
        return lambda values: list(map(each, values))
    return lambda value: value


def lines(batch: pa.RecordBatch) -> list[str]:
    """Each row as a JSON object."""
    writers = {field.name: _or_null(_writer(field)) for field in batch.schema}
    plain = _convert.collect([batch], _types.map_types(batch.schema, _for_python), Rule.CAST)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return [
        encode({name: writers[name](v) for name, v in row.items()}) for row in plain.to_pylist()
    ]
