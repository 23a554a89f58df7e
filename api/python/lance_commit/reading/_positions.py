"""Rows by their positions in the table, by their ids, or by their addresses, in any order."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from ..arrow import _convert
from ..errors import InvalidInputError
from ..protocol._rows import Integers, RowSet, integers, offsets_of
from . import _scan, _stored
from ._scan import Selection
from ._scanner import Columns, Scanner, ScanOptions
from ._version import Version


def given(values: Any) -> Integers:
    """A caller's positions, ids or addresses."""
    found = np.asarray(values)
    if found.ndim != 1 or (len(found) and found.dtype.kind not in "iu"):
        raise InvalidInputError(f"expected a list of integers, not {values!r:.80}")
    return integers(found)


def _counts(version: Version) -> tuple[Integers, Integers, Integers]:
    """Each fragment's id, number of live rows, and number of rows."""
    fragments = [version.fragment(i) for i in version.view_by_fragment]
    physical = integers([fragment.physical_rows for fragment in fragments])
    deleted = integers([fragment.num_deletions for fragment in fragments])
    return integers(list(version.view_by_fragment)), physical - deleted, physical


def addresses_at(version: Version, positions: Integers) -> Integers:
    fragment_ids, live, physical = version.remembered("counts", lambda: _counts(version))
    for position in positions[(positions < 0) | (positions >= live.sum())][:1]:
        raise InvalidInputError(f"there is no row at position {position}, but {live.sum()} rows")
    ends = np.cumsum(live)
    places = np.searchsorted(ends, positions, side="right")
    offsets = positions - (ends - live)[places]
    for place in np.unique(places[(live < physical)[places]]):
        fragment_id, here = int(fragment_ids[place]), places == place
        wanted, order = np.unique(offsets[here], return_inverse=True)
        found = version.fragment(fragment_id).take(wanted.tolist(), ["_rowaddr"])
        offsets[here] = offsets_of(integers(found["_rowaddr"]))[order]
    return integers(fragment_ids[places] << 32 | offsets)


def addresses_of(version: Version, row_ids: Integers) -> Integers:
    if not version.info["stable_row_ids"] or not len(row_ids):
        return row_ids
    selection = Selection(f"_rowid IN ({', '.join(map(str, row_ids.tolist()))})")
    options = {"columns": [], "with_row_id": True, "with_row_address": True}
    known: dict[int, int] = {}
    for batch in _scan.scan(version, selection, options):
        known.update(zip(batch["_rowid"].to_pylist(), batch["_rowaddr"].to_pylist(), strict=True))
    for row_id in set(row_ids.tolist()) - known.keys():
        raise InvalidInputError(f"the table has no row with _rowid {row_id}")
    return integers([known[row_id] for row_id in row_ids.tolist()])


def rows_at(
    version: Version, addresses: Integers, columns: Columns | None, **options: Unpack[ScanOptions]
) -> pa.Table:
    """The addresses are those of live rows, and may repeat."""
    scanner = Scanner(version, columns, Selection(None, RowSet.of(addresses)), **options)
    table = scanner.to_table()
    if not table.num_columns:
        return pa.table({"": addresses}).select([])
    # The scan goes by the order of the fragments, which a part of a table may have changed.
    ranks = {i: at for at, i in enumerate(version.fragment_ids or ())}
    fragments = [ranks.get(i, i) for i in (addresses >> 32).tolist()]
    _, places = np.unique(integers(fragments) << 32 | offsets_of(addresses), return_inverse=True)
    if np.array_equal(places, np.arange(len(places))):
        return table
    return _convert.collect(_stored.take(table, places).to_batches(), table.schema)


def chosen(
    version: Version,
    addresses: Sequence[int] | None,
    ids: Sequence[int] | None,
    indices: Sequence[int] | None,
) -> Integers:
    """The addresses of rows that a caller names in one of three ways."""
    if sum(way is not None for way in (addresses, ids, indices)) != 1:
        raise InvalidInputError("give exactly one of addresses, ids and indices")
    if indices is not None:
        return addresses_at(version, given(indices))
    return given(addresses) if ids is None else addresses_of(version, given(ids))
