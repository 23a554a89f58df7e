"""Reads values that a file holds as text. A function raises ValueError if any value is bad, and its
message is about the first value, so the caller narrows a failure down to one."""

import contextlib
import datetime
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _python, _types
from ..arrow._scalars import Rule, parse_decimals

# What R, databases and spreadsheets write for a missing value. In a column of text they are text.
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_DATE = r"\d{4}-\d\d-\d\d"
_OFFSET = r"[T ].*(Z|[+-]\d\d(:?\d\d)?)$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_OTHER_DATE = (
    r"^(\d\d?[./-]\d\d?[./-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d+|{_MONTH} \d\d?, \d+)([T ,].*)?$"
)
_NUMBER_OR_DATE = rf"(?i)^([+-]?[\d.,]*\d(e[+-]?\d+)?|{_DATE}([T ]\d\d:.*)?)$"
_DATE_ADVICE = "dates are read as 2024-12-31, or as --date-format says, such as '%d/%m/%Y'"
_NUMBER_ADVICE = "give --decimal-point or --thousands to say how the numbers are written"


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers, times and missing values."""

    decimal_point: str | None = None  # by default a point
    thousands: str | None = None
    date_formats: tuple[str, ...] = ()
    timezone: str | None = None
    nulls: tuple[str, ...] = ()


def _all(texts: pa.Array, pattern: str) -> bool:
    return not pc.match_substring_regex(texts, pattern).false_count


def _null_if(texts: pa.Array, markers: tuple[str, ...]) -> pa.Array:
    return pc.if_else(pc.is_in(texts, pa.array(markers, texts.type)), None, texts)


def _trimmed(texts: pa.Array, notation: Notation) -> pa.Array:
    return _null_if(pc.utf8_trim_whitespace(texts), _MISSING + notation.nulls)


def _plain_numbers(texts: pa.Array, notation: Notation) -> pa.Array:
    """With a decimal point, and without marks between the thousands."""
    point = notation.decimal_point or "."
    if mark := notation.thousands:
        mark = "[ \u00a0\u202f]" if mark == " " else re.escape(mark)
        grouped = rf"^[+-]?\d{{1,3}}({mark}\d{{3}})+({re.escape(point)}\d*)?$"
        is_grouped = pc.match_substring_regex(texts, grouped)
        texts = pc.if_else(is_grouped, pc.replace_substring_regex(texts, mark, ""), texts)
    if point != ".":
        if not _all(texts, r"^[^.]*$"):
            raise ValueError(_NUMBER_ADVICE)
        texts = pc.replace_substring(texts, point, ".")
    return texts


def _numbers(texts: pa.Array, kind: pa.DataType, notation: Notation) -> pa.Array:
    texts = _plain_numbers(texts, notation)
    if pa.types.is_integer(kind):
        if _all(texts, r"^-?\d+$"):  # Arrow would also take hexadecimal
            return texts.cast(kind)
        # pandas writes 3.0 in a column of integers that has gaps. But 3.000 may be thousands.
        if not _all(texts, r"^[+-]?\d+(\.00?)?$"):
            raise ValueError
        return pc.replace_substring_regex(texts, r"^\+|\.0+$", "").cast(kind)
    if pa.types.is_decimal(kind):
        return parse_decimals(texts, kind)
    floats = texts.cast(pa.float64())
    if not _all(texts.filter(pc.is_inf(floats)), "(?i)inf"):
        raise ValueError
    return floats


def may_be_thousands(texts: pa.Array) -> bool | None:
    """Whether each point in these numbers could separate thousands; None if there is no point."""
    pointed = texts.filter(pc.match_substring(texts, "."))
    return _all(pointed, r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$") if len(pointed) else None


def _truths(texts: pa.Array) -> pa.Array:
    found = pc.index_in(pc.utf8_lower(texts), pa.array(_TRUE + _FALSE, texts.type))
    if found.null_count > texts.null_count:
        raise ValueError
    return pc.less(found, len(_TRUE))


def _in_iso_form(texts: pa.Array, formats: tuple[str, ...]) -> pa.Array:
    """Arrow's own strptime would turn 31 February into a day in March."""

    def iso(text: str) -> str:
        for each in formats:
            with contextlib.suppress(ValueError):
                return datetime.datetime.strptime(text, each).isoformat().removesuffix("T00:00:00")
        return text

    if not formats:
        return texts
    encoded = texts.dictionary_encode()
    return pa.array(map(iso, encoded.dictionary.to_pylist()), texts.type).take(encoded.indices)


