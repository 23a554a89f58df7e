"""Runs one of Lance's scans over the views of a version. Batches keep their files' layouts."""

import itertools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from lance.fragment import LanceFragment

from ..errors import InvalidInputError, UnsupportedError, blaming_input
from ..filters import _sqltext
from ..protocol._rows import Integers, RowSet, integers
from ._version import Version
from ._view import View


@dataclass(frozen=True)
class Selection:
    """The rows that are in `rows`, which names no deleted one, and meet `sql`. None restricts
    nothing."""

    sql: str | None = None
    rows: RowSet | None = None


def _uses_row_offset(sql: str | None, options: Mapping[str, Any]) -> bool:
    columns = options.get("columns")
    expressions = [sql or "", *(columns.values() if isinstance(columns, Mapping) else ())]
    return any(_sqltext.uses_column(expression, "_rowoffset") for expression in expressions)


def _check_row_offset(version: Version, sql: str | None, options: Mapping[str, Any]) -> None:
    """Lance would count the rows of one view alone."""
    if len(version.views) > 1 and _uses_row_offset(sql, options):
        raise UnsupportedError(
            "_rowoffset cannot be used while the table's files differ in layout; use _rowaddr"
        )


def _scanner(
    version: Version,
    view: View,
    fragment_ids: list[int],
    selection: Selection,
    options: Mapping[str, Any],
    dataset: lance.LanceDataset,
) -> lance.LanceScanner:
    _check_row_offset(version, selection.sql, options)
    restrictions: dict[str, Any] = {"filter": selection.sql}
    if fragment_ids != view.fragment_ids:
        restrictions["fragments"] = [LanceFragment(dataset, i) for i in fragment_ids]
    rows = selection.rows
    if rows is not None and any(rows.fragments[i] is not None for i in fragment_ids):
        restrictions["row_addr_allowlist"] = version.allow_list(rows, fragment_ids)
    return plan(dataset, {**options, **restrictions})


def plan(dataset: lance.LanceDataset, options: Mapping[str, Any]) -> lance.LanceScanner:
    with blaming_input():
        return dataset.scanner(**options)


def _batches(scanner: lance.LanceScanner) -> pa.RecordBatchReader:
    with blaming_input():
        return scanner.to_reader()


def _side_by_side(scanners: list[lance.LanceScanner]) -> Iterator[pa.RecordBatch]:
    """One's batches after the other's. Lance reads ahead once it is asked for a batch."""
    first, *others = map(_batches, scanners)
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(next, reader, None) for reader in others]
        yield from first
        for start, reader in zip(starts, others, strict=True):
            if (batch := start.result()) is not None:
                yield batch
            yield from reader


def _read_run(
    version: Version,
    view: View,
    fragment_ids: list[int],
    selection: Selection,
    options: Mapping[str, Any],
) -> Iterator[pa.RecordBatch]:
    rows = selection.rows
    only_takes = (
        rows is not None
        and all(rows.fragments[i] for i in fragment_ids)
        and selection.sql is None
        and options.get("limit") is None
        and not options.get("order_by")
        and not _uses_row_offset(None, options)  # which Lance counts by the deletion files
        and not version.info["stable_row_ids"]  # a row that moved has left its id on a deleted one
    )
    parts = view.for_live_rows(fragment_ids) if only_takes else [(view.dataset, fragment_ids)]
    return _side_by_side(
        [_scanner(version, view, ids, selection, options, dataset) for dataset, ids in parts]
    )


def _is_dictionary_overflow(error: Exception) -> bool:
    return "Dictionary key bigger than the key type" in str(error)


def _read_run_or_fragments(
    version: Version,
    view: View,
    fragment_ids: list[int],
    selection: Selection,
    options: Mapping[str, Any],
) -> Iterator[pa.RecordBatch]:
    """Lance fills a batch from several fragments, and fails if their dictionaries together outgrow
    the keys. The read then goes on from there, one fragment at a time."""
    done = 0
    try:
        for batch in _read_run(version, view, fragment_ids, selection, options):
            done += batch.num_rows
            yield batch
    except (OSError, ValueError) as error:
        if not _is_dictionary_overflow(error):
            raise
        done += options.get("offset") or 0
        options = {**options, "offset": None, "limit": None}
        reads = (_read_run(version, view, [i], selection, options) for i in fragment_ids)
        yield from window(itertools.chain.from_iterable(reads), done, None)


