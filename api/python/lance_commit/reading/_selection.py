"""Splits a filter into what the daemon answers and what Lance evaluates."""

import itertools
import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as pds

from ..arrow import _convert, _types
from ..errors import InvalidInputError
from ..filters import _sqltext
from ..protocol._rows import Integers, RowSet, integers
from . import _scan
from ._scan import Selection
from ._version import Version

Filter: TypeAlias = "str | pc.Expression | bytes"
"""SQL, a pyarrow expression, or a serialized Substrait ExtendedExpression."""

_FIELDS_MAX = 8
_LISTED_ROWS_MIN = 100
# Lance can always compare such a column with its literals, and asking slows a point query.
_COMPARISONS = {
    kind: re.compile(rf"(?:`[^`]*`|{literal}|[ ()<>=!,]|AND|OR|IN)*+")
    for kind, literal in ((pa.int64(), "[0-9]"), (pa.string(), "'[^']*'"))
}


def is_assigned(field: str) -> pc.Expression:
    """`is_assigned(field)` for use in a pyarrow expression."""
    return pc.field(_sqltext.call(field))


def states(fields: Sequence[str]) -> list[dict[str, bool]]:
    """Every way in which `fields` can be assigned; the first field changes slowest."""
    if len(fields) > _FIELDS_MAX:
        raise InvalidInputError(
            f"one expression may mix is_assigned of at most {_FIELDS_MAX} fields with other terms"
        )
    combinations = itertools.product((False, True), repeat=len(fields))
    return [dict(zip(fields, values, strict=True)) for values in combinations]


def _condition(state: dict[str, bool]) -> str:
    return " AND ".join(("" if on else "NOT ") + _sqltext.call(f) for f, on in state.items())


def _union(parts: Sequence[Integers]) -> Selection:
    return Selection(None, RowSet.of(np.concatenate([integers([]), *parts])))


def _select_sql(version: Version, sql: str) -> Selection:
    for_daemon, rest = _sqltext.split_assignment(sql)
    mixed = _sqltext.called_fields(rest or "")
    if rest is None or not mixed:
        rows = version.assigned(_sqltext.join("AND", for_daemon)) if for_daemon else None
        return Selection(rest, rows)
    # Among rows whose fields are in the same states, is_assigned is a constant.
    cases = [
        Selection(
            _sqltext.substitute(rest, state),
            version.assigned(_sqltext.join("AND", [*for_daemon, _condition(state)])),
        )
        for state in states(mixed)
    ]
    return _union([_scan.addresses(version, case) for case in cases])


def _can_hold(expression: pc.Expression, state: dict[str, bool], schema: pa.Schema) -> bool:
    """Asks Arrow's partition pruning whether rows in that state can meet the expression."""
    guarantee = pc.scalar(True)
    for field, on in state.items():
        guarantee &= is_assigned(field) == on
    form = pds.IpcFileFormat()
    partition = form.make_fragment(pa.py_buffer(b""), partition_expression=guarantee)
    return any(
        True for _ in pds.FileSystemDataset([partition], schema, form).get_fragments(expression)
    )


def _evaluate_in_arrow(
    version: Version, expression: pc.Expression, fields: Sequence[str], schema: pa.Schema
) -> Selection:
    names = [name for name in schema.names if name in version.schema.names]
    stored = pa.schema([*map(schema.field, names), ("_rowaddr", pa.uint64())])
    options = {"columns": names, "with_row_address": True}
    found = []
    for state in states(fields):
        if not _can_hold(expression, state, schema):
            continue
        rows = version.assigned(_condition(state)) if state else None
        for batch in _convert.convert(_scan.scan(version, Selection(None, rows), options), stored):
            table = pa.table(batch)
            for field, on in state.items():
                table = table.append_column(_sqltext.call(field), pa.repeat(on, len(table)))
            found.append(integers(table.filter(expression)["_rowaddr"]))
    return _union(found)


def _called_fields(printed: str) -> list[str]:
    """Those of a pyarrow expression, which shows its parts only when it is printed."""
    found = re.findall(rf'"(?:[^"\\]|\\.)*"|\bis_assigned\(({_sqltext.PATH})\)', printed)
    return list(dict.fromkeys(filter(None, found)))


def _named(version: Version, expression: pc.Expression) -> pa.Schema:
    """The columns that it may use, and one for each call of is_assigned."""
    text = str(expression)
    stored = [f for f in version.schema if re.search(rf"(?<!\w){re.escape(f.name)}(?!\w)", text)]
    calls = [(_sqltext.call(field), pa.bool_()) for field in _called_fields(text)]
    return pa.schema([*stored, *calls])


def as_sql(version: Version, expression: pc.Expression) -> str | None:
    """None if Lance cannot evaluate it."""
    from ..filters import _substrait

    named = _named(version, expression)
    sql = _substrait.expression_to_sql(expression, named)
    if sql and any(
        named.types == [kind] and form.fullmatch(sql) for kind, form in _COMPARISONS.items()
    ):
        return sql
    if sql and _scan.can_apply(version, _sqltext.replace_calls(sql, lambda _: "(_rowaddr > 0)")):
        return sql
    return None


def differs_in_arrow(version: Version, expression: pc.Expression) -> bool:
    """Unlike in SQL, a null is then NOT IN any list, and NaN is not the greatest number."""
    with_floats = any(
        _types.holds(f.type, pa.types.is_floating) for f in _named(version, expression)
    )
    return with_floats or "is_in(" in str(expression)


def _select_expression(version: Version, expression: pc.Expression) -> Selection:
    if sql := as_sql(version, expression):
        return _select_sql(version, sql) if "is_assigned" in sql else Selection(sql)
    text, schema = str(expression), _named(version, expression)
    fields = _called_fields(text)
    for field in fields:
        version.count_assigned(_sqltext.call(field))  # refuses an untracked one before any read
    try:
        roomy = _types.map_types(schema, _types.roomy_layout)
        return _evaluate_in_arrow(version, expression, fields, roomy)
    except pa.ArrowException as error:
        raise InvalidInputError(f"cannot apply the filter {text}: {error}") from error


def _listed(version: Version, sql: str) -> RowSet | None:
    """The rows of a long list of addresses, which Lance takes longer to parse than to read."""
    column, numbers = _sqltext.address_list(sql) or (None, [])
    if len(numbers) < _LISTED_ROWS_MIN or version.info["data_storage_version"] == "0.1":
        return None
    are_addresses = column == "_rowaddr" or not version.info["stable_row_ids"]
    return version.live(integers(numbers)) if are_addresses else None


def select(
    version: Version, condition: "Filter | Selection | None", searches: bool = False
) -> Selection:
    """A search applies `rows` before it ranks, and `sql` by default afterwards."""
    if condition is None or isinstance(condition, Selection):
        return condition or Selection()
    if isinstance(condition, str):
        listed = None if searches else _listed(version, condition)
        return _select_sql(version, condition) if listed is None else Selection(None, listed)
    if isinstance(condition, pc.Expression):
        return _select_expression(version, condition)
    if isinstance(condition, bytes | memoryview | pa.Buffer):
        from ..filters import _substrait

        return _select_sql(version, _substrait.to_sql(bytes(condition)))
    raise InvalidInputError(
        f"a filter is SQL, a pyarrow expression or Substrait bytes, not {type(condition).__name__}"
    )
