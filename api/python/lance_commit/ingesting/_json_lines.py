"""JSON lines. Arrow reads a few megabytes at a time, and a failure is narrowed down to its line."""

import functools
import io
import json
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ..arrow import _scalars, _types
from ..writing import _storable
from ._file import Chunk, InputFile, widened

LINE_CHARACTERS_MAX = 64 << 20
_CHUNK_CHARACTERS = 4 << 20
_ONE_A_LINE = "expected one JSON object on each line; `jq -c '.[]'` makes that of a JSON array"
_NOT_A_NUMBER = r'"([^"]*)":[^":]*?(NaN|-?Infinity)'  # as Python writes them

T = TypeVar("T")
Lines = dict[int, str]  # by number


def _arrow_read(lines: list[str], schema: pa.Schema | None = None) -> pa.RecordBatch:
    text = "\n".join(lines).encode()
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    table = pa.json.read_json(
        pa.BufferReader(text), reading, pa.json.ParseOptions(explicit_schema=schema)
    )
    if table.num_rows != len(lines):
        raise ValueError(_ONE_A_LINE)
    return table.to_batches()[0]


def _is_float(field: pa.Field) -> bool:
    return bool(pa.types.is_floating(field.type))


def _as_written(own: pa.Field, target: pa.Field | None) -> pa.Field:
    """Arrow takes some strings for times, and reads 1.0 and huge integers as floats. This is the
    type in which it keeps what the file says."""
    kind = target and getattr(target.type, "storage_type", target.type)
    if pa.types.is_timestamp(own.type):
        return own.with_type(pa.string())
    if pa.types.is_floating(own.type) and kind is not None:
        if pa.types.is_integer(kind):
            return own.with_type(pa.decimal128(20, 0))
        return own.with_type(kind) if pa.types.is_decimal(kind) else own
    inner = [] if kind is None else _types.children(kind)
    if pa.types.is_struct(own.type):
        members = {member.name: member for member in inner}
        return own.with_type(pa.struct(_as_written(f, members.get(f.name)) for f in own.type))
    if _types.is_list(own.type):
        return own.with_type(
            pa.list_(_as_written(own.type.value_field, inner[0] if inner else None))
        )
    return own


def _is_beyond_arrow(field: pa.Field) -> bool:
    return _types.holds(field.type, lambda t: pa.types.is_map(t) or isinstance(t, pa.JsonType))


class JsonLinesFile(InputFile):
    unit = "line"

    def _lines(self) -> Iterator[Lines]:
        lines: Lines = {}
        size = 0
        with io.TextIOWrapper(pa.input_stream(self.path), self.options.encoding) as text:
            every = iter(functools.partial(text.readline, LINE_CHARACTERS_MAX), "")
            for number, whole in enumerate(every, 1):
                line = whole.removeprefix("\ufeff").strip()
                if not line or number <= self.options.skip_rows:
                    continue
                if not line.startswith("{"):
                    raise self.fault(_ONE_A_LINE, number)
                if len(whole) == LINE_CHARACTERS_MAX:
                    raise self.fault("it is over 64 MiB", number)
                lines[number] = line
                if (size := size + len(line)) >= _CHUNK_CHARACTERS:
                    yield lines
                    lines, size = {}, 0
        if lines:
            yield lines

    def _prepared(self, lines: list[str]) -> list[str]:
        """Without the skipped columns, and with text for the values of JSON and map columns, whose
        shapes may differ from row to row."""
        as_text = [field.name for field in self.known if _is_beyond_arrow(field)]
        if not as_text and not self.options.skip_columns:
            return lines

        def prepare(line: str) -> str:
            row = json.loads(line)
            for name in self.options.skip_columns:
                row.pop(name, None)
            row |= {name: json.dumps(row[name]) for name in as_text if row.get(name) is not None}
            return json.dumps(row)

        return list(map(prepare, lines))

    def _parse(self, lines: list[str]) -> pa.RecordBatch:
        lines = self._prepared(lines)
        guessed = _arrow_read(lines)
        known = {field.name: field for field in self.known}
        schema = pa.schema(_as_written(field, known.get(field.name)) for field in guessed.schema)
        if schema == guessed.schema:
            return guessed
        batch = _arrow_read(lines, schema)
        floats = {path: values for _, path, values, _ in _storable.fields(guessed, _is_float)}
        for _, path, values, _ in _storable.fields(batch, lambda f: pa.types.is_decimal(f.type)):
            if _scalars.has_overflowed(values, floats[path]):
                raise ValueError(f"Column(/{path}) is too large for {values.type}")
        return batch

    def _blaming_a_line(self, lines: Lines, read: Callable[[list[str]], T]) -> T:
        """A line may fail only after earlier ones, so this finds the shortest start that fails."""
        texts = list(lines.values())
        try:
            return read(texts)
        except (ValueError, RecursionError) as error:
            failure, good, bad = error, 0, len(texts)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                read(texts[:middle])
                good = middle
            except (ValueError, RecursionError) as error:
                failure, bad = error, middle
        cause = re.sub(r"^JSON parse error: | in row \d+$", "", str(failure))
        number = list(lines)[bad - 1]
        if found := re.match(r"Column\(/(.*)\) (.*)", cause):
            raise self.fault(f"it {found[2]}", number, found[1].replace("/", ".")) from failure
        if found := re.match(r"Failed to convert JSON to .*?: (\S+) requires", cause):
            row = json.loads(texts[bad - 1], parse_int="<{}>".format, parse_float="<{}>".format)
            column = next((name for name in row if f"<{found[1]}>" in repr(row[name])), "")
            raise self.fault(f"{found[1]} does not fit its type", number, column) from failure
        if "Invalid JSON value" in cause and (found := re.search(_NOT_A_NUMBER, texts[bad - 1])):
            raise self.fault(f"{found[2]} is not JSON; write null", number, found[1]) from failure
        if isinstance(failure, json.JSONDecodeError) or "JSON parse" in str(failure):
            cause = f"it is not valid JSON ({cause.rstrip('.')}); {_ONE_A_LINE}"
        raise self.fault(cause, number) from failure

    def _refuse_rounding(self, lines: Lines, batch: pa.RecordBatch) -> None:
        """Of a new column's integers, which Arrow makes floats if they need over 63 bits."""
        new = batch.select([name for name in batch.schema.names if name not in self.known.names])
        numbers = list(lines)
        for _, path, floats, row_of in _storable.fields(new, _is_float):
            for at in pc.indices_nonzero(pc.greater_equal(pc.abs(floats), 2.0**53)).to_pylist():
                number, value = numbers[row_of(at)], floats[at].as_py()
                integers: list[str] = []
                json.loads(lines[number], parse_int=integers.append)
                for digits in integers:
                    if float(digits) == value and int(digits) != value:
                        cause = f"{digits} would be rounded; give --type, such as uint64"
                        raise self.fault(cause, number, path)

    def survey(self) -> Iterator[int]:
        for lines in self._lines():
            self.schema = self._blaming_a_line(lines, self._widened_schema)
            yield len(lines)

    def _widened_schema(self, lines: list[str]) -> pa.Schema:
        return widened([self.schema, self._parse(lines).schema], self.known)

    def chunks(self) -> Iterator[Chunk]:
        for lines in self._lines():
            batch = self._blaming_a_line(lines, self._parse)
            self._refuse_rounding(lines, batch)
            yield Chunk(batch, list(lines))
