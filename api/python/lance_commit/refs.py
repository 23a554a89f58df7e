"""A table's tags and branches. Unlike pylance's, these are changed through the daemon."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from .protocol._http import Json, route
from .reading._version import Endpoint

Reference: TypeAlias = int | str | tuple[str | None, int | None]
"""A version of the handle's own branch, a tag, or a branch (None for main) and a version of it
(None for its head)."""


def _ask(endpoint: Endpoint, action: str, body: Json, **query: Any) -> Json:
    return endpoint.client.ask(route("table", endpoint.name, action), query, body)


def change(endpoint: Endpoint, action: str, **keys: Any) -> None:
    endpoint.version()  # fails if the name has gone to another table
    body = {key: value for key, value in keys.items() if value is not None}
    endpoint.client.change(route("table", endpoint.name, action), {}, body, None)


def _listed(endpoint: Endpoint, kind: str) -> Iterator[tuple[str, Json]]:
    token = None
    while True:
        page = _ask(endpoint, f"{kind}/list", {}, page_token=token)
        yield from page[kind].items()
        if not (token := page.get("page_token")):
            return


def locate(endpoint: Endpoint, reference: Reference | None) -> tuple[Endpoint, int | None]:
    """The branch, and the version unless it is the head."""
    if isinstance(reference, str):
        tag = _ask(endpoint, "tags/version", {"tag": reference})
        reference = tag.get("branch"), tag["version"]
    if isinstance(reference, tuple):
        return endpoint.on_branch(reference[0]), reference[1]
    return endpoint, reference


def resolve(endpoint: Endpoint, reference: Reference | None) -> tuple[str | None, int]:
    branch, number = locate(endpoint, reference)
    return branch.branch, branch.version().number if number is None else number


class Tags:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def list(self) -> dict[str, dict[str, Any]]:
        """By name: `version`, `branch` and `manifest_size`."""
        return {
            name: {
                "branch": tag.get("branch"),
                "version": tag["version"],
                "manifest_size": tag["manifestSize"],
            }
            for name, tag in _listed(self._endpoint, "tags")
        }

    def get_version(self, tag: str) -> int:
        return resolve(self._endpoint, tag)[1]

    def create(self, tag: str, reference: Reference | None = None) -> None:
        """By default, of the head."""
        branch, version = resolve(self._endpoint, reference)
        change(self._endpoint, "tags/create", tag=tag, version=version, branch=branch)

    def update(self, tag: str, reference: Reference | None = None) -> None:
        branch, version = resolve(self._endpoint, reference)
        change(self._endpoint, "tags/update", tag=tag, version=version, branch=branch)

    def delete(self, tag: str) -> None:
        change(self._endpoint, "tags/delete", tag=tag)


class Branches:
    """`Table.create_branch` makes one."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def list(self) -> dict[str, dict[str, Any]]:
        """By name: `parent_branch`, `parent_version`, `create_at` and `manifest_size`."""
        return {
            name: {
                "parent_branch": branch.get("parentBranch"),
                "parent_version": branch["parentVersion"],
                "create_at": branch["createAt"],
                "manifest_size": branch["manifestSize"],
            }
            for name, branch in _listed(self._endpoint, "branches")
        }

    def delete(self, branch: str) -> None:
        change(self._endpoint, "branches/delete", name=branch)
