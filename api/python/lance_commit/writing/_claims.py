"""Tells the daemon which keys a commit brings, so that it can tell whether a rival brought one of
them since we looked. If it cannot rule that out, we search the new fragments and commit the same
files again."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from ..errors import ConflictError, InvalidInputError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._lazy import lazy
from ..reading._version import Version
from . import _matching
from ._matching import Keys

COLUMNS_MAX = 16
LISTED_KEYS_MAX = 4_000_000  # 43 MB of a request, where the daemon's default limit is 64 MiB
_RECHECKS_MAX = 200
# Appends that do not list their keys can follow each other faster than we can search them.
_RECHECKS_BEFORE_PASSING_APPENDS = 25

Hashes = npt.NDArray[np.uint64]
R = TypeVar("R")


def _words(column: pa.ChunkedArray) -> Hashes:
    kind = column.type
    if pa.types.is_floating(kind):
        return np.asarray(column.cast(pa.float64())).view(np.uint64)
    if pa.types.is_temporal(kind) and kind.bit_width <= 64:
        count = pa.int32() if kind.bit_width == 32 else pa.int64()
        return np.asarray(column.cast(count)).astype(np.uint64)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return np.asarray(column).astype(np.uint64)
    texts = column.cast(pa.large_string()) if pa.types.is_decimal(kind) else column
    digests = bytearray()
    for start in range(0, len(texts), 65536):
        for value in texts.slice(start, 65536).cast(pa.large_binary()).to_pylist():
            digests += hashlib.blake2b(value, digest_size=8).digest()
    return np.frombuffer(digests, "<u8")


def hashes(keys: pa.Table) -> Hashes:
    """Ascending, for the rows without a null. Every writer of a table must compute the same, so
    docs/unique-keys.md specifies it. The mixing is the last step of SplitMix64."""
    keys = keys.drop_null()
    mixed = np.zeros(len(keys), np.uint64)
    for column in keys.columns if len(keys) else ():
        mixed ^= _words(column)
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
    return np.sort(mixed)


def field_ids(version: Version, columns: Sequence[str]) -> list[int | None]:
    ids = {node["name"]: node["id"] for node in version.table_schema["fields"]}
    return [ids.get(name) for name in columns]


def in_hash_order(version: Version, columns: Sequence[str]) -> list[str]:
    return sorted(
        set(columns), key=lambda name: _schema.require(version.table_schema, name)[0]["id"]
    )


@dataclass(frozen=True)
class Claim:
    """A commit brings no values of `columns` but these."""

    columns: list[str]
    keys: pa.Table | None = None  # as from `_matching.given_keys`; None stands for any
    unique: bool = False  # none of them is null or comes twice
    # Says whether a part of the table has one of the keys, where `keys` is None.
    search: Callable[[Version], bool] | None = None

    @lazy
    def _listed(self) -> Json:
        if self.keys is None or len(self.keys) > LISTED_KEYS_MAX:
            return {}
        return {"hashes": base64.b64encode(hashes(self.keys).astype("<u8").tobytes()).decode()}

    def to_json(self, **more: object) -> Json:
        return {"columns": self.columns, **self._listed, "unique": self.unique, **more}

    def is_met_in(self, part: Version) -> bool:
        if self.keys is None:
            return self.search is None or self.search(part)
        stored = _matching.scan_for(part, self.columns, self.keys, use_index=False)
        keys = Keys(self.columns, self.columns)
        return len(_matching.pair(keys, stored, self.keys, self.keys).addresses) > 0


Send = Callable[[list[Json] | None], R]


def tell(claims: list[Json], send: Send[R]) -> R:
    """Leaves the hashes out if they make the request too large for this daemon."""
    try:
        return send(claims or None)
    except InvalidInputError as error:
        if error.reason != "too_large" or not any(claim.get("hashes") for claim in claims):
            raise
    return send([{key: each[key] for key in each.keys() - {"hashes"}} for each in claims])


def commit(base: Version, claims: Sequence[Claim], send: Send[R]) -> R:
    """Calls `send` with the request's `keys`, none of which is in `base`. Raises ConflictError if
    the table has got one since."""
    seen, rechecks = base, 0
    while True:
        passes = rechecks >= _RECHECKS_BEFORE_PASSING_APPENDS
        checked = {"checked_version": base.number, "rechecked_version": seen.number}
        listed = [c.to_json(**checked, passes_appends=passes and not c.unique) for c in claims]
        try:
            return tell(listed, send)
        except ConflictError as error:
            if not error.details.get("recheck_keys") or rechecks == _RECHECKS_MAX:
                raise
            head = base.endpoint.version()
            changes = head.changes_since(seen)
            if changes is None or any(
                field_ids(head, claim.columns) != field_ids(base, claim.columns)
                or (changes.part.fragment_ids and claim.is_met_in(changes.part))
                for claim in claims
            ):
                raise
            seen, rechecks = head, rechecks + 1
