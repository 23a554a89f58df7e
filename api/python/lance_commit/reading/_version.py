"""One version of a table, as the daemon describes it and as Lance opens it.

A LanceDataset can commit straight to storage, so none may leave the package."""

import base64
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from lance.fragment import LanceFragment, RowIdSequence

from ..arrow import _types
from ..errors import NotFoundError
from ..protocol import _schema
from ..protocol._http import Client, Json, route
from ..protocol._keys import VendedKeys, wants_keys
from ..protocol._lazy import lazy
from ..protocol._rows import Integers, RowSet, integers
from ..protocol._storage import Store
from ._view import Cache, View

_ANSWERS_KEPT = 16
_HISTORY_PAGE_MAX = 256
_QUESTION_BYTES_MAX = 256 << 10  # a quarter of the daemon's default --max-body

T = TypeVar("T")


class Endpoint:
    """A table's routes, and the caches that its versions share."""

    def __init__(
        self, client: Client, name: str, branch: str | None, storage_options: Mapping[str, str]
    ) -> None:
        self.client = client
        self.name = name
        self.branch = branch
        self.storage_options = dict(storage_options)
        self.uid: str | None = None
        # Lance keys its caches by version, and the views of a version differ: one session each.
        self.caches: defaultdict[int, Cache] = defaultdict(Cache)
        self.change_caches: defaultdict[int, Cache] = defaultdict(Cache.for_one_reading)
        self._latest: Version | None = None
        self._store: Store | None = None
        self._keys = VendedKeys(client, name, branch)
        self._base_paths: list[Json] = []  # that the keys cover
        # A session forgets an object store, and its connections, once no dataset holds it.
        self.last_views: list[View] = []
        self.last_changed_views: list[View] = []
        self.key_caches: dict[Hashable, Any] = {}  # see writing/_key_cache.py
        self.upsert_key: list[int] = []  # field ids, of which the daemon wants appends' values
        self.last_update: tuple[Json, Json] | None = None  # a table's schema, and input that fit
        self.last_schema: tuple[Json | None, pa.Schema] = None, None  # the daemon's, and Arrow's

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.client, self.name, self.branch, self.storage_options)
        return Endpoint, arguments, {"uid": self.uid}

    def on_branch(self, branch: str | None) -> "Endpoint":
        """The same table's. None and "main" both mean the main branch."""
        branch = None if branch == "main" else branch
        if branch == self.branch:
            return self
        other = Endpoint(self.client, self.name, branch, self.storage_options)
        other.uid = self.uid
        return other

    def storage_options_in(self, reply: Json) -> dict[str, str]:
        """Those of the daemon's reply, overridden by the connection's. Every dataset and store
        gets its options from here."""
        return {**(reply.get("storage_options") or {}), **self.storage_options}

    def keys_for(self, location: str) -> VendedKeys | None:
        return self._keys if wants_keys(location, self.storage_options) else None

    def store(self, location: str, options: Mapping[str, str]) -> Store:
        store = self._store
        if store is None or (store.location, store.options or {}) != (location, options):
            store = self._store = Store(location, options, self.keys_for(location))
        return store

    def ask(self, action: str, body: Json | None = None, **query: Any) -> Json:
        path = route("table", self.name, action)
        reply = self.client.ask(path, {"branch": self.branch, **query}, body)
        if self.uid is not None and reply.get("table_uid", self.uid) != self.uid:
            raise NotFoundError(
                f'table "{self.name}" was dropped, and the name is now another\'s; open it again'
            )
        return reply

    def commit(self, body: Json, key: str) -> Json:
        path = route("table", self.name, "commit")
        return self.client.change(path, {"branch": self.branch}, body, key)

    def history(self, first_page: int) -> Iterator[Json]:
        token, limit = None, first_page
        while True:
            page = self.ask("history", page_token=token, limit=limit)
            yield from page["versions"]
            if (token := page.get("page_token")) is None:
                return
            limit = min(4 * limit, _HISTORY_PAGE_MAX)

    def version(self, version: int | None = None) -> "Version":
        """The head, or the version with that number."""
        info = self.ask("snapshot", None, limit=0, version=version)
        self.uid = info["table_uid"]
        if version is None and (bases := info.get("base_paths") or []) != self._base_paths:
            self._keys, self._base_paths = VendedKeys(self.client, self.name, self.branch), bases
        latest = self._latest
        if latest is None or latest.info != info:
            latest = self._latest = Version(self, info)
        return latest