def _moments(texts: pa.Array, kind: pa.DataType, notation: Notation) -> pa.Array:
    if pa.types.is_time(kind):
        day = pa.scalar("1970-01-01", texts.type)
        texts = pc.binary_join_element_wise(day, texts, pa.scalar(" ", texts.type))
    else:
        texts = _in_iso_form(texts, notation.date_formats)
    # Arrow counts a fraction's digits, even its zeros, against the unit.
    texts = pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0+)($|\D)", r"\1\2")
    naive, zone = pa.timestamp(getattr(kind, "unit", "s")), getattr(kind, "tz", None)
    has_offset = pc.match_substring_regex(texts, _OFFSET)
    if zone is None:
        if has_offset.true_count:
            raise ValueError("it has a time zone, and the column has none")
        return texts.cast(naive).cast(kind) if pa.types.is_time(kind) else texts.cast(naive)
    local = pc.if_else(has_offset, None, texts).cast(naive)
    if local.null_count < len(local) and notation.timezone is None and zone != "UTC":
        raise ValueError("it has no time zone; give --timezone")
    try:
        zoned = pc.assume_timezone(local, notation.timezone or "UTC").cast(kind)
    except pa.ArrowInvalid as error:
        raise ValueError(str(error)) from error  # the clocks changed at that time
    return pc.coalesce(pc.if_else(has_offset, texts, None).cast(kind), zoned)


def _scalars(texts: pa.Array, kind: pa.DataType, notation: Notation) -> pa.Array:
    advice = ""
    try:
        if pa.types.is_boolean(kind):
            return _truths(texts)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
            advice = "times are read as 23:59:59" if pa.types.is_time(kind) else _DATE_ADVICE
            return _moments(texts, kind, notation)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            advice = _NUMBER_ADVICE if _has_other_marks(texts[:1]) else ""
            return _numbers(texts, kind, notation)
    except ValueError as error:
        advice = advice if isinstance(error, pa.ArrowInvalid) else str(error) or advice
        shown = repr(texts[0].as_py())[:80]
        raise ValueError(
            f"{shown} cannot be read as {kind}; {advice}".removesuffix("; ")
        ) from error
    raise ValueError(f"{kind} is not read from text; load it from Parquet")


def _from_json(text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"expected JSON, such as [1, 2], and found {text!r:.80}") from error


def parse(texts: pa.Array, field: pa.Field, notation: Notation) -> pa.Array:
    """The values in the field's type. A list, a struct or a map is written as JSON."""
    kind = getattr(field.type, "storage_type", field.type)
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if _types.is_text(kind):
        return _convert.array_as(_null_if(texts, notation.nulls), field)
    texts = _trimmed(texts, notation)
    if texts.null_count == len(texts):
        values = pa.nulls(len(texts))
    elif _types.is_nested(kind) and not _types.is_blob(field):
        builder = _python.Builder(Rule.EXACT, nan_is_null=False)
        values = builder.build(map(_from_json, texts.to_pylist()), field, field.name)
    else:
        values = _scalars(texts, kind, notation)
    return _convert.array_as(values, field)


