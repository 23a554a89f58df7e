"""Sets of rows, as physical offsets by fragment."""

import array
import base64
import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from pyroaring import BitMap

from ._http import Json
from ._lazy import lazy

Integers = npt.NDArray[np.int64]


def integers(values: Any) -> Integers:
    """An Arrow column or a sequence of row addresses or positions."""
    return np.asarray(values).astype(np.int64, copy=False)


def by_fragment(addresses: Integers) -> Iterator[tuple[int, slice]]:
    """Each run of addresses in one fragment."""
    fragments = addresses >> 32
    starts = np.flatnonzero(np.diff(fragments, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(addresses)], strict=False):
        yield int(fragments[start]), slice(start, end)


def offsets_of(addresses: Integers) -> Integers:
    return addresses & 0xFFFFFFFF


def _bitmap(addresses: Integers) -> BitMap:
    return BitMap(array.array("I", addresses.astype(np.uint32).tobytes()))


class RowSet:
    """`fragments` maps a fragment's id to offsets, or to None for all its live rows."""

    def __init__(self, fragments: Mapping[int, BitMap | None]) -> None:
        self.fragments = dict(sorted(fragments.items()))

    @classmethod
    def of(cls, addresses: Integers) -> Self:
        ordered = np.sort(addresses)
        return cls({fragment: _bitmap(ordered[run]) for fragment, run in by_fragment(ordered)})

    @classmethod
    def from_json(cls, rows: Json) -> Self:
        def offsets(value: Any) -> BitMap | None:
            if isinstance(value, dict):
                return BitMap.deserialize(base64.b64decode(value["roaring"]))
            return None if value == "all" else BitMap(value)

        return cls({int(fragment): offsets(value) for fragment, value in rows.items()})

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Only a fragment with offsets may be in several parts."""
        found: dict[int, BitMap | None] = {}
        for part in parts:
            for fragment, offsets in part.fragments.items():
                earlier = found.get(fragment)
                found[fragment] = earlier | offsets if earlier and offsets else offsets
        return cls(found)

    def to_json_parts(self, bytes_max: int) -> Iterator[Json]:
        """Row maps of at most that size. Every fragment must have offsets."""
        whole = self.to_json()
        if len(json.dumps(whole)) <= bytes_max:
            yield whole
            return
        for half in np.array_split(self.addresses(), 2):
            yield from RowSet.of(half).to_json_parts(bytes_max)

    def to_json(self) -> Json:
        return {
            str(fragment): "all"
            if offsets is None
            else {"roaring": base64.b64encode(offsets.serialize()).decode()}
            for fragment, offsets in self.fragments.items()
        }

    @lazy
    def for_lance(self) -> bytes:
        """In the form of the scanner's allow list."""
        parts = [struct.pack("<I", len(self.fragments))]
        for fragment, offsets in self.fragments.items():
            encoded = b"" if offsets is None else offsets.serialize()
            parts += [struct.pack("<II", fragment, len(encoded)), encoded]
        return b"".join(parts)

    def addresses(self) -> Integers:
        """Ascending, of the fragments that have offsets."""
        parts = [integers(o.to_array()) | i << 32 for i, o in self.fragments.items() if o]
        return np.concatenate([integers([]), *parts])

    def contains(self, addresses: Integers) -> npt.NDArray[np.bool_]:
        found = np.zeros(len(addresses), dtype=np.bool_)
        for fragment, run in by_fragment(addresses):
            offsets = self.fragments.get(fragment, BitMap())
            if offsets is None:
                found[run] = True
            elif common := offsets & _bitmap(addresses[run]):
                found[run] = np.isin(offsets_of(addresses[run]), integers(common.to_array()))
        return found
