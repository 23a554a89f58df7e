"""Reading: what a table at its head and a table at a fixed version have in common."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import lance
import pyarrow as pa

from .arrow import _types
from .errors import InvalidInputError, UnsupportedError
from .protocol._rows import RowSet
from .reading import _datafusion, _stored
from .reading._projection import names
from .reading._version import Version
from .rows import Fragment, Rows
from .statistics import Statistics
from .writing import _files, _inputs, _sources, _storable, _unique


class Readable(Rows):
    """A whole table, at its head or at a fixed version."""

    @property
    def version(self) -> int:
        return self._current().number

    @property
    def location(self) -> str:
        return self._current().location

    @property
    def storage_options(self) -> dict[str, str]:
        """With which pylance reaches `location`: the daemon's, overridden by the connection's.
        Keys that the daemon vends are among them, and expire."""
        version = self._current()
        keys = version.endpoint.keys_for(version.location)
        return {**version.storage_options, **(keys.current() if keys else {})}

    @property
    def features(self) -> list[str]:
        return list(self._current().info["features"])

    @property
    def tracked_fields(self) -> list[str]:
        return list(self._current().info["tracked_fields"])

    @property
    def unique_key(self) -> list[str]:
        """The columns of the policy `unique_key` that is in force now, if there is one."""
        rules = self._current().info.get("unique_keys")
        return list(rules[0]["columns"]) if rules else []

    def duplicates(self, on: str | Sequence[str] | None = None) -> pa.Table:
        """The keys that several rows have, in order, with the number of rows in a last column
        `count`. `on` names the key's columns, by default those of `unique_key`. Here a null equals
        a null."""
        if on is None and not (on := self.unique_key):
            raise InvalidInputError("the table's policy has no unique_key; name the key's columns")
        return _unique.duplicates(self._current(), names(on))

    @property
    def fragment_count(self) -> int:
        return int(self._current().info["fragment_count"])

    def list_indices(self) -> list[dict[str, Any]]:
        """One entry for each segment; those of one index have the same `name`."""
        return [dict(segment) for segment in self._current().info["indices"]]

    @property
    def uri(self) -> str:
        return self.location

    @property
    def data_storage_version(self) -> str:
        return str(self._current().info["data_storage_version"])

    @property
    def has_stable_row_ids(self) -> bool:
        return bool(self._current().info["stable_row_ids"])

    @property
    def max_field_id(self) -> int:
        return int(self._current().info["max_field_id"])

    @property
    def has_index(self) -> bool:
        return bool(self._current().info["indices"])

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._current().info["table_metadata"])

    @property
    def schema_metadata(self) -> dict[str, str]:
        return dict(self._current().table_schema.get("metadata", {}))

    def config(self) -> dict[str, str]:
        return dict(self._current().info["config"])

    @property
    def stats(self) -> Statistics:
        return Statistics(self._current())

    def fragment_ids(self) -> list[int]:
        return list(self._current().view_by_fragment)

    def get_fragments(self, filter: None = None) -> list[Fragment]:  # type: ignore[override]
        """In table order. They stay on this version, whatever is committed later."""
        if filter is not None:
            raise UnsupportedError("get_fragments takes no filter; give it to each fragment's scan")
        version = self._current()
        return [Fragment(version, i) for i in version.view_by_fragment]

    def get_fragment(self, fragment_id: int) -> Fragment | None:
        version = self._current()
        return Fragment(version, fragment_id) if fragment_id in version.view_by_fragment else None

    def sql(self, query: str, table_name: str | None = None) -> pa.Table:
        """Runs a query in DataFusion. The table goes by its own name, or `table_name`."""
        name = table_name or self._current().endpoint.name.rpartition("$")[2]
        return sql(query, {name: self}).read_all()

    def export(
        self,
        /,
        uri: str | os.PathLike[str],
        *,
        storage_options: Mapping[str, str] | None = None,
        **options: Any,
    ) -> int:
        """Copies the rows to a new, plain Lance table, and returns their number. It has no history,
        indices or assignment state. `options` are those of `lance.write_dataset`."""
        version = self._current()
        schema = version.file_schema(version.schema, respell=False)
        everything = RowSet(dict.fromkeys(version.view_by_fragment))
        if _types.has_narrow_dictionary(schema):  # Lance puts several fragments' values in a file
            narrow = _stored.read(version, everything, _types.with_narrow_dictionaries(schema))
            if any(map(_storable.Dictionaries().overflow, narrow)):
                schema = _types.map_types(schema, _types.with_wide_keys)
        batches = _stored.read(version, everything, schema)
        shown = _inputs.with_progress(
            _sources.Source(schema, batches, version.info["rows"]), "export"
        )

        def write(reader: pa.RecordBatchReader) -> lance.LanceDataset:
            storage = dict(storage_options or {}) or None
            # Any other mode could write to a table of the daemon's.
            return lance.write_dataset(
                reader, os.fspath(uri), mode="create", storage_options=storage, **options
            )

        return _files.feed(write, schema, shown).count_rows()


class Snapshot(Readable):
    """One version of a table. It cannot be written to."""

    def __init__(self, version: Version) -> None:
        super().__init__()
        self._version = version

    def _current(self) -> Version:
        return self._version

    def __repr__(self) -> str:
        return f"Snapshot({self._version.endpoint.name!r}, version={self._version.number})"


def sql(query: str, tables: Mapping[str, Readable]) -> pa.RecordBatchReader:
    """Runs a query in DataFusion over tables or snapshots, named by their keys."""
    return _datafusion.query(query, {name: table._current() for name, table in tables.items()})
