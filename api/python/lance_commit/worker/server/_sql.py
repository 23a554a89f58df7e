"""The SQL that a caller sends. Lance takes only an expression over the table's own columns, with no
subquery and no function that reads files. But it walks the expression by recursion, and a thousand
casts in a row overflow its stack and end the process, so the depth is bounded here."""

import re
from dataclasses import dataclass

from ...errors import InvalidInputError
from ...filters import _sqltext
from . import _arguments
from ._arguments import Arguments

_DEPTH_MAX = 256  # in tokens
_CONDITIONS_MAX = 5000  # Lance copes with many more of AND and OR than of other operators
_NUMBERS = re.compile(r"(?<=[(,])(?: ?-?\d+,)++")  # of a long IN list, which is slow to go through
_OPENING = {"(", "[", "{", "CASE"}
_CLOSING = {")", "]", "}", "END"}
_BETWEEN_TERMS = {",", "AND", "OR", "WHEN", "THEN", "ELSE"}


def checked(value: object, path: str) -> str:
    sql = _arguments.checked(value, str, path)
    if not sql.strip():
        raise InvalidInputError(f"{path}: expected SQL, but it is empty")
    return sql


def optional(arguments: Arguments, key: str) -> str | None:
    value = arguments.take(key)
    return None if value is None else checked(value, arguments.path(key))


@dataclass
class _Bracket:
    """A term is no deeper than its own tokens and its deepest bracket together."""

    deepest: int = 0  # of the terms so far
    tokens: int = 0  # of the term at hand
    inner: int = 0
    owns: str | None = None  # a separator that is part of the term, like the AND of a BETWEEN

    def add(self, word: str) -> None:
        if word in _BETWEEN_TERMS and word != self.owns:
            self.tokens, self.inner, self.owns = 0, 0, None
            return
        self.tokens += 1
        self.deepest = max(self.deepest, self.tokens + self.inner)
        self.owns = {"BETWEEN": "AND", "STRUCT": ",", "AND": None}.get(word, self.owns)


def _depth(words: list[str]) -> int:
    brackets = [_Bracket()]
    for word in words:
        if word in _OPENING:
            brackets.append(_Bracket())
            continue
        if word in _CLOSING and len(brackets) > 1:
            closed = brackets.pop()
            brackets[-1].inner = max(brackets[-1].inner, closed.deepest)
        brackets[-1].add(word)
    return max(bracket.deepest for bracket in brackets)


def require_shallow(*texts: str | None) -> None:
    """It takes a while for a long text, so call it in a thread."""
    for sql in texts:
        if sql is None or len(sql) <= _DEPTH_MAX:
            continue
        words = [token.text.upper() for token in _sqltext.tokens(_NUMBERS.sub("0,", sql))]
        if words.count("AND") + words.count("OR") > _CONDITIONS_MAX:
            raise InvalidInputError(
                f"the SQL has more than the limit of {_CONDITIONS_MAX:,} of AND and OR; use IN"
            )
        if _depth(words) > _DEPTH_MAX:
            raise InvalidInputError(
                f"the SQL has a term with more than the limit of {_DEPTH_MAX} words and signs"
            )
