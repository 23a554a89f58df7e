"""Pairs the rows of an input with a table's, by key or by address."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _types
from ..arrow._scalars import SQL_UNITS
from ..errors import ConflictError, DuplicateKeyError, InvalidInputError
from ..filters import _sqltext
from ..protocol._rows import Integers, RowSet, integers
from ..reading import _scan
from ..reading._scan import Selection
from ..reading._version import Version
from . import _key_cache

_LOOKUP_MAX = 10_000
_IN_LIST_MAX = 1000
# A longer list pays only with an index, and while the table has this many rows for each key.
_ROWS_PER_INDEXED_KEY_MIN = 100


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

    def key(self, at: int) -> dict[str, object]:
        return {name: self.source[name][self.positions[at]].as_py() for name in self.keys.given}

    def require_unique(self) -> None:
        for at in np.flatnonzero(np.diff(self.addresses) == 0)[:1]:
            first, second = sorted(self.positions[at : at + 2])
            rows = "two rows" if self.shuffled else f"rows {first} and {second}"
            values = list(self.key(at).values())
            raise DuplicateKeyError(
                f"{rows} of the input have the same key {values}, which matches a row of the "
                "table; remove one",
                {"reason": "duplicate_key", "key": self.key(at)},
            )

    def unmatched(self) -> Integers:
        """The other positions in `source`."""
        left = np.ones(len(self.source), dtype=np.bool_)
        left[self.positions] = False
        return integers(np.flatnonzero(left))


def _key_schema(table: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    """The types of the table's key columns, in a layout that Arrow can join."""
    for name in columns:
        if name not in table.names:
            raise InvalidInputError(
                f'the table has no column "{name}" to match on', {"field": name}
            )
        field = table.field(name)
        if isinstance(field.type, pa.JsonType) or _types.is_jsonb(field):
            raise InvalidInputError(
                f'cannot match rows on "{name}": equal JSON can be spelled in many ways',
                {"field": name},
            )
    kinds = [table.field(name).type for name in columns]
    plain = [(str(i), getattr(kind, "storage_type", kind)) for i, kind in enumerate(kinds)]
    return _types.map_types(pa.schema(plain), _types.roomy_layout)


