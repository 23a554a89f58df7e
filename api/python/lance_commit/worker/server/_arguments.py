"""Reads the keys of a request. An unknown one is refused, since a mistyped `predicate` that was
ignored would change every row."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from ...errors import InvalidInputError

T = TypeVar("T")

_NAMES = {
    bool: "true or false",
    int: "a whole number from 0",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
}


def checked(value: object, kind: type[T], path: str) -> T:
    if kind is float and type(value) is int and abs(value) < 2**63:
        value = float(value)
    is_out_of_range = type(value) is int and not 0 <= value < 2**64
    if type(value) is not kind or is_out_of_range:
        raise InvalidInputError(f"{path}: expected {_NAMES[kind]}, not {json.dumps(value)[:80]}")
    return value


class Arguments:
    """A JSON object, in which null is the same as a missing key."""

    def __init__(self, values: object, path: str = "") -> None:
        given: Mapping[str, Any] = checked(values, dict, path or "the body")
        self._left = {key: value for key, value in given.items() if value is not None}
        self._prefix = f"{path}." if path else ""

    def path(self, key: str) -> str:
        return self._prefix + key

    def take(self, key: str) -> Any:
        return self._left.pop(key, None)

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.take(key)
        return None if value is None else checked(value, kind, self.path(key))

    def need(self, key: str, kind: type[T]) -> T:
        if (value := self.get(key, kind)) is None:
            raise InvalidInputError(f"{self.path(key)}: expected {_NAMES[kind]}, but it is missing")
        return value

    def given(self, kinds: Mapping[str, type]) -> dict[str, Any]:
        """Those of the keys that are there."""
        return {key: self.get(key, kind) for key, kind in kinds.items() if key in self._left}

    def items(self, key: str, kind: type[T]) -> list[T]:
        found = enumerate(self.get(key, list) or [])
        return [checked(item, kind, f"{self.path(key)}[{at}]") for at, item in found]

    def objects(self, key: str) -> list["Arguments"]:
        found = enumerate(self.get(key, list) or [])
        return [Arguments(item, f"{self.path(key)}[{at}]") for at, item in found]

    def finish(self) -> None:
        for key in self._left:
            raise InvalidInputError(f"{self.path(key)}: the worker does not know this key")
