"""Converts values that have no children from one Arrow type to another."""

import enum
import uuid
from collections.abc import Callable

import lance
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import ConversionError, without_source_lines
from . import _types


class Rule(enum.Enum):
    """What a conversion may do. pylance's answer depends on the call, and so does ours."""

    EXACT = enum.auto()
    """Every value stays what it is, except that a float is rounded to a narrower float. A time
    without a zone goes into a zoned column only if that zone is UTC."""
    DECLARED = enum.auto()
    """For a call with `schema=`. As EXACT, but a time without a zone is in UTC."""
    CAST = enum.auto()
    """For `alter_columns`. As EXACT, but a time without a zone is in the column's zone, and a
    timestamp may be cut down to its time of day or turned into its count."""
    SQL = enum.auto()
    """For `update`. SQL's CAST, which cuts off fractions and rounds decimals."""


_UTC = {"UTC", "Etc/UTC", "+00:00"}
SQL_UNITS = {"s": "Second", "ms": "Millisecond", "us": "Microsecond", "ns": "Nanosecond"}
_FAILURES = (pa.ArrowException, ValueError, OSError, NotImplementedError)


def family(kind: pa.DataType) -> str:
    if _types.is_text(kind) or _types.is_bytes(kind):
        return "text"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return "time" if pa.types.is_temporal(kind) else str(kind)


def misfit(path: str, kind: object, value: object, cause: object) -> ConversionError:
    shown = str(value) if isinstance(value, pa.Scalar) else repr(value)
    shown = shown if len(shown) <= 80 else shown[:80] + "…"
    return ConversionError(
        f'field "{path}": its values do not fit {kind}, such as {shown}: {cause}', {"field": path}
    )


def _require_equal(back: pa.Array, original: pa.Array) -> None:
    if not back.equals(original):
        raise ValueError("it would not stay the same")


def _between_floats(array: pa.Array, kind: pa.DataType) -> pa.Array:
    def infinities(floats: pa.Array) -> int:
        wide = floats.cast(pa.float32()) if pa.types.is_float16(floats.type) else floats
        return int(pc.is_inf(wide).true_count)

    result = array.cast(kind)
    if (found := infinities(result)) and found > infinities(array):
        raise ValueError("it is too large")
    return result


def _to_float(array: pa.Array, kind: pa.DataType) -> pa.Array:
    source = array.type
    if pa.types.is_floating(source):
        return _between_floats(array, kind)
    # Arrow's direct cast of a decimal can miss the nearest float; its parser does not.
    start = array.cast(pa.large_string()) if pa.types.is_decimal(source) else array
    result = _between_floats(start.cast(pa.float64(), safe=False), kind)
    if family(source) == "number":
        _require_equal(_exact(result, source, Rule.EXACT), array)
    return result


def _into_zone(array: pa.Array, kind: pa.DataType, rule: Rule) -> pa.Array:
    """`array` has dates, or timestamps without a zone."""
    naive = array.cast(pa.timestamp(kind.unit))
    if rule is Rule.DECLARED or kind.tz in _UTC:
        return naive.cast(kind)
    if rule is Rule.CAST:
        return pc.assume_timezone(naive, kind.tz)
    raise ValueError(
        f"it has no time zone, so it could be in UTC or in {kind.tz}; "
        "give it one, or pass schema= to have it taken as UTC"
    )


def _from_time(array: pa.Array, kind: pa.DataType, rule: Rule) -> pa.Array:
    source = array.type
    zoned = getattr(source, "tz", None) is not None
    is_moment = pa.types.is_timestamp(source) or pa.types.is_date(source)
    if is_moment and not zoned and getattr(kind, "tz", None):
        return _into_zone(array, kind, rule)
    if pa.types.is_timestamp(source) and pa.types.is_date(kind):
        local = pc.local_timestamp(array) if zoned else array
        _require_equal(local.cast(kind).cast(local.type), local)
        return local.cast(kind)
    if family(kind) == "number" or (is_moment and pa.types.is_time(kind)):
        if rule is not Rule.CAST:
            raise ValueError(f"it is a {source}")
        return array.cast(kind, safe=not pa.types.is_time(kind))
    return array.cast(kind)


def _digits(floats: pa.Array) -> pa.Array:
    """1.1 stands for 1.1 and not for its binary neighbour, but a whole number for all its digits,
    of which Arrow prints only enough to tell it from the next float."""
    texts = floats.cast(pa.large_string())
    gapless = 2.0 ** (24 if pa.types.is_float32(floats.type) else 53)
    is_huge = pc.and_(pc.is_finite(floats), pc.greater(pc.abs(floats), gapless)).fill_null(False)
    whole = [str(int(number)) for number in floats.filter(is_huge).to_pylist()]
    return pc.replace_with_mask(texts, is_huge, pa.array(whole, texts.type)) if whole else texts


