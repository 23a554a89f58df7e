"""The way in: a daemon and the tables that it has."""

import os
from collections.abc import Callable, Mapping
from typing import Self, TypedDict, Unpack

import pyarrow as pa

from .errors import InvalidInputError
from .protocol._http import Client, Settings, route
from .protocol._tokens import find_token
from .reading._version import Endpoint
from .table import Table
from .writing import _inputs, _insert
from .writing._draft import CommitOptions
from .writing._files import ROWS_PER_FILE
from .writing._sources import Data, Source


class CreateOptions(TypedDict, total=False):
    data_storage_version: str
    """Default: pylance's. "2.3" turns semantic types on."""
    semantic_types: bool
    enable_stable_row_ids: bool
    track: dict[str, str]
    """By field: "assigned", "unassigned" or "written"."""
    config: dict[str, str]
    message: str


class Connection:
    """A table's name is its namespaces and its own name joined by `$`, like `team$events`."""

    def __init__(self, client: Client, storage_options: Mapping[str, str]) -> None:
        self._client = client
        self._storage_options = dict(storage_options)

    def __repr__(self) -> str:
        return f"Connection({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return self._client.settings.url

    def close(self) -> None:
        """Closes idle sockets. Later calls open new ones."""
        self._client.close()

    def open_table(self, name: str, *, branch: str | None = None) -> Table:
        endpoint = Endpoint(self._client, name, branch, self._storage_options)
        endpoint.version()
        return Table(endpoint)

    def _creation(self, name: str, source: Source, options: CreateOptions) -> _insert.Insertion:
        if not source.schema.names:
            raise InvalidInputError("a new table needs data or a schema")
        endpoint = Endpoint(self._client, name, None, self._storage_options)
        keys = {**options, "track": _insert.tracking(options.get("track"))}
        return _insert.creation(endpoint, source, CommitOptions(), **keys)

    def create_table(
        self,
        name: str,
        data: Data = None,
        schema: pa.Schema | None = None,
        *,
        max_rows_per_file: int = ROWS_PER_FILE,
        **options: Unpack[CreateOptions],
    ) -> Table:
        """In one commit, with `data` as its rows. `schema` overrides the data's types."""
        source = _inputs.standalone(data, schema)
        insertion = self._creation(name, source, options)
        insertion.write(source, max_rows_per_file)
        return Table(insertion.draft.endpoint)

    def drop_table(self, name: str) -> None:
        self._client.change(route("table", name, "drop"), {}, {}, None)

    def create_namespace(self, name: str, *, exist_ok: bool = False) -> None:
        body = {"mode": "exist_ok" if exist_ok else "create"}
        self._client.change(route("namespace", name, "create"), {}, body, None)

    def list_tables(self, namespace: str = "") -> list[str]:
        """The full names of the tables directly in `namespace`."""
        found: list[str] = []
        token = None
        while True:
            page = self._client.ask(
                route("namespace", namespace, "table/list"), {"page_token": token}
            )
            found += [f"{namespace}${name}" if namespace else name for name in page["tables"]]
            if not (token := page.get("page_token")):
                return found


def connect(
    url: str | None = None,
    token: str | Callable[[], str] | None = None,
    *,
    token_file: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, str] | None = None,
    ca_file: str | None = None,
    timeout: float = 120,
    retry_timeout: float = 60,
) -> Connection:
    """Connects to a daemon; by default to `LANCE_COMMITD_URL`, with `LANCE_COMMITD_TOKEN`.

    A `token` that is a function is called again when the daemon refuses its last result, and
    `token_file` is read for each request, so both pick up a renewed token.

    `storage_options` are pylance's, and override those that the daemon hands out. `timeout` is
    how many seconds to wait for one reply, and `retry_timeout` how long to go on repeating a
    request while the daemon is away."""
    url = url or os.environ.get("LANCE_COMMITD_URL") or "http://127.0.0.1:2333"
    client = Client(Settings(url, find_token(token, token_file), ca_file, timeout, retry_timeout))
    client.connect()
    return Connection(client, storage_options or {})
