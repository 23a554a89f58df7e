"""How the client reaches a table's files."""

from collections.abc import Mapping
from typing import Any

from lance.file import LanceFileSession

from ._keys import VendedKeys, lance_arguments
from ._lazy import lazy

_STORE_ENDPOINTS = ("endpoint", "endpoint_url", "endpoint_url_s3")  # each also with "aws_"


def options_for_lance(options: Mapping[str, str]) -> dict[str, str] | None:
    """Most of the time to make a client goes on loading certificates, which HTTP has no use for."""
    endpoints = {key.lower(): value for key, value in options.items() if "endpoint" in key.lower()}
    names_the_store = any(key.removeprefix("aws_") in _STORE_ENDPOINTS for key in endpoints)
    if names_the_store and all(url.startswith("http://") for url in endpoints.values()):
        return {"disable_system_certificates": "true", **options}
    return dict(options) or None


class Store:
    """A table's folder. Making a client for S3 takes longer than writing a small file, so one
    is kept."""

    def __init__(
        self, location: str, options: Mapping[str, str], keys: VendedKeys | None = None
    ) -> None:
        self.location = location
        self.keys = keys
        self.options = dict(options) or None

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.location, self.options or {}, self.keys)

    @lazy
    def client(self) -> LanceFileSession:
        options = options_for_lance(self.options or {})
        return LanceFileSession(self.location, **lance_arguments(options, self.keys))
