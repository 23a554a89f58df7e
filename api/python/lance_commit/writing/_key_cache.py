"""The keys of a table's small fragments, kept from one write to the next.

Each upsert adds a fragment that no index covers, and opening it costs more than reading it. So a
handle reads the keys of a small fragment once. Deleted rows are kept too, because then only a new
data file can outdate an entry; the daemon says which of the rows that match are live."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..filters import _sqltext
from ..protocol._rows import integers
from ..reading._version import Changes, Version

_FRAGMENT_ROWS_MAX = 32_768
_ROWS_MAX = 262_144
_BYTES_MAX = 32 << 20
_CHUNKS_MAX = 16
_KEYS_MAX = 4  # different sets of columns, for one handle

# Converts batches of a key's columns and `_rowaddr` to the form in which they are compared.
Collect = Callable[[Iterator[pa.RecordBatch]], pa.Table]


@dataclass(frozen=True)
class CachedKeys:
    """Never changes, so threads share it."""

    version: Version  # only its description, which holds no view
    rows: pa.Table  # the key's columns and `address`
    others: frozenset[int]  # the version's fragments that `rows` leaves out

    def candidates(self, given: pa.Table) -> pa.Table:
        """At least those of `rows` that have one of the `given` keys."""
        rows = self.rows
        for i, values in enumerate(given.columns):
            rows = rows.filter(pc.is_in(rows.column(i), value_set=values.combine_chunks()))
        return rows


def _read(changes: Changes, chosen: set[int], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    projection = {f"_{i}": _sqltext.quote([name]) for i, name in enumerate(columns)}
    for view in changes.part.views:
        if ids := [i for i in view.fragment_ids if i in chosen]:
            yield from view.scan_with_deleted_rows(ids, projection)


def _advanced(
    known: CachedKeys | None,
    version: Version,
    changes: Changes,
    columns: Sequence[str],
    collect: Collect,
) -> CachedKeys:
    rows = known.rows if known else collect(iter(()))
    others = known.others if known else frozenset()
    if changes.outdated:
        others -= frozenset(changes.outdated)
        rows = rows.filter(~np.isin(integers(rows["address"]) >> 32, changes.outdated))

    sizes = {i: size for view in changes.part.views for i, size in view.physical_rows.items()}
    room, chosen = _ROWS_MAX - len(rows) if rows.nbytes < _BYTES_MAX else 0, set()
    for fragment_id, size in sorted(sizes.items(), key=lambda item: item[1]):
        if 0 < size <= min(room, _FRAGMENT_ROWS_MAX):
            room -= size
            chosen.add(fragment_id)
    if chosen:
        rows = pa.concat_tables([rows, collect(_read(changes, chosen, columns))])
    if rows["address"].num_chunks > _CHUNKS_MAX:
        rows = rows.combine_chunks()
    return CachedKeys(Version(version.endpoint, version.info), rows, others | sizes.keys() - chosen)


def at(version: Version, columns: Sequence[str], collect: Collect) -> CachedKeys | None:
    """None for a table whose deleted rows Lance does not let us read cheaply."""
    if version.info["data_storage_version"] == "0.1" or version.has_dictionary:
        return None
    nodes = {node["name"]: node for node in version.table_schema["fields"]}
    name = tuple((nodes[column]["id"], nodes[column]["type"]) for column in columns)
    caches = version.endpoint.key_caches
    known: CachedKeys | None = caches.get(name)
    if known and known.version.is_same(version):
        return known
    changes = version.changes_since(known.version) if known else None
    if changes is None:
        known, changes = None, version.as_changes()
    found = _advanced(known, version, changes, columns, collect)
    if name not in caches and len(caches) >= _KEYS_MAX:
        caches.clear()
    caches[name] = found
    return found