def has_overflowed(decimals: pa.Array, floats: pa.Array) -> bool:
    """Arrow's parser of decimals wraps around silently. `floats` were read from the same text."""
    error = pc.abs(pc.subtract(decimals.cast(pa.float64()), floats))
    is_close = pc.less_equal(error, pc.multiply(pc.abs(floats), 1e-9))
    return bool(pc.and_(is_close, pc.is_finite(floats)).false_count)


def parse_decimals(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    decimals = texts.cast(kind)
    if has_overflowed(decimals, texts.cast(pa.float64())):
        raise ValueError("it has too many digits")
    return decimals


def _exact(array: pa.Array, kind: pa.DataType, rule: Rule) -> pa.Array:
    """Arrow's safe cast checks ranges and lost digits. The cases here are those that it misses."""
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    source = array.type
    if pa.types.is_temporal(source):
        return _from_time(array, kind, rule)
    if pa.types.is_floating(kind):
        return _to_float(array, kind)
    if pa.types.is_floating(source) and pa.types.is_decimal(kind):
        array = _digits(array)
    elif pa.types.is_integer(source) and pa.types.is_decimal(kind):
        array = array.cast(pa.decimal128(20, 0))  # Arrow judges by the type, not the values
    elif pa.types.is_integer(source) and pa.types.is_temporal(kind):
        array = array.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
        array.cast(kind).validate(full=True)  # a time of day within a day, a date in whole days
    elif pa.types.is_floating(source) and family(kind) == "text" and pc.is_nan(array).true_count:
        raise ValueError("a missing value is None, not NaN")
    if pa.types.is_decimal(kind) and family(array.type) == "text":
        return parse_decimals(array, kind)
    result = array.cast(kind)
    to_truth = pa.types.is_boolean(kind) and family(source) == "number"
    if to_truth or (pa.types.is_integer(kind) and family(source) == "text"):
        _require_equal(result.cast(source), array)
    return result


def _sql_name(kind: pa.DataType) -> str:
    """As DataFusion's `arrow_cast` spells it."""
    if pa.types.is_timestamp(kind):
        zone = f'Some("{kind.tz}")' if kind.tz else "None"
        return f"Timestamp({SQL_UNITS[kind.unit]}, {zone})"
    if pa.types.is_time(kind):
        return f"Time{kind.bit_width}({SQL_UNITS[kind.unit]})"
    if pa.types.is_duration(kind):
        return f"Duration({SQL_UNITS[kind.unit]})"
    if pa.types.is_decimal(kind):
        return f"Decimal{kind.bit_width}({kind.precision}, {kind.scale})"
    if pa.types.is_fixed_size_binary(kind):
        return f"FixedSizeBinary({kind.byte_width})"
    for test, name in (
        (pa.types.is_signed_integer, "Int"),
        (pa.types.is_unsigned_integer, "UInt"),
        (pa.types.is_floating, "Float"),
        (pa.types.is_date, "Date"),
    ):
        if test(kind):
            return f"{name}{kind.bit_width}"
    names = {pa.bool_(): "Boolean", pa.large_string(): "LargeUtf8", pa.null(): "Null"}
    return names.get(kind, "LargeBinary")


def _by_sql(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Lance's own cast decides whatever is not plain, so the result is the one of pylance."""
    families = {family(array.type), family(kind)}
    if families == {"text"} or (pa.types.is_floating(array.type) and pa.types.is_floating(kind)):
        return _exact(array, kind, Rule.EXACT)  # unlike SQL, it makes no number infinite
    if families == {"number"} and pa.types.is_integer(array.type):
        try:
            return _exact(array, kind, Rule.EXACT)
        except _FAILURES:
            pass
    values = lance.write_dataset(pa.table({"v": array}), f"memory://{uuid.uuid4().hex}")
    name = _sql_name(kind).replace("'", "''")
    return values.to_table({"v": f"arrow_cast(v, '{name}')"})["v"].combine_chunks()


def _first_failure(
    array: pa.Array, attempt: Callable[[pa.Array], object], error: Exception
) -> tuple[object, Exception]:
    """The first value for which `attempt` fails, found by halving, and why it does."""
    while len(array) > 1:
        half = len(array) // 2
        try:
            attempt(array[:half])
            array = array[half:]
        except _FAILURES as failure:
            array, error = array[:half], failure
    try:
        attempt(array)
    except _FAILURES as failure:
        error = failure
    is_time = pa.types.is_temporal(array.type)  # which Python's own types may be unable to hold
    return (array.cast(pa.string())[0] if is_time else array[0].as_py()), error


def convert(array: pa.Array, kind: pa.DataType, path: str, rule: Rule) -> pa.Array:
    """Both types are in roomy layouts."""

    def attempt(values: pa.Array) -> pa.Array:
        return _by_sql(values, kind) if rule is Rule.SQL else _exact(values, kind, rule)

    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    try:
        return attempt(array)
    except _FAILURES as error:
        value, cause = _first_failure(
            array.take(pc.indices_nonzero(array.is_valid())), attempt, error
        )
        raise misfit(path, kind, value, without_source_lines(str(cause))) from error
