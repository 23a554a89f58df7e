"""Keys for one table's files, from a daemon that vends them.

Lance renews keys by calling `describe_table` on a namespace, also in the middle of a scan or a
write. So this poses as one, and asks the daemon with the connection's own token and retries."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from lance_namespace import DescribeTableRequest, DescribeTableResponse, LanceNamespace

from ..errors import NotFoundError
from ._http import Client, route

_KEY_OPTIONS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_EXPIRY = "expires_at_millis"
_RENEWAL_MARGIN_S = 120  # Lance asks from 60 seconds before the expiry
# With or without "aws_", these say that the user has chosen an identity.
_OWN_IDENTITY = ("access_key_id", "profile", "role_arn", "skip_signature")


def wants_keys(location: str, own_options: Mapping[str, str]) -> bool:
    chosen = any(key.lower().removeprefix("aws_") in _OWN_IDENTITY for key in own_options)
    return location.startswith("s3://") and not chosen


class VendedKeys(LanceNamespace):  # type: ignore[misc,unused-ignore]
    """Safe across threads. A pickle holds no keys, so each Ray task asks for its own."""

    def __init__(self, client: Client, name: str, branch: str | None) -> None:
        self._client = client
        self._name = name
        self._branch = branch
        self._id = uuid.uuid4().hex
        self._keys: dict[str, str] | None = None  # empty if the daemon vends none

    def __reduce__(self) -> tuple[Any, ...]:
        return VendedKeys, (self._client, self._name, self._branch)

    def current(self) -> dict[str, str]:
        """As storage options."""
        keys = self._keys
        if keys is None or (keys and int(keys[_EXPIRY]) / 1000 < time.time() + _RENEWAL_MARGIN_S):
            keys = self._keys = self._fetch()
        return keys

    def _fetch(self) -> dict[str, str]:
        path = route("table", self._name, "credentials")
        try:
            options = self._client.ask(path, {"branch": self._branch}, {})["storage_options"]
        except NotFoundError as error:
            if error.details.get("reason") == "not_found":  # a daemon from before that route
                return {}
            raise
        return {key: options[key] for key in (*_KEY_OPTIONS, _EXPIRY) if key in options}

    def namespace_id(self) -> str:
        """Lance shares a client of the store among all that give the same id."""
        return self._id

    def describe_table(self, request: DescribeTableRequest) -> DescribeTableResponse:
        return DescribeTableResponse(storage_options=self.current())


def lance_arguments(options: Mapping[str, str] | None, keys: VendedKeys | None) -> dict[str, Any]:
    """For any of Lance's calls that take storage options."""
    current = keys.current() if keys else {}
    if not current:
        return {"storage_options": options}
    options = {**(options or {}), **current}
    return {"storage_options": options, "namespace_client": keys, "table_id": ["table"]}
