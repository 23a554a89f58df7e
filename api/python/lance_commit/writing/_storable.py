"""Finds the values that Lance's writer would change, or would put in a file that it cannot read."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _convert, _json, _types
from ..errors import ConversionError, InvalidInputError
from ..protocol._rows import Integers, integers

_Wanted = Callable[[pa.Field], bool]
_Found = tuple[pa.Field, str, pa.Array, Callable[[int], int]]


def _wants(field: pa.Field, wanted: _Wanted) -> bool:
    inner = [] if _types.is_blob(field) else _types.storage_children(field.type)
    return wanted(field) or any(_wants(child, wanted) for child in inner)


def _walk(
    field: pa.Field, path: str, array: pa.Array, row_of: Callable[[int], int], wanted: _Wanted
) -> Iterator[_Found]:
    array = getattr(array, "storage", array)
    if wanted(field):
        yield field, path, array, row_of
    children = [] if _types.is_blob(field) else _types.storage_children(field.type)
    if not any(_wants(child, wanted) for child in children):
        return
    if pa.types.is_struct(array.type):
        present = array.take(pc.indices_nonzero(array.is_valid())) if array.null_count else array
        parts = present.flatten()
    else:
        parts = [_convert.items_of(_convert.as_list(array))]

    def parent_row(at: int) -> int:
        if pa.types.is_struct(array.type):
            counts: Integers = integers(array.is_valid())
        else:
            counts = integers(pc.list_value_length(_convert.as_list(array)).fill_null(0))
        return row_of(int(np.searchsorted(np.cumsum(counts), at, side="right")))

    for child, values in zip(children, parts, strict=True):
        yield from _walk(child, f"{path}.{child.name}", values, parent_row, wanted)


def fields(batch: pa.RecordBatch, wanted: _Wanted) -> Iterator[_Found]:
    """For each wanted field at any depth: its path, its values but for those under a null parent,
    and a function from a position in them to the row."""
    for field, column in zip(batch.schema, batch.columns, strict=True):
        yield from _walk(field, field.name, column, int, wanted)


def _is_checked(field: pa.Field) -> bool:
    return not field.nullable or isinstance(field.type, pa.JsonType) or _types.is_jsonb(field)


def check_input(batch: pa.RecordBatch, first_row: int) -> None:
    """Refuses a null in a required field, and JSON that is not valid."""
    for field, path, values, row_of in fields(batch, _is_checked):
        faults: Iterator[tuple[int, str]] = iter(())
        if not field.nullable and values.null_count:
            faults = iter([(values.is_null().index(True).as_py(), "it cannot be null")])
        elif isinstance(field.type, pa.JsonType):
            faults = _json.text_faults(values)
        elif _types.is_jsonb(field):
            faults = _json.binary_faults(values)
        for at, fault in faults:
            row = first_row + row_of(at)
            raise InvalidInputError(
                f'field "{path}", row {row}: {fault}', {"field": path, "row": row}
            )


def _lost_value(kind: pa.DataType, values: pa.Array, version: str) -> str | None:
    if version == "2.0":
        return "a null struct" if pa.types.is_struct(kind) and values.null_count else None
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        is_empty = pc.equal(pc.binary_length(values), 0)
        return "an empty value, which would become null" if is_empty.true_count else None
    return "a null" if values.null_count and not pa.types.is_null(kind) else None


def check_format(batch: pa.RecordBatch, version: str) -> None:
    """Refuses what an old file format cannot hold."""
    if version not in ("0.1", "2.0"):
        return
    for _, path, values, _ in fields(batch, lambda field: not _types.is_blob(field)):
        if lost := _lost_value(values.type, values, version):
            raise ConversionError(
                f'field "{path}": data storage version {version} cannot hold {lost}; '
                "use a table of version 2.1 or later",
                {"field": path},
            )


class Dictionaries:
    """The different values in each of a file's dictionaries with narrow keys. Lance writes more of
    them than the keys can count, and then cannot read the file."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[object]] = defaultdict(set)

    def overflow(self, batch: pa.RecordBatch) -> str | None:
        """Adds the batch's values, and gives the path of a field that now has too many."""
        for _, path, values, _ in fields(batch, lambda f: _types.is_narrow_dictionary(f.type)):
            used = values.dictionary.take(pc.unique(values.indices).drop_null())
            self._seen[path].update(map(repr, used))  # NaN differs from itself, and -0.0 does not
            if len(self._seen[path]) > _types.capacity(values.type):
                return path
        return None
