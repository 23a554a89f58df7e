"""The client's share of the policy `unique_key`. The daemon reads no values, so we look for nulls
and repeats among a commit's keys, and for those keys in the version that we read."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import _types
from ..errors import DuplicateKeyError, InvalidInputError, PolicyViolationError, PolicyWarning
from ..protocol._http import Json
from ..protocol._rows import Integers, integers
from ..reading._version import Version
from . import _claims, _matching
from ._claims import Claim
from ._matching import Keys


@dataclass(frozen=True)
class Rule:
    columns: list[str]
    enforced: bool  # or else a fault is only warned of


def rules(reply: Json, names: Sequence[str]) -> list[Rule]:
    """From a snapshot or a dry run, for a table with these columns. The daemon has the say on a
    table that lacks a key's."""
    found = (Rule(each["columns"], each["enforced"]) for each in reply.get("unique_keys", ()))
    return [rule for rule in found if set(rule.columns) <= set(names)]


def rules_of(version: Version) -> list[Rule]:
    return rules(version.info, [node["name"] for node in version.table_schema["fields"]])


def rules_on(version: Version, columns: Iterable[str]) -> list[Rule]:
    """Those whose key has one of the columns."""
    written = set(columns)
    return [rule for rule in rules_of(version) if written & set(rule.columns)]


def columns_of(rules: Iterable[Rule]) -> list[str]:
    return list(dict.fromkeys(name for rule in rules for name in rule.columns))


@dataclass
class Tap:
    """Keeps some columns of the batches that pass on their way to files. Those that a batch lacks
    are null."""

    columns: Sequence[str]
    kept: list[pa.RecordBatch] = field(default_factory=list)

    def through(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self.columns:
                has = batch.schema.names
                values = [batch[n] if n in has else pa.nulls(len(batch)) for n in self.columns]
                self.kept.append(pa.record_batch(values, names=list(self.columns)))
            yield batch


def repeated(keys: pa.Table) -> pa.Table:
    """Each key that comes more than once, in the order of first rows, and in a last column how
    often."""
    counts = keys.group_by(keys.column_names, use_threads=False).aggregate([([], "count_all")])
    return counts.filter(pc.greater(counts.columns[-1], pa.scalar(1)))


def _duplicate(what: str, columns: Sequence[str], keys: pa.Table, at: int) -> DuplicateKeyError:
    key = {name: keys.column(i)[at].as_py() for i, name in enumerate(columns)}
    return DuplicateKeyError.of(f"{what} {{key}}, and the policy unique_key allows only one", key)


def _require_distinct(columns: Sequence[str], keys: pa.Table, whose: str) -> None:
    for name, values in zip(columns, keys.columns, strict=True):
        if values.null_count:
            raise InvalidInputError(
                f'{whose} has a row without a value for "{name}", which the policy unique_key '
                "makes part of the table's key",
                {"field": name, "reason": "null_key"},
            )
    if len(keys) > 1 and len(twice := repeated(keys)):
        raise _duplicate(f"{whose} has several rows with the key", columns, twice, 0)


def _excuse(rule: Rule, error: InvalidInputError) -> None:
    if rule.enforced:
        raise error
    warnings.warn(str(error), PolicyWarning, stacklevel=2)


def among_themselves(rule: Rule, keys: pa.Table, whose: str = "the input") -> Claim:
    """For rows that replace all of the table's. `keys` has the rule's columns."""
    try:
        _require_distinct(rule.columns, keys, whose)
    except InvalidInputError as error:
        _excuse(rule, error)
        return Claim(rule.columns)
    return Claim(rule.columns, unique=True)


def against(
    base: Version,
    rule: Rule,
    written: Sequence[pa.RecordBatch],
    leaving: Integers | None = None,
    *,
    are_absent: bool = False,
) -> Claim:
    """`written` has the keys that a commit writes, and the rows at `leaving` lose theirs. With
    `are_absent`, the caller has searched `base` for them already."""
    columns = _claims.in_hash_order(base, rule.columns)
    keys = _matching.comparable(base.schema, columns, written)
    try:
        _require_distinct(columns, keys, "the input")
        if len(keys) and not are_absent:
            found = _matching.find(base, Keys(columns, columns), keys, keys)
            stays = ~np.isin(found.addresses, integers([]) if leaving is None else leaving)
            for at in found.positions[stays][:1]:
                raise _duplicate("the table already has a row with the key", columns, keys, at)
            if len(found.positions):
                keys = keys.take(found.unmatched())  # the others only pass from row to row
    except InvalidInputError as error:
        _excuse(rule, error)
        return Claim(columns, keys)
    return Claim(columns, keys, unique=True)


def unchanged(base: Version, columns: Iterable[str]) -> list[Json] | None:
    """The `keys` of a commit that writes these columns again, and keeps different values apart."""
    claim = {"hashes": "", "unique": True, "checked_version": base.number}
    return [{"columns": rule.columns, **claim} for rule in rules_on(base, columns)] or None


def _keeps_apart(before: pa.DataType, after: pa.DataType) -> bool:
    before, after = _types.default_layout(before), _types.default_layout(after)

    def is_exact(kind: pa.DataType) -> bool:
        return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))

    return bool(before == after) or (
        is_exact(before) and (is_exact(after) or _types.is_text(after))
    )


def of_cast(base: Version, cast: pa.Schema) -> list[Json] | None:
    """The `keys` of a commit that gives columns these types."""
    for rule in rules_on(base, cast.names):
        for new in (each for each in cast if each.name in rule.columns):
            old = base.schema.field(new.name).type
            if _keeps_apart(old, new.type):
                continue
            if not rule.enforced:
                return None
            message = (
                f'a cast of the key column "{new.name}" from {old} to {new.type} could make two '
                "keys one; lift the policy unique_key, cast, set it again and look for duplicates"
            )
            violation = {"message": message, "rule": "unique_key", "field": new.name}
            raise PolicyViolationError(
                message,
                {"reason": "policy_violation", "field": new.name, "violations": [violation]},
            )
    return unchanged(base, cast.names)


def of_version(head: Version, number: int) -> list[Json] | None:
    """The `keys` of a commit that restores that version."""
    if "unique_keys" not in head.info:
        return None
    old = head.endpoint.version(number)
    return [
        among_themselves(rule, _all_keys(old, rule.columns), f"version {number}").to_json()
        for rule in rules(head.info, old.schema.names)
    ] or None


def _all_keys(version: Version, columns: list[str]) -> pa.Table:
    return _matching.stored_keys(version, Keys(columns, columns)).drop_columns("address")


def duplicates(version: Version, columns: list[str]) -> pa.Table:
    """The keys that several rows have, ascending, and in a last column `count` how many."""
    if len(set(columns)) != len(columns) or not columns:
        raise InvalidInputError(f"name each column of the key once, unlike in {columns}")
    keys = _all_keys(version, columns)
    try:
        found = repeated(keys).sort_by([(name, "ascending") for name in keys.column_names])
    except pa.ArrowException as error:
        raise InvalidInputError(f"cannot compare rows on {', '.join(columns)}: {error}") from error
    count = "count"
    while count in columns:
        count = f"_{count}"
    return found.rename_columns([*columns, count])