def _has_other_marks(texts: pa.Array) -> bool:
    """Whether these look like numbers, and some have marks such as a decimal comma."""
    grouped = r"\d{1,3}(([,.'\x{2019}\x{a0}\x{202f}]\d{3})+|( \d{3})+[.,]\d+)([.,]\d+)?"
    looks_so = _all(texts, rf"^[+-]?((0|[1-9]\d*)([.,]\d+)?|{grouped})$")
    return looks_so and not _all(texts, r"^[+-]?\d+(\.\d+)?$")


class Guess:
    """Finds the type of a new column from all of its values. A type is chosen only if it changes no
    value, so 007 and a number of 30 digits stay text."""

    def __init__(self, notation: Notation) -> None:
        self._notation = notation
        self._fitting = [
            pa.int64(),
            pa.float64(),
            pa.bool_(),
            pa.date32(),
            pa.timestamp("us"),
            pa.timestamp("us", "UTC"),
            pa.timestamp("ns"),
            pa.timestamp("ns", "UTC"),
        ]
        self._example: str | None = None
        self._doubts = {_NUMBER_ADVICE, _DATE_ADVICE}  # those that no value has ruled out
        self._plain_surplus = 0  # how many more values look like numbers or dates than do not
        self._stray: str | None = None  # the first that does not

    def _fits(self, texts: pa.Array, kind: pa.DataType) -> bool:
        if pa.types.is_boolean(kind):
            return _all(texts, "(?i)^(true|false)$")
        if pa.types.is_integer(kind):
            pattern, plain = r"^-?(0|[1-9]\d*)$", _plain_numbers(texts, self._notation)
        elif pa.types.is_floating(kind):
            pattern = r"(?i)^-?((0|[1-9]\d{0,14})|(0|[1-9]\d*)?\.\d+|\d(\.\d+)?e[+-]?\d+|nan|inf)$"
            plain = _plain_numbers(texts, self._notation)
        else:
            plain = _in_iso_form(texts, self._notation.date_formats)
            pattern = f"^{_DATE}$" if pa.types.is_date(kind) else f"^{_DATE}"
            if pa.types.is_timestamp(kind) and self._notation.timezone and not kind.tz:
                return False
            if getattr(kind, "tz", None) and not self._notation.timezone:
                pattern += _OFFSET
        return _all(plain, pattern) and len(_scalars(texts, kind, self._notation)) > 0

    def see(self, texts: pa.Array, file: str, rows: Sequence[int]) -> None:
        texts = _trimmed(texts, self._notation)
        is_plain = pc.match_substring_regex(texts, _NUMBER_OR_DATE)
        self._plain_surplus += is_plain.true_count - is_plain.false_count
        if self._stray is None and (at := is_plain.index(False).as_py()) >= 0:
            self._stray = f"row {rows[at]} of {file} has {texts[at].as_py()!r:.80}"
        if texts.null_count == len(texts) or not (self._fitting or self._doubts):
            return
        texts = texts.drop_null().unique()
        fitting = []
        for kind in self._fitting:
            with contextlib.suppress(ValueError):
                fitting += [kind] if self._fits(texts, kind) else []
        self._fitting = fitting
        self._example = self._example or texts[0].as_py()
        if not fitting and not _has_other_marks(texts):
            self._doubts.discard(_NUMBER_ADVICE)
        if not fitting and not _all(texts, _OTHER_DATE):
            self._doubts.discard(_DATE_ADVICE)

    def result(self, name: str) -> pa.DataType:
        if self._example is None:
            return pa.string()
        if self._fitting:
            return self._fitting[0]
        as_text = f"--type '{name}=string' keeps them as text"
        for advice in self._doubts:
            doubt = f"its values, such as {self._example!r}, can be read in several ways"
            raise ValueError(f"{doubt}; {advice}; {as_text}")
        # A total, a unit or a spreadsheet's error must not turn the column into text unnoticed.
        if self._stray and self._plain_surplus > 0:
            doubt = f"most of its values are numbers or dates, but {self._stray}"
            raise ValueError(f"{doubt}; correct that, or name it with --null; {as_text}")
        return pa.string()
