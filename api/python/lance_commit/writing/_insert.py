"""Create, append and overwrite: commits that bring whole files and depend on no rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from lance.file import stable_version

from ..errors import CommitdError, DuplicateKeyError, OutcomeUnknownError, UnavailableError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._storage import Store
from ..reading._version import Endpoint, Version
from . import _claims, _draft, _inputs, _matching, _storable, _unique
from ._claims import Claim
from ._draft import Change, Commit, CommitOptions, Draft
from ._files import DataFile, Files
from ._sources import Data, Source, rows_at_hand
from ._unique import Rule, Tap

_SMALL_APPEND_ROWS = 10_000  # beyond it, two more requests cost little beside a wasted file
_TOLD_ROWS_MAX = 100_000  # upserts sooner search a larger append than wait for its keys


def tracking(track: dict[str, str] | None) -> list[Json] | None:
    return [
        {"field": field, "initial": initial} for field, initial in (track or {}).items()
    ] or None


@dataclass(frozen=True)
class Insertion:
    """A commit whose schema has passed a dry run, waiting for its files."""

    draft: Draft
    operation: str
    keys: Json
    rules: Sequence[Rule] = ()

    def key_columns(self, rows: int | None) -> list[str]:
        """Those that `commit` needs the values of. Where others upsert, an append tells its keys
        without checking them, which saves those writers from searching it."""
        draft = self.draft
        if self.rules or not isinstance(draft, Change) or self.operation != "append":
            return _unique.columns_of(self.rules)
        if not (ids := draft.endpoint.upsert_key) or rows is None or rows > _TOLD_ROWS_MAX:
            return []
        names = {node["id"]: node["name"] for node in draft.base.table_schema["fields"]}
        return [names[i] for i in ids] if names.keys() >= set(ids) else []

    def _append_unique(self, written: list[pa.RecordBatch], send: _claims.Send[int]) -> int:
        """The files are good on any version, so only the search is redone after a conflict."""

        def attempt(change: Change) -> Commit:
            rules = _unique.rules(change.base.info, written[0].schema.names)
            claims = [_unique.against(change.base, rule, written) for rule in rules]
            return Commit(_claims.commit(change.base, claims, send))

        return _draft.run(self.draft.endpoint, self.draft.options, attempt).version

    def _own_claims(self, schema: pa.Schema, written: list[pa.RecordBatch]) -> list[Claim]:
        if isinstance(self.draft, Change) and self.operation == "append":
            columns = written[0].schema.names
            return [Claim(columns, _matching.comparable(self.draft.base.schema, columns, written))]
        return [
            _unique.among_themselves(rule, _matching.comparable(schema, rule.columns, written))
            for rule in self.rules
        ]

    def commit(self, schema: pa.Schema, files: list[DataFile], tap: Tap) -> Commit:
        """`tap` has the `key_columns` of the files, which were written as `schema`."""
        if not files and isinstance(self.draft, Change) and self.operation == "append":
            return Commit(self.draft.base.number)
        paths = [file.path for file in files] or None

        def send(claims: list[Json] | None) -> int:
            return self.draft.commit(self.operation, files=paths, keys=claims, **self.keys)

        if self.rules and self.operation == "append":
            version = self._append_unique(tap.kept, send)
        else:
            claims = (
                [each.to_json() for each in self._own_claims(schema, tap.kept)] if tap.kept else []
            )
            version = _claims.tell(claims, send)
        return Commit(version, rows_inserted=sum(file.rows for file in files))

    def write(self, source: Source, max_rows_per_file: int) -> Commit:
        with self.draft:
            source = _inputs.checked(source)
            for batch in source.batches if source.in_memory else ():
                _storable.check_format(batch, self.draft.files.data_storage_version)
            tap = Tap(self.key_columns(source.rows))
            batches = tap.through(_inputs.with_progress(source, self.draft.endpoint.name))
            files = self.draft.files.write(source.schema, batches, max_rows_per_file)
            return self.commit(source.schema, files, tap)


def _at_head(base: Version, options: CommitOptions) -> Change:
    change = Change(base, options)
    # The files bind by name to the schema at the head, so no other commit can conflict.
    del change.common["read_version"]
    return change


def into(base: Version, operation: str, source: Source, options: CommitOptions) -> Insertion:
    change, keys = _at_head(base, options), {"schema": _schema.to_json(source.schema)}
    reply = change.check(operation, **keys)
    columns = [node["name"] for node in reply["schema"]["fields"]]
    return Insertion(change, operation, keys, _unique.rules(reply, columns))


@dataclass(frozen=True)
class Precedent:
    """An append that succeeded. A small one like it needs no snapshot and no dry run.

    The table may have changed since. The daemon judges the files by the head's schema, so values
    that were fitted to an older one are refused, and the caller starts again from the head."""

    base: Version
    schema: pa.Buffer  # serialized, as Arrow's equality overlooks an extension's parameters
    keys: Json
    rules: Sequence[Rule]

    @staticmethod
    def of(base: Version, source: Source, insertion: Insertion) -> "Precedent":
        return Precedent(base, source.schema.serialize(), insertion.keys, insertion.rules)

    def follow(
        self, data: Data, schema: pa.Schema | None, max_rows_per_file: int, options: CommitOptions
    ) -> Commit | None:
        """None if nothing was committed, and `data` can still be read."""
        if not 0 < (rows_at_hand(data) or 0) <= _SMALL_APPEND_ROWS or options.get("conversions"):
            return None
        try:
            source = _inputs.for_table(data, self.base, schema)
            if source.schema.serialize() != self.schema:
                return None
            insertion = Insertion(_at_head(self.base, options), "append", self.keys, self.rules)
            return insertion.write(source, max_rows_per_file)
        except (DuplicateKeyError, OutcomeUnknownError, UnavailableError):
            raise
        except CommitdError:
            return None


def creation(endpoint: Endpoint, source: Source, options: CommitOptions, **keys: Any) -> Insertion:
    keys["schema"] = _schema.to_json(source.schema)
    keys["data_storage_version"] = keys.get("data_storage_version") or stable_version()
    draft = Draft(endpoint, Files(Store("", {}), keys["data_storage_version"]), options)
    reply = draft.check("create", **keys)
    draft.files.store = endpoint.store(reply["location"], endpoint.storage_options_in(reply))
    draft.common["table_uid"] = endpoint.uid = reply["table_uid"]
    return Insertion(draft, "create", keys, _unique.rules(reply, source.schema.names))
