"""Reads and edits the few protobuf messages that pylance hands out or takes only as bytes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value - (value >> 63 << 64), at


def packed(data: bytes) -> list[int]:
    values, at = [], 0
    while at < len(data):
        value, at = _varint(data, at)
        values.append(value)
    return values


def fields(data: bytes) -> Iterator[tuple[int, Any, bytes]]:
    """Each field's number, value and encoding. A varint is a signed integer, all else bytes."""
    at = 0
    while (start := at) < len(data):
        tag, at = _varint(data, at)
        value: Any
        if tag & 7 == 0:
            value, at = _varint(data, at)
        else:
            size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            value, at = data[at : at + size], at + size
        yield tag >> 3, value, data[start:at]


def _to_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def encode(number: int, value: int | bytes) -> bytes:
    """One field. An integer is not negative."""
    if isinstance(value, int):
        return _to_varint(number << 3) + _to_varint(value)
    return _to_varint(number << 3 | 2) + _to_varint(len(value)) + value


class Message:
    """Fields by number."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[Any]] = defaultdict(list)
        for number, value, _ in fields(data):
            self._fields[number].append(value)

    def all(self, number: int) -> list[Any]:
        return self._fields[number]

    def number(self, number: int) -> int:
        return int((self.all(number) or [0])[-1])

    def data(self, number: int) -> bytes:
        return bytes((self.all(number) or [b""])[-1])

    def text(self, number: int) -> str:
        return self.data(number).decode()