def _with_one_spelling(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow joins floats by their bits. Adding zero turns -0.0 into 0.0."""
    wide = floats.cast(pa.float32()) if pa.types.is_float16(floats.type) else floats
    zero, nan = pa.scalar(0, wide.type), pa.scalar(float("nan"), wide.type)
    return pc.if_else(pc.is_nan(wide), nan, pc.add(wide, zero)).cast(floats.type)


def _comparable(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    columns = _convert.collect(batches, schema).columns
    alike = [_with_one_spelling(c) if pa.types.is_floating(c.type) else c for c in columns]
    return pa.table(alike, schema=schema)


def comparable(
    table: pa.Schema, columns: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> pa.Table:
    """Those columns of the batches, as keys of such a table. They are named by position."""
    return _comparable((batch.select(columns) for batch in batches), _key_schema(table, columns))


def given_keys(version: Version, keys: Keys, source: pa.Table) -> pa.Table:
    schema = _key_schema(version.schema, keys.stored)
    return _comparable(source.select(keys.given).to_batches(), schema)


def _with_address(schema: pa.Schema) -> pa.Schema:
    return schema.append(pa.field("address", pa.uint64()))


def stored_keys(
    version: Version, keys: Keys, sql: str | None = None, use_index: bool = True
) -> pa.Table:
    """Like `given_keys`, from every view, and with a last column `address`."""
    schema = _with_address(_key_schema(version.schema, keys.stored))
    columns = {f"_{i}": _sqltext.quote([name]) for i, name in enumerate(keys.stored)}
    options = {"columns": columns, "with_row_address": True, "use_scalar_index": use_index}
    return _comparable(_scan.scan(version, Selection(sql), options), schema)


def _join(stored: pa.Table, given: pa.Table) -> tuple[Integers, Integers]:
    """The address and the position of each pair, in no order."""
    first = given.column(0)
    if given.num_columns == 1 and not _types.is_nested(first.type) and len(given) <= _LOOKUP_MAX:
        # A join takes a millisecond to start, and is needed only if a key repeats.
        values = first.combine_chunks()
        if len(values.unique()) == len(values):
            positions = pc.index_in(stored.column(0), value_set=values, skip_nulls=True)
            return (
                integers(stored["address"].filter(positions.is_valid())),
                integers(positions.drop_null()),
            )
    numbered = given.append_column("position", pa.array(np.arange(len(given))))
    pairs = stored.join(numbered, given.column_names, join_type="inner")
    return integers(pairs["address"]), integers(pairs["position"])


def pair(keys: Keys, stored: pa.Table, given: pa.Table, source: pa.Table) -> Matches:
    """Null equals nothing."""
    try:
        addresses, positions = _join(stored, given)
    except pa.ArrowException as error:
        on = ", ".join(keys.stored)
        raise InvalidInputError(f"cannot match rows on {on}: {error}") from error
    order = np.argsort(addresses, kind="stable")
    return Matches(keys, addresses[order], source, positions[order])


def _literals(values: pa.Array) -> list[str] | None:
    """None for a type whose values SQL may not spell exactly."""
    kind = values.type
    if pa.types.is_integer(kind) or _types.is_text(kind) or _types.is_bytes(kind):
        return list(map(_sqltext.literal, values.to_pylist()))
    if pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision:
        name = f"DECIMAL({kind.precision}, {kind.scale})"
        return [f"CAST('{value:f}' AS {name})" for value in values.to_pylist()]
    if pa.types.is_date32(kind):
        name, counts = "Date32", values.cast(pa.int32())
    elif pa.types.is_timestamp(kind) and re.fullmatch(r"[\w/+:-]*", kind.tz or ""):
        zone = f'Some("{kind.tz}")' if kind.tz else "None"
        name, counts = f"Timestamp({SQL_UNITS[kind.unit]}, {zone})", values.cast(pa.int64())
    else:
        return None
    return [f"arrow_cast({count}, '{name}')" for count in counts.to_pylist()]


def _narrowing(
    version: Version, columns: Sequence[str], given: pa.Table, use_index: bool
) -> str | None:
    """A filter on one of the columns, which lets an index find the keys if there is one."""
    indexed = {i for index in version.info["indices"] for i in index["fields"] if use_index}
    ids = {node["name"]: node["id"] for node in version.table_schema["fields"]}
    with_index = max(_IN_LIST_MAX, (version.info["rows"] or 0) // _ROWS_PER_INDEXED_KEY_MIN)
    choices = []
    for name, column in zip(columns, given.columns, strict=True):
        has_index = ids[name] in indexed
        if len(column) > (with_index if has_index else _IN_LIST_MAX):
            continue
        if _literals(column.slice(0, 0)) is not None and len(values := column.drop_null().unique()):
            choices.append((has_index, len(values), name, values))
    if not choices:
        return None
    _, _, name, values = max(choices, key=lambda choice: choice[:2])
    return f"{_sqltext.quote([name])} IN ({', '.join(_literals(values) or ())})"


def scan_for(
    version: Version, columns: list[str], given: pa.Table, use_index: bool = True
) -> pa.Table:
    """As `stored_keys`, but it may leave out rows that have none of the `given` keys."""
    sql = _narrowing(version, columns, given, use_index)
    return stored_keys(version, Keys(columns, columns), sql, use_index)


def _candidates(version: Version, columns: list[str], given: pa.Table) -> pa.Table:
    """As `scan_for`, with the help of the handle's cache."""
    schema = _with_address(given.schema)
    cached = None
    if version.fragment_ids is None and not any(map(_types.is_nested, given.schema.types)):
        cached = _key_cache.at(version, columns, lambda batches: _comparable(batches, schema))
    if cached is None:
        return scan_for(version, columns, given)
    found = cached.candidates(given)
    if len(found):
        addresses = integers(found["address"])
        live = version.live_among(RowSet.of(addresses))
        whole = [i for i, offsets in live.fragments.items() if offsets is None]
        found = found.filter(np.isin(addresses, live.addresses()) | np.isin(addresses >> 32, whole))
    if not cached.others:
        return found
    return pa.concat_tables([found, scan_for(version.part(sorted(cached.others)), columns, given)])


def find(version: Version, keys: Keys, given: pa.Table, source: pa.Table) -> Matches:
    """The rows that have one of the keys `given`, which are those of `source`."""
    return pair(keys, _candidates(version, keys.stored, given), given, source)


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
    return find(version, keys, given_keys(version, keys, source), source)
