"""Create, append and overwrite: commits that bring whole files and depend on no rows."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from lance.file import stable_version

from ..errors import CommitdError, OutcomeUnknownError, UnavailableError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._storage import Store
from ..reading._version import Endpoint, Version
from . import _inputs, _storable
from ._draft import Change, Commit, CommitOptions, Draft
from ._files import DataFile, Files
from ._sources import Data, Source, rows_at_hand

_SMALL_APPEND_ROWS = 10_000  # beyond it, two more requests cost little beside a wasted file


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

    def commit(self, files: list[DataFile]) -> Commit:
        if not files and isinstance(self.draft, Change) and self.operation == "append":
            return Commit(self.draft.base.number)
        paths = [file.path for file in files] or None
        version = self.draft.commit(self.operation, files=paths, **self.keys)
        return Commit(version, rows_inserted=sum(file.rows for file in files))

    def write(self, source: Source, max_rows_per_file: int) -> Commit:
        with self.draft:
            source = _inputs.checked(source)
            for batch in source.batches if source.in_memory else ():
                _storable.check_format(batch, self.draft.files.data_storage_version)
            batches = _inputs.with_progress(source, self.draft.endpoint.name)
            return self.commit(self.draft.files.write(source.schema, batches, max_rows_per_file))


def _at_head(base: Version, options: CommitOptions) -> Change:
    change = Change(base, options)
    # The files bind by name to the schema at the head, so no other commit can conflict.
    del change.common["read_version"]
    return change


def into(base: Version, operation: str, source: Source, options: CommitOptions) -> Insertion:
    change, keys = _at_head(base, options), {"schema": _schema.to_json(source.schema)}
    change.check(operation, **keys)
    return Insertion(change, operation, keys)


@dataclass(frozen=True)
class Precedent:
    """An append that succeeded. A small one like it needs no snapshot and no dry run.

    The table may have changed since. The daemon judges the files by the head's schema, so values
    that were fitted to an older one are refused, and the caller starts again from the head."""

    base: Version
    schema: pa.Buffer  # serialized, as Arrow's equality overlooks an extension's parameters
    keys: Json

    @staticmethod
    def of(base: Version, source: Source, insertion: Insertion) -> "Precedent":
        return Precedent(base, source.schema.serialize(), insertion.keys)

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
            insertion = Insertion(_at_head(self.base, options), "append", self.keys)
            return insertion.write(source, max_rows_per_file)
        except (OutcomeUnknownError, UnavailableError):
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
    return Insertion(draft, "create", keys)
