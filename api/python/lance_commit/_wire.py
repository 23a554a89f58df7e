"""Reads the few protobuf messages that pylance hands out only as bytes."""

from collections import defaultdict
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


class Message:
    """Fields by number: varints as signed integers, everything else as bytes."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[Any]] = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            if tag & 7 == 0:
                number, at = _varint(data, at)
                self._fields[tag >> 3].append(number)
                continue
            size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            self._fields[tag >> 3].append(data[at : at + size])
            at += size

    def all(self, number: int) -> list[Any]:
        return self._fields[number]

    def number(self, number: int) -> int:
        return int((self.all(number) or [0])[-1])

    def data(self, number: int) -> bytes:
        return bytes((self.all(number) or [b""])[-1])

    def text(self, number: int) -> str:
        return self.data(number).decode()
