"""Create, append and overwrite: commits that bring whole files and depend on no rows."""

from dataclasses import dataclass
from typing import Any

from lance.file import stable_version

from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._storage import Store
from ..reading._version import Endpoint, Version
from . import _inputs, _storable
from ._draft import Change, Commit, CommitOptions, Draft
from ._files import DataFile, Files
from ._sources import Source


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


def into(base: Version, operation: str, source: Source, options: CommitOptions) -> Insertion:
    change = Change(base, options)
    # The files bind by name to the schema at the head, so no other commit can conflict.
    del change.common["read_version"]
    keys = {"schema": _schema.to_json(source.schema)}
    change.check(operation, **keys)
    return Insertion(change, operation, keys)


def creation(endpoint: Endpoint, source: Source, options: CommitOptions, **keys: Any) -> Insertion:
    keys["schema"] = _schema.to_json(source.schema)
    keys["data_storage_version"] = keys.get("data_storage_version") or stable_version()
    draft = Draft(endpoint, Files(Store("", {}), keys["data_storage_version"]), options)
    reply = draft.check("create", **keys)
    draft.files.store = endpoint.store(reply["location"], endpoint.storage_options_in(reply))
    draft.common["table_uid"] = endpoint.uid = reply["table_uid"]
    return Insertion(draft, "create", keys)
