"""Builds Arrow arrays from Python values, led by the type that they are meant for.

pyarrow cannot be left to do it. Given the type, it cuts 1.5 to 1 and splits a string into a list of
letters. Without the type, it cannot make a map, drops nanoseconds, and takes a time without a zone
for UTC when it stands beside one that has a zone. So the nesting is walked here, and pyarrow gets
only scalars of one Python type at a time, which it holds exactly."""

import datetime
import decimal
import itertools
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import ConversionError
from . import _convert, _scalars, _types
from ._scalars import Rule, misfit

_NONE = type(None)
# Python types of which one Arrow type holds any number of values exactly.
_UNIFORM = {bool, int, float, str, bytes, datetime.date, datetime.timedelta, decimal.Decimal}
_WITH_NAN = {float, np.float64, np.float32, np.float16, decimal.Decimal}


def _unwrapped(value: Any) -> Any:
    """A scalar as one that pyarrow understands by itself."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, uuid.UUID):
        return value.bytes
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return None
        unit = np.datetime_data(value.dtype)[0]
        if unit in ("W", "D", "h", "m"):  # Arrow has no unit above the second
            return value.astype(f"{value.dtype.kind}8[s]")
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):  # from pandas
        zone = getattr(value, "tzinfo", None)
        return pa.scalar(value, pa.timestamp("ns", "UTC")) if zone else value.asm8
    return value


def _sort(value: Any) -> tuple[object, ...]:
    """Values of one sort can share an Arrow array."""
    if isinstance(value, int) and not isinstance(value, bool):
        return int, -(2**63) <= value < 2**63
    return type(value), getattr(value, "dtype", None), getattr(value, "tzinfo", None) is None


def _of_one_sort(values: list[Any]) -> pa.Array:
    first = values[0]
    if isinstance(first, int) and not -(2**63) <= first < 2**63:
        return pa.array(map(decimal.Decimal, values))
    if isinstance(first, datetime.time) and first.tzinfo:
        raise ValueError("a time of day cannot keep its zone")
    return pa.array(values)


def from_numpy_text(values: Any, wanted: pa.DataType | None) -> pa.Array:
    """pyarrow would end each value at its first zero byte. To NumPy, only those at the end are
    padding, and not even they are if the column has values of just that width."""
    if values.dtype.kind == "U":
        return pa.array(values.tolist(), pa.string())
    fixed = pa.binary(values.itemsize)
    if getattr(wanted, "storage_type", wanted) == fixed:
        return pa.array(values, fixed)
    return pa.array(values.tolist(), pa.binary())


def _finer(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_date(kind):
        return pa.timestamp("us")
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz)
    return pa.duration("ns") if pa.types.is_duration(kind) else kind


@dataclass(frozen=True)
class Builder:
    rule: Rule
    nan_is_null: bool  # as it is in pandas

    def _without_missing(self, values: Iterable[Any]) -> list[Any]:
        """With None for each way in which a value can be missing."""
        values = list(values)
        pandas = sys.modules.get("pandas")
        markers = {type(pandas.NA), type(pandas.NaT)} if pandas else set()
        markers.add(type(np.ma.masked))
        floats = _WITH_NAN if self.nan_is_null else set()
        if (markers | floats).isdisjoint(map(type, values)):
            return values
        return [None if type(v) in markers or (type(v) in floats and v != v) else v for v in values]

    def _typed(self, array: pa.Array, field: pa.Field, path: str) -> pa.Array:
        if isinstance(array, pa.ChunkedArray):  # over 2 GiB
            array = _convert.roomy(pa.table({"": array}))[0].combine_chunks()
        return _convert.array_as(array, field, self.rule, path)

    def _scalars(self, values: list[Any], field: pa.Field, path: str) -> pa.Array:
        kinds = set(map(type, values)) - {_NONE}
        if len(kinds) <= 1 and kinds <= _UNIFORM:
            try:
                array = pa.array(values)
            except (pa.ArrowException, OverflowError, UnicodeError):
                pass  # the slower way below copes, or finds the value
            else:
                return self._typed(array, field, path)
        places, groups = defaultdict(list), defaultdict(list)
        for at, value in enumerate(values):
            if isinstance(value, uuid.UUID) and _types.is_text(field.type):
                value = str(value)  # noqa: PLW2901
            if (plain := _unwrapped(value)) is not None:
                places[sort := _sort(plain)].append(at)
                groups[sort].append(plain)
        parts = [pa.nulls(0, field.type)]
        for group in groups.values():
            try:
                array = _of_one_sort(group)
            except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
                raise misfit(path, field.type, group[0], error) from error
            if len(groups) > 1 and _scalars.family(array.type) != _scalars.family(field.type):
                raise misfit(path, field.type, group[0], "it is unlike the other values")
            parts.append(self._typed(array, field, path))
        order = np.full(len(values), -1)
        found = list(itertools.chain.from_iterable(places.values()))
        order[found] = np.arange(len(found))
        return pa.concat_arrays(parts).take(pa.array(order, mask=order < 0))

    def _structs(self, values: list[Any], kind: pa.DataType, path: str) -> pa.Array:
        """With only the members that some value has, so that an update can keep the others."""
        rows: list[Any] = [{} if value is None else value for value in values]
        for row in {type(row): row for row in rows}.values():
            if not isinstance(row, Mapping):
                raise misfit(path, kind, row, "a struct is given as a dict")
        seen = set().union(*rows)
        for name in seen - set(kind.names):
            raise misfit(path, kind, name, f'it has no member "{name}"')
        fields = [field for field in kind if field.name in seen or not seen]
        members = [self.build([r.get(f.name) for r in rows], f, f"{path}.{f.name}") for f in fields]
        mask = pa.array([value is None for value in values], pa.bool_())
        return pa.StructArray.from_arrays(members, [f.name for f in fields], mask=mask)

    def _entries(self, pairs: list[Any], kind: pa.DataType, path: str) -> pa.Array:
        names = kind.field(0).type.names
        for at, pair in enumerate(pairs):
            if isinstance(pair, Mapping) and pair.keys() == {"key", "value"}:
                pairs[at] = pair["key"], pair["value"]
            elif not isinstance(pair, tuple | list) or len(pair) != 2:
                raise misfit(path, kind, pair, "a map is given as a dict or a list of pairs")
        sides = [
            self.build([pair[i] for pair in pairs], field, f"{path}.{field.name}")
            for i, field in enumerate(kind.field(0).type)
        ]
        return pa.StructArray.from_arrays(sides, names)

    def _lists(self, values: list[Any], kind: pa.DataType, path: str) -> pa.Array:
        is_map = pa.types.is_map(kind)
        samples = {type(value): value for value in values if value is not None}
        for value in samples.values():
            is_text = isinstance(value, str | bytes | bytearray)
            is_wrong = is_text or (isinstance(value, Mapping) and not is_map)
            if is_wrong or not hasattr(value, "__len__"):
                raise misfit(path, kind, value, "it is not a list")
        if samples.keys() == {list} and pa.types.is_floating(kind.field(0).type):
            every_item = itertools.chain.from_iterable(filter(None, values))
            if set(map(type, every_item)) == {float}:  # a quick way for vectors
                doubles = pa.array(
                    values, pa.large_list(pa.float64()), from_pandas=self.nan_is_null
                )
                return self._typed(doubles, pa.field("", pa.large_list(kind.value_field)), path)
        rows: list[Any] = [() if value is None else value for value in values]
        if is_map:
            rows = [row.items() if isinstance(row, Mapping) else row for row in rows]
        filled = [row for row in rows if len(row)]
        forms = {(row.dtype, row.ndim) if type(row) is np.ndarray else None for row in filled}
        if is_map:
            items = self._entries(list(itertools.chain.from_iterable(filled)), kind, path)
        else:
            are_arrays = len(forms) == 1 and None not in forms and filled[0].ndim == 1
            flat = np.concatenate(filled) if are_arrays else itertools.chain.from_iterable(filled)
            items = self.build(flat, kind.value_field, f"{path}.{kind.value_field.name}")
        offsets = np.cumsum([0, *map(len, rows)])
        mask = pa.array([value is None for value in values], pa.bool_())
        return pa.LargeListArray.from_arrays(offsets, items, mask=mask)

    @staticmethod
    def _flat_tensor(value: Any, kind: pa.DataType, path: str) -> Any:
        if value is None:
            return None
        tensor = value if isinstance(value, np.ndarray) else np.array(value, dtype=object)
        if tensor.ndim <= 1:
            return value
        # The type's shape is the stored one, and its permutation leads from that to the caller's.
        order = kind.permutation or list(range(len(kind.shape)))
        if list(tensor.shape) != [kind.shape[axis] for axis in order]:
            raise misfit(path, kind, value, f"its shape is {tensor.shape}")
        return tensor.transpose(np.argsort(order)).ravel()

    def infer(self, values: Iterable[Any], name: str) -> pa.Array:
        """For a new column. pyarrow chooses the type, but would cut times down to fit it."""
        values = values if isinstance(values, Sized) else list(values)
        array = pa.array(values, from_pandas=self.nan_is_null)
        if not _types.holds(array.type, pa.types.is_temporal):
            return array

        def built(field: pa.Field) -> pa.Array:
            return self._typed(self.build(values, field, name), field, name)

        field = pa.field(name, array.type)
        try:
            return built(field)
        except ConversionError:
            return built(_types.map_field(field, lambda each: each.with_type(_finer(each.type))))

    def build(self, values: Iterable[Any], field: pa.Field, path: str) -> pa.Array:
        """The scalars have their final types, but in roomy layouts and without extensions.
        `_convert` takes the array the rest of the way to `field`."""
        kind = getattr(field.type, "storage_type", field.type)
        if _types.is_jsonb(field) or _types.is_blob(field):
            kind = pa.large_string() if _types.is_jsonb(field) else pa.large_binary()
        roomy = pa.field("", _types.roomy_layout(kind))
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufmM":
            return self._typed(pa.array(values, from_pandas=self.nan_is_null), roomy, path)
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "SU":
            return self._typed(from_numpy_text(values, kind), roomy, path)
        values = self._without_missing(values)
        if not _types.is_nested(kind):
            return self._scalars(values, roomy, path)
        if any(issubclass(sort, pa.Scalar) for sort in set(map(type, values))):
            values = [value.as_py() if isinstance(value, pa.Scalar) else value for value in values]
        if isinstance(field.type, pa.FixedShapeTensorType):
            values = [self._flat_tensor(value, field.type, path) for value in values]
        return (self._structs if pa.types.is_struct(kind) else self._lists)(values, kind, path)
