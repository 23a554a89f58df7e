"""Finds `is_assigned` in SQL, and spells names and values for it.

Only Lance and DataFusion say what the rest of a text means. They get it as the caller wrote it, but
for the calls, which are cut out by their positions. sqlglot finds those, and is imported only for a
text that needs it."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import InvalidInputError

_NAME = r"""(?:"(?:[^"]|"")*"|`(?:[^`]|``)*`|[^\W\d]\w*)"""
PATH = rf"\s*{_NAME}(?:\s*\.\s*{_NAME})*\s*"
_NUMBER = r"\s*[0-9]{1,18}\s*"
_ADDRESS_LIST = re.compile(
    rf"\s*(_rowaddr|_rowid)\s+(?i:in)\s*\(((?:{_NUMBER},)*+{_NUMBER})\)\s*", re.ASCII
)


def quote(names: Sequence[str]) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def unquote(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name


def path_parts(text: str) -> list[str]:
    """The names of a dotted path, with their quotes; none if `text` is anything else."""
    return re.findall(_NAME, text) if re.fullmatch(PATH, text) else []


def split_path(text: str) -> list[str]:
    return list(map(unquote, path_parts(text)))


def literal(value: object) -> str:
    """An integer, text or bytes."""
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def join(operator: str, conditions: Sequence[str]) -> str:
    return f" {operator} ".join(f"({condition})" for condition in conditions)


def address_list(sql: str) -> tuple[str, list[int]] | None:
    """The column and the numbers, if `sql` is just `_rowaddr IN (…)` or `_rowid IN (…)`."""
    found = _ADDRESS_LIST.fullmatch(sql)
    return (found[1], list(map(int, found[2].split(",")))) if found else None


@dataclass(frozen=True)
class Span:
    text: str
    start: int
    end: int


def tokens(sql: str) -> list[Span]:
    """As they are written, quotes included. Comments are left out."""
    from . import _grammar

    return [Span(sql[start:end], start, end) for start, end in _grammar.token_spans(sql)]


def uses_column(sql: str, name: str) -> bool:
    """`name` is in lower case. To Lance, double quotes make a string."""
    words = ["", *(token.text.lower() for token in tokens(sql))] if name in sql.lower() else []
    return any(
        words[at] in (name, f"`{name}`") and words[at - 1] != "." for at in range(len(words))
    )


def enclosed(sql: str) -> str:
    """In brackets, as Lance would ignore whatever follows a whole expression, such as a second
    term that lacks its AND."""
    depth = 0
    is_plain = ")" not in sql or (
        "(" in sql and ")" not in sql.rstrip()[:-1]
    )  # like a long IN list
    for token in () if is_plain else tokens(sql):
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0:
            raise InvalidInputError(f"the SQL closes a bracket that is not open: {sql}")
    return f"({sql}\n)" if "--" in sql else f"({sql})"


@functools.lru_cache(maxsize=32)
def _find_calls(sql: str) -> list[Span]:
    found, calls = tokens(sql), []
    for at, token in enumerate(found[:-1]):
        if token.text.lower() != "is_assigned" or found[at + 1].text != "(":
            continue
        close = next((i for i in range(at, len(found)) if found[i].text == ")"), at)
        parts = path_parts(" ".join(each.text for each in found[at + 2 : close]))
        if not parts:
            raise InvalidInputError(
                f"is_assigned takes the name of one tracked field, in: {sql[token.start :]}"
            )
        calls.append(Span(".".join(parts), token.start, found[close].end))
    return calls


def _calls(sql: str) -> list[Span]:
    """Each call's place, with its argument as the text."""
    return _find_calls(sql) if "is_assigned" in sql.lower() else []


def _replace(sql: str, replacements: Sequence[str | None]) -> str:
    for each, text in reversed(list(zip(_calls(sql), replacements, strict=True))):
        sql = sql if text is None else f"{sql[: each.start]} {text} {sql[each.end :]}"
    return sql


def call(field: str) -> str:
    return f"is_assigned({field})"


def called_fields(sql: str) -> list[str]:
    """The arguments of the `is_assigned` calls, once each."""
    return list(dict.fromkeys(each.text for each in _calls(sql)))


def replace_calls(sql: str, replacement: Callable[[str], str]) -> str:
    return _replace(sql, [replacement(each.text) for each in _calls(sql)])


def substitute(sql: str, states: dict[str, bool]) -> str:
    """`sql` as it reads for rows whose fields are in these states."""
    return replace_calls(sql, lambda field: "true" if states[field] else "false")


@functools.lru_cache(maxsize=32)
def split_assignment(sql: str) -> tuple[list[str], str | None]:
    """Splits a filter into conditions that the daemon can answer, being made of `is_assigned`, AND,
    OR and NOT, and the filter that is left for the rows that meet them, if any is."""
    calls = _calls(sql)
    if not calls:
        return [], enclosed(sql)
    from . import _grammar

    names = {f"__assigned_{i}": call(each.text) for i, each in enumerate(calls)}
    conditions, constants, is_all = _grammar.conjuncts_of(enclosed(_replace(sql, [*names])), names)
    return conditions, None if is_all else enclosed(_replace(sql, [*map(constants.get, names)]))
