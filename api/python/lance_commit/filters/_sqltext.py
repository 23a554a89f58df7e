"""Just enough of SQL's surface to find `is_assigned`. Lance and DataFusion parse the rest."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from ..errors import InvalidInputError

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`"""
_TOKEN = re.compile(rf"--[^\n]*|/\*.*?\*/|{_QUOTED}|\w+|\S", re.DOTALL)
_MARKS = re.compile(rf"--[^\n]*|/\*.*?\*/|{_QUOTED}|[()]", re.DOTALL)
_NAME = re.compile(r""""(?:[^"]|"")*"|`(?:[^`]|``)*`|[^\W\d]\w*""")
_NUMBER = r"\s*[0-9]{1,18}\s*"
_ADDRESS_LIST = re.compile(
    rf"\s*(_rowaddr|_rowid)\s+(?i:in)\s*\(((?:{_NUMBER},)*+{_NUMBER})\)\s*", re.ASCII
)
_OPENS, _CLOSES = ("(", "[", "case"), (")", "]", "end")


class Token:
    def __init__(self, match: re.Match[str]) -> None:
        self.text = match.group()
        self.word = self.text.lower()
        self.start, self.end = match.span()


def tokens(sql: str) -> list[Token]:
    return [Token(m) for m in _TOKEN.finditer(sql) if not m.group().startswith(("--", "/*"))]


def at_top_level(found: Sequence[Token]) -> Iterator[Token]:
    """The tokens outside brackets and CASE, up to a bracket that closes an earlier one."""
    opened: list[str] = []
    for token in found:
        if token.word in _OPENS:
            opened.append(_CLOSES[_OPENS.index(token.word)])
        elif opened and token.word == opened[-1]:
            opened.pop()
        elif not opened and token.word == ")":
            return
        elif not opened:
            yield token


def quote(names: Sequence[str]) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def unquote(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name


def split_path(text: str) -> list[str]:
    """The names of a dotted path; none if `text` is anything else."""
    parts = [token.text for token in tokens(text)]
    names = parts[::2]
    if len(parts) % 2 and set(parts[1::2]) <= {"."} and all(map(_NAME.fullmatch, names)):
        return [unquote(name) for name in names]
    return []


def uses_column(sql: str, name: str) -> bool:
    """`name` is in lower case. To Lance, double quotes make a string."""
    words = ["", *(token.word for token in tokens(sql))] if name in sql.lower() else []
    return any(word in (name, f"`{name}`") and before != "." for before, word in pairwise(words))


def _calls(sql: str) -> Iterator[tuple[int, int, str]]:
    found = tokens(sql) if "is_assigned" in sql.lower() else []
    for at, token in enumerate(found[:-1]):
        if token.word != "is_assigned" or found[at + 1].text != "(":
            continue
        close = next((t for t in found[at + 2 :] if t.text in ("(", ")")), None)
        argument = sql[found[at + 1].end : close.start].strip() if close else ""
        if close is None or close.text == "(" or not split_path(argument):
            raise InvalidInputError(
                f"is_assigned takes the name of one tracked field, in: {sql[token.start :]}"
            )
        yield token.start, close.end, argument


def call(field: str) -> str:
    return f"is_assigned({field})"


def called_fields(sql: str) -> list[str]:
    """The arguments of the `is_assigned` calls, once each."""
    return list(dict.fromkeys(argument for _, _, argument in _calls(sql)))


def replace_calls(sql: str, replacement: Callable[[str], str]) -> str:
    for start, end, argument in reversed(list(_calls(sql))):
        sql = f"{sql[:start]} {replacement(argument)} {sql[end:]}"
    return sql


def substitute(sql: str, states: dict[str, bool]) -> str:
    """`sql` as it reads for rows whose fields are in these states."""
    return replace_calls(sql, lambda field: "true" if states[field] else "false")


def is_only_assignment(sql: str) -> bool:
    """Whether `sql` is made of `is_assigned`, AND, OR and NOT, which the daemon can answer."""
    rest = {token.word for token in tokens(replace_calls(sql, lambda _: "()"))}
    return bool(called_fields(sql)) and rest <= {"(", ")", "and", "or", "not"}


def address_list(sql: str) -> tuple[str, list[int]] | None:
    """The column and the numbers, if `sql` is just `_rowaddr IN (…)` or `_rowid IN (…)`."""
    found = _ADDRESS_LIST.fullmatch(sql)
    return (found[1], list(map(int, found[2].split(",")))) if found else None


def conjuncts(sql: str) -> list[str]:
    """The conditions that `sql` joins by AND, without comments at their ends."""
    found = tokens(sql)
    top = list(at_top_level(found))
    if not found or [t.text for t in found].count("(") != [t.text for t in found].count(")"):
        return [sql]
    if not top and found[0].text == "(" and found[-1].text == ")":
        return conjuncts(sql[found[0].end : found[-1].start])
    cuts, in_between = [], False
    for token in [] if any(token.word == "or" for token in top) else top:
        if token.word == "and" and not in_between:
            cuts.append(token)
        elif token.word in ("and", "between"):
            in_between = token.word == "between"
    if not cuts:
        return [sql[found[0].start : found[-1].end]]
    starts, ends = [0, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), len(sql)]
    return [part for a, b in zip(starts, ends, strict=True) for part in conjuncts(sql[a:b])]


def enclosed(condition: str) -> str:
    """In brackets, as Lance would ignore whatever follows a whole expression, such as a second
    term that lacks its AND."""
    depth = 0
    for mark in _MARKS.findall(condition):
        depth += (mark == "(") - (mark == ")")
        if depth < 0:
            raise InvalidInputError(f"the filter closes a bracket that is not open: {condition}")
    return f"({condition}\n)" if "--" in condition else f"({condition})"


def join(operator: str, conditions: Sequence[str]) -> str:
    return f" {operator} ".join(f"({condition})" for condition in conditions)


def literal(value: object) -> str:
    """An integer, text or bytes."""
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