def can_apply(version: Version, sql: str) -> bool:
    options = {"columns": [], "with_row_address": True, "fragments": [], "filter": sql}
    try:
        plan(version.views[0].dataset, {**options, "use_scalar_index": False}).explain_plan()
    except ValueError:
        return False
    return True


def _runs(version: Version, rows: RowSet | None) -> list[tuple[View, list[int]]]:
    """The selected fragments in table order, cut wherever the view changes."""
    views = version.view_by_fragment
    fragment_ids = list(views if rows is None else rows.fragments)
    if rows is not None and version.fragment_ids is not None:
        fragment_ids = [i for i in views if i in rows.fragments]
    runs = [(view, list(run)) for view, run in itertools.groupby(fragment_ids, views.__getitem__)]
    return runs or [(version.views[0], [])]  # an empty scan still checks the filter


def window(
    batches: Iterator[pa.RecordBatch], offset: int, limit: int | None
) -> Iterator[pa.RecordBatch]:
    for batch in batches if limit != 0 else ():
        part = batch.slice(min(offset, batch.num_rows), limit)
        offset = max(0, offset - batch.num_rows)
        if part.num_rows:
            yield part
        if limit is not None and (limit := limit - part.num_rows) == 0:
            return


def scan(
    version: Version,
    selection: Selection,
    options: Mapping[str, Any],
    offset: int = 0,
    limit: int | None = None,
) -> Iterator[pa.RecordBatch]:
    """In table order."""
    if selection.rows is not None and version.info["data_storage_version"] == "0.1":
        return window(_scan_legacy(version, selection.sql, selection.rows, options), offset, limit)
    runs = _runs(version, selection.rows)
    if len(runs) == 1 and selection.rows is None:
        options, offset = {**options, "offset": offset or None}, 0
    options = {**options, "limit": None if limit is None else offset + limit}
    reads = (_read_run_or_fragments(version, view, ids, selection, options) for view, ids in runs)
    return window(itertools.chain.from_iterable(reads), offset, limit)


def _scan_legacy(
    version: Version, sql: str | None, rows: RowSet, options: Mapping[str, Any]
) -> Iterator[pa.RecordBatch]:
    """Lance has no allow list for its first file format."""
    options = {**options, "filter": sql, "with_row_address": True}
    fragments = [version.fragment(i) for i in rows.fragments]
    for batch in _batches(plan(version.views[0].dataset, {**options, "fragments": fragments})):
        yield batch.filter(rows.contains(integers(batch["_rowaddr"])))


def search(
    version: Version, selection: Selection, options: Mapping[str, Any]
) -> Iterator[pa.RecordBatch]:
    """The best rows of each view, for the caller to rank."""

    def best(view: View, ids: list[int]) -> list[pa.RecordBatch]:
        try:
            return list(_batches(_scanner(version, view, ids, selection, options, view.dataset)))
        except (OSError, ValueError) as error:
            if len(ids) == 1 or not _is_dictionary_overflow(error):
                raise
        return [batch for i in ids for batch in best(view, [i])]

    chosen = {i for _, ids in _runs(version, selection.rows) for i in ids}
    for view in version.views:
        try:
            if ids := [i for i in view.fragment_ids if i in chosen]:
                yield from best(view, ids)
        except InvalidInputError as error:
            if version.semantic and "got Dictionary" in str(error):
                raise UnsupportedError(
                    "Lance cannot search text in files that hold it as a dictionary; "
                    "optimize_indices() rewrites them"
                ) from error
            raise


def addresses(version: Version, selection: Selection) -> Integers:
    """Ascending."""
    rows = selection.rows
    if selection.sql is None and rows is not None and all(rows.fragments.values()):
        return rows.addresses()
    batches = scan(version, selection, {"columns": [], "with_row_address": True})
    return np.sort(np.concatenate([integers([]), *(integers(b["_rowaddr"]) for b in batches)]))


def count(version: Version, selection: Selection) -> int:
    whole = selection.rows is None and version.fragment_ids is None
    if whole and selection.sql is None and version.info["rows"] is not None:
        return int(version.info["rows"])
    if whole and not any(view.has_narrow_dictionary for view in version.views):
        _check_row_offset(version, selection.sql, {})
        options = {"columns": [], "with_row_id": True, "filter": selection.sql}
        with blaming_input():
            return sum(plan(view.dataset, options).count_rows() for view in version.views)
    batches = scan(version, selection, {"columns": [], "with_row_address": True})
    return sum(batch.num_rows for batch in batches)