@dataclass(frozen=True)
class Changes:
    """How a version's data files differ from another's. Deletions do not count."""

    part: "Version"  # the fragments that are new or have other files; not for searches by index
    outdated: list[int]  # the other version's fragments that are gone or have other files


class Version:
    def __init__(
        self, endpoint: Endpoint, info: Json, fragment_ids: list[int] | None = None
    ) -> None:
        self.endpoint = endpoint
        self.info = info
        self.fragment_ids = fragment_ids  # if this is only a part
        self.number: int = info["version"]
        self.location: str = info["location"]
        self.table_schema: Json = info["schema"]
        self.semantic = "semantic_types" in info["features"]
        self.storage_options = endpoint.storage_options_in(info)
        self._answers: dict[Hashable, Any] = {}
        self._answers_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, (self.endpoint, self.info, self.fragment_ids)

    def part(self, fragment_ids: list[int]) -> "Version":
        """To scan and to `assigned`, it is a table of just these fragments."""
        part = Version(self.endpoint, self.info, fragment_ids)
        part.views = self.views
        if "view_by_fragment" in vars(self):  # saves going through all the table's fragments
            known = self.view_by_fragment
            part.view_by_fragment = {i: known[i] for i in fragment_ids}
        return part

    def _ask(self, action: str, body: Json | None, **query: Any) -> Json:
        uid = self.info["table_uid"]
        return self.endpoint.ask(action, body, version=self.number, table_uid=uid, **query)

    def _views_in(self, reply: Json, cache_at: Callable[[int], Cache]) -> list[View]:
        views, keys = [], self.endpoint.keys_for(self.location)
        for position, view in enumerate(reply["views"]):
            manifest, ids = base64.b64decode(view["manifest"]), view["fragment_ids"]
            cache = cache_at(position)
            views.append(View(self.location, self.storage_options, cache, manifest, ids, keys))
        return views

    def _open(self, fields: Sequence[str] | None) -> list[View]:
        reply = self._ask("view", None, indices=True, fields=fields)
        return self._views_in(reply, lambda at: Cache() if fields else self.endpoint.caches[at])

    def is_same(self, other: "Version") -> bool:
        """A table that comes back from a backup gives its numbers to other versions."""
        return all(self.info[key] == other.info[key] for key in ("version", "timestamp"))

    def as_changes(self) -> Changes:
        """From an empty table."""
        return Changes(self, [])

    def changes_since(self, other: "Version") -> Changes | None:
        """At a cost that follows the changes. None if the other version is no longer there."""
        try:
            reply = self._ask("view", None, indices=True, since=other.number)
        except NotFoundError as error:
            if error.reason != "version_not_found":
                raise
            return None
        if reply["since"]["timestamp"] != other.info["timestamp"]:
            return None
        # Sessions of their own, as Lance must not take these manifests for the version's.
        views = self._views_in(reply, lambda at: self.endpoint.change_caches[at])
        part = Version(self.endpoint, self.info, sorted(i for v in views for i in v.fragment_ids))
        part.views = views
        if part.fragment_ids:
            self.endpoint.last_changed_views = views
        return Changes(part, reply["since"]["outdated_fragment_ids"])

    @property
    def has_dictionary(self) -> bool:
        return any(_types.holds(field.type, pa.types.is_dictionary) for field in self.schema)

    @lazy
    def views(self) -> list[View]:
        views = self.endpoint.last_views = self._open(None)
        return views

    def views_of(self, fields: Sequence[str]) -> list[View]:
        """As few views as it takes to read these columns, and no others."""
        return self.views if len(self.views) == 1 else self._open(fields)

    @lazy
    def view_by_fragment(self) -> dict[int, View]:
        """In table order, or in the part's."""
        found = {fragment: view for view in self.views for fragment in view.fragment_ids}
        order = sorted(found) if self.fragment_ids is None else self.fragment_ids
        return {i: found[i] for i in order}

    def fragment(self, fragment_id: int) -> LanceFragment:
        return LanceFragment(self.view_by_fragment[fragment_id].dataset, fragment_id)

    def encoded_schema(self, output_encodings: Mapping[str, str] | None) -> Json:
        """The table's schema, with the output encodings that the daemon resolves."""
        if not output_encodings:
            return self.table_schema
        query = {"version": self.number, "limit": 0, "output_encodings": dict(output_encodings)}
        schema: Json = self.endpoint.ask("snapshot", None, **query)["schema"]
        return schema

    @lazy
    def schema(self) -> pa.Schema:
        # Most versions have the last one's schema, and an append has no other use for the views.
        described, schema = self.endpoint.last_schema
        if described != self.table_schema:
            stored, nodes = self.views[0].dataset.schema, self.table_schema["fields"]
            schema = pa.schema(map(_types.output_field, stored, nodes), stored.metadata)
            self.endpoint.last_schema = self.table_schema, schema
        return schema

    def file_schema(self, schema: pa.Schema, respell: bool = True) -> pa.Schema:
        """The layouts in which to write values that were read from this table. With `respell`, an
        extension has the table's very bytes, if need be as metadata in place of a type."""
        layout = _types.mergeable_layout if self.semantic else _types.without_view
        schema = _types.map_types(schema, layout)
        return _schema.respelled(schema, self.table_schema) if respell else schema

    def remembered(self, question: Hashable, answer: Callable[[], T]) -> T:
        """A version never changes, so its latest few answers are kept."""
        found: T | None = self._answers.get(question)
        if found is None:
            found = answer()
            with self._answers_lock:
                if len(self._answers) >= _ANSWERS_KEPT:
                    del self._answers[next(iter(self._answers))]
                self._answers[question] = found
        return found

    def assigned(self, where: str) -> RowSet:
        """The live rows that meet a condition made of `is_assigned`."""
        if self.fragment_ids == []:
            return RowSet({})
        return self.remembered(where, lambda: RowSet.joined(self._pages(self._question(where))))

    def _question(self, where: str) -> Json:
        if self.fragment_ids is None:
            return {"where": where}
        return {"where": where, "fragments": sorted(self.fragment_ids)}

    def live(self, addresses: Integers) -> RowSet:
        """Those that are the address of a live row. Not for data storage version 0.1."""
        named = RowSet.of(addresses).fragments
        here = {i: offsets for i, offsets in named.items() if i in self.view_by_fragment}
        return self.live_among(RowSet(here))

    def live_among(self, rows: RowSet) -> RowSet:
        """As `live`, for rows of this version's fragments. It opens no view."""
        parts = rows.to_json_parts(_QUESTION_BYTES_MAX)
        return RowSet.joined(page for rows in parts for page in self._pages({"rows": rows}))

    def _pages(self, question: Json) -> Iterator[RowSet]:
        body = dict(question)
        while True:
            reply = self._ask("assigned", body)
            yield RowSet.from_json(reply["rows"])
            if "page_token" not in reply:
                return
            body["page_token"] = reply["page_token"]

    def count_assigned(self, where: str) -> int:
        return int(self._ask("assigned", {**self._question(where), "count_only": True})["count"])

    def allow_list(self, rows: RowSet, fragment_ids: Sequence[int]) -> bytes:
        """Those fragments' part of `rows` for Lance's scanner, which selects by row id."""
        if not self.info["stable_row_ids"]:
            whole = len(fragment_ids) == len(rows.fragments)
            return (
                rows if whole else RowSet({i: rows.fragments[i] for i in fragment_ids})
            ).for_lance
        found = [integers([])]
        for fragment_id in fragment_ids:
            meta, offsets = (
                self.fragment(fragment_id).metadata.row_id_meta,
                rows.fragments[fragment_id],
            )
            assert meta is not None
            if offsets is None:
                # A row that moved away has left its id behind, on a deleted row.
                live = self.fragment(fragment_id).to_table(columns=[], with_row_id=True)
                found.append(integers(live["_rowid"]))
            else:
                row_ids = integers(RowIdSequence.from_inline_metadata(meta).to_pyarrow())
                found.append(row_ids[integers(offsets.to_array())])
        return RowSet.of(np.concatenate(found)).for_lance
