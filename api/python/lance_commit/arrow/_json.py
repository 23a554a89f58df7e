"""JSON text, and Lance's binary form of it (JSONB)."""

import json
import math
import re
from collections.abc import Iterator
from typing import NoReturn

import pyarrow as pa
from lance.file import LanceFileSession

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# The top three bits of a JSONB header give the kind, and the rest counts items. For each item,
# that many bytes of entries follow.
_ENTRY_BYTES = {0b100: 4, 0b010: 8}  # an array, an object
_SCALAR = 0b001 << 29


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _check_integer(digits: str) -> None:
    if len(digits) > 18 and not -(2**63) <= int(digits) < 2**64:
        raise ValueError(f"Lance would round {digits}, which needs more than 64 bits")


def _check_float(digits: str) -> None:
    if math.isinf(float(digits)):
        raise ValueError(f"Lance would store {digits} as null")


_parse = json.JSONDecoder(
    parse_constant=_refuse, parse_int=_check_integer, parse_float=_check_float
).decode


def text_faults(texts: pa.Array) -> Iterator[tuple[int, str]]:
    """The position and the fault of each text that Lance would store as some other value. Its own
    parser is lenient."""
    for at, text in enumerate(texts.to_pylist()):
        try:
            parsed = _parse("null" if text is None else text)
            if text and _SURROGATE.search(text):
                json.dumps(parsed, ensure_ascii=False).encode()  # fails at half a pair
        except (ValueError, RecursionError) as error:
            yield at, f"invalid JSON: {error}, in {text[:60]!r}"


def _has_header(value: bytes) -> bool:
    header = int.from_bytes(value[:4])
    if header == _SCALAR:
        return len(value) >= 8
    entry = _ENTRY_BYTES.get(header >> 29)
    return entry is not None and len(value) >= 4 + entry * (header & (1 << 29) - 1)


def binary_faults(values: pa.Array) -> Iterator[tuple[int, str]]:
    """The same for values labelled as JSONB. No JSON text begins with a header that fits it."""
    for at, value in enumerate(values.to_pylist()):
        if value is not None and not _has_header(value):
            yield (
                at,
                f"{value[:60]!r} is labelled lance.json but is not JSONB; give text as pa.json_()",
            )


def to_binary(texts: pa.Array) -> pa.Array:
    # Lance's encoder is reachable only through its file writer.
    session, batch = LanceFileSession("memory://"), pa.record_batch({"json": texts})
    with session.open_writer("json", schema=batch.schema) as writer:
        writer.write_batch(batch)
    return session.open_reader("json").read_all().to_table()["json"].combine_chunks()
