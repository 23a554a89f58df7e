"""Pairs the rows of an input with a table's, by key or by address."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _types
from ..errors import ConflictError, InvalidInputError
from ..filters import _sqltext
from ..protocol._rows import Integers, RowSet, integers
from ..reading import _scan
from ..reading._scan import Selection
from ..reading._version import Version

_IN_LIST_MAX = 1000


@dataclass(frozen=True)
class Keys:
    """The table's columns `stored` are compared with the input's columns `given`."""

    stored: list[str]
    given: list[str]

    @property
    def by_address(self) -> bool:
        return self.stored == ["_rowaddr"]


@dataclass(frozen=True)
class Matches:
    """The table's rows at the ascending `addresses` match those of `source` at `positions`."""

    keys: Keys
    addresses: Integers
    source: pa.Table
    positions: Integers
    shuffled: bool = False  # `source` is not the caller's input as it was given

    def only(self, chosen: Integers) -> Self:
        return replace(self, addresses=self.addresses[chosen], positions=self.positions[chosen])

    def key(self, at: int) -> list[object]:
        return [self.source[name][self.positions[at]].as_py() for name in self.keys.given]

    def require_unique(self) -> None:
        for at in np.flatnonzero(np.diff(self.addresses) == 0)[:1]:
            first, second = sorted(self.positions[at : at + 2])
            rows = "two rows" if self.shuffled else f"rows {first} and {second}"
            raise InvalidInputError(
                f"{rows} of the input have the same key {self.key(at)}, which matches a row of "
                "the table; remove one"
            )

    def unmatched(self) -> Integers:
        """The other positions in `source`."""
        left = np.ones(len(self.source), dtype=np.bool_)
        left[self.positions] = False
        return integers(np.flatnonzero(left))


def _key_schema(version: Version, keys: Keys) -> pa.Schema:
    """The types of the table's key columns, in a layout that Arrow can join."""
    for name in keys.stored:
        if name not in version.schema.names:
            raise InvalidInputError(
                f'the table has no column "{name}" to match on', {"field": name}
            )
        field = version.schema.field(name)
        if isinstance(field.type, pa.JsonType) or _types.is_jsonb(field):
            raise InvalidInputError(
                f'cannot match rows on "{name}": equal JSON can be spelled in many ways',
                {"field": name},
            )
    kinds = [version.schema.field(name).type for name in keys.stored]
    plain = [(str(i), getattr(kind, "storage_type", kind)) for i, kind in enumerate(kinds)]
    return _types.map_types(pa.schema(plain), _types.roomy_layout)


def _comparable(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Arrow joins floats by their bits. Adding zero turns -0.0 into 0.0."""
    columns = _convert.collect(batches, schema).columns
    floats = (pa.float32(), pa.float64())
    alike = [pc.add(c, pa.scalar(0, c.type)) if c.type in floats else c for c in columns]
    return pa.table(alike, schema=schema)


def given_keys(version: Version, keys: Keys, source: pa.Table) -> pa.Table:
    return _comparable(source.select(keys.given).to_batches(), _key_schema(version, keys))


def stored_keys(version: Version, keys: Keys, sql: str | None = None) -> pa.Table:
    """Like `given_keys`, from every view, and with a last column `address`."""
    schema = _key_schema(version, keys).append(pa.field("address", pa.uint64()))
    columns = {f"_{i}": _sqltext.quote([name]) for i, name in enumerate(keys.stored)}
    options = {"columns": columns, "with_row_address": True}
    return _comparable(_scan.scan(version, Selection(sql), options), schema)


def pair(keys: Keys, stored: pa.Table, given: pa.Table, source: pa.Table) -> Matches:
    """Null equals nothing."""
    numbered = given.append_column("position", pa.array(np.arange(len(given))))
    try:
        pairs = stored.join(numbered, given.column_names, join_type="inner")
    except pa.ArrowException as error:
        on = ", ".join(keys.stored)
        raise InvalidInputError(f"cannot match rows on {on}: {error}") from error
    pairs = pairs.select(["address", "position"]).sort_by("address")
    return Matches(keys, integers(pairs["address"]), source, integers(pairs["position"]))


def _narrowing(name: str, values: pa.ChunkedArray) -> str | None:
    """A filter that lets an index find a few keys."""
    spelled = pa.types.is_integer(values.type) or pa.types.is_large_string(values.type)
    if not spelled or not 0 < len(values) - values.null_count <= _IN_LIST_MAX:
        return None
    listed = ", ".join(map(_sqltext.literal, values.drop_null().to_pylist()))
    return f"{_sqltext.quote([name])} IN ({listed})"


def given_addresses(keys: Keys, source: pa.Table) -> Integers:
    given = source[keys.given[0]]
    if given.null_count or not pa.types.is_integer(given.type):
        raise InvalidInputError("_rowaddr must hold integers, and no nulls")
    return integers(given)


def _live(version: Version, addresses: Integers) -> Integers:
    if version.info["data_storage_version"] != "0.1":
        return version.live(addresses).addresses()
    named = RowSet.of(addresses).fragments.keys() & version.view_by_fragment.keys()
    return _scan.addresses(version, Selection(None, RowSet(dict.fromkeys(named))))


def _locate(version: Version, keys: Keys, source: pa.Table) -> Matches:
    given = given_addresses(keys, source)
    positions = np.argsort(given, kind="stable")
    addresses = given[positions]
    for gone in np.setdiff1d(addresses, _live(version, addresses))[:1]:
        raise ConflictError(
            f"version {version.number} has no row at _rowaddr {gone}: "
            "it was deleted or has moved. Read the addresses again, or match on a key"
        )
    return Matches(keys, addresses, source, positions)


def match(version: Version, keys: Keys, source: pa.Table) -> Matches:
    """A key may match any number of rows, but an address must be that of a live row."""
    if keys.by_address:
        return _locate(version, keys, source)
    given = given_keys(version, keys, source)
    stored = stored_keys(version, keys, _narrowing(keys.stored[0], given[0]))
    return pair(keys, stored, given, source)
