"""What the client raises. A refusal keeps the daemon's message."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import pyarrow as pa


class CommitdError(Exception):
    """The base of the package's errors. `details` is the daemon's whole reply, if it gave one."""

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = dict(details or {})
        self.reason: str | None = self.details.get("reason")
        self.field: str | None = self.details.get("field")
        self.request_id: str | None = self.details.get("instance")
        self.retryable = bool(self.details.get("retryable"))
        self.violations: list[dict[str, Any]] = self.details.get("violations", [])


class InvalidInputError(CommitdError, ValueError):
    """The request or its data is at fault."""


class SchemaMismatchError(InvalidInputError):
    """The input's columns do not fit the table."""


class TypeMismatchError(SchemaMismatchError):
    """A column has another type than the table's."""


class ExtensionMismatchError(SchemaMismatchError):
    """A column has another extension identity than the table's."""


class ConversionError(InvalidInputError):
    """Values do not fit the layout or type that was asked for."""


class DuplicateKeyError(InvalidInputError):
    """Two rows would have one key. `key` has its value for each column."""

    @classmethod
    def of(cls, message: str, key: Mapping[str, Any]) -> Self:
        """`{key}` in the message stands for the key."""
        shown = ", ".join(f"{name} = {value!r:.200}" for name, value in key.items())
        return cls(message.replace("{key}", shown), {"reason": "duplicate_key", "key": dict(key)})

    @property
    def key(self) -> dict[str, Any]:
        return dict(self.details.get("key", {}))


class UpgradeBlockedError(InvalidInputError):
    """The table cannot get semantic types; `violations` lists why."""


class PolicyViolationError(CommitdError):
    """The table's policy forbids the change; `violations` lists the rules."""


class AuthenticationError(CommitdError):
    """The token is missing or unknown."""


class PermissionDeniedError(CommitdError):
    """The token's role does not allow the request."""


class NotFoundError(CommitdError):
    """There is no such table, namespace, version or tag."""


class AlreadyExistsError(CommitdError):
    """The name is taken."""


class UnsupportedError(CommitdError):
    """The table or the request needs something that is not implemented."""


class ConflictError(CommitdError):
    """Another commit got in the way, and redoing the work was not possible or did not help."""


class UnavailableError(CommitdError):
    """The daemon or its storage could not be reached. Nothing was committed."""


class OutcomeUnknownError(CommitdError):
    """The change may or may not have been made. Look at the table before repeating it."""


class PolicyWarning(UserWarning):
    """A commit was accepted although it breaks a policy in `warn` mode."""


_BY_REASON: dict[str, type[CommitdError]] = {
    "conflict": ConflictError,
    "extension_mismatch": ExtensionMismatchError,
    "outcome_unknown": OutcomeUnknownError,
    "policy_violation": PolicyViolationError,
    "schema_mismatch": SchemaMismatchError,
    "type_mismatch": TypeMismatchError,
    "upgrade_blocked": UpgradeBlockedError,
}
_BY_STATUS: dict[int, type[CommitdError]] = {
    400: InvalidInputError,
    401: AuthenticationError,
    403: PermissionDeniedError,
    404: NotFoundError,
    406: UnsupportedError,
    413: InvalidInputError,
    429: UnavailableError,
    503: UnavailableError,
}


def from_reply(status: int, reply: Mapping[str, Any]) -> CommitdError:
    """The error that stands for one of the daemon's refusals."""
    reason = reply["reason"]
    fallback = AlreadyExistsError if reason.endswith("_exists") else CommitdError
    kind = _BY_REASON.get(reason) or _BY_STATUS.get(status, fallback)
    return kind(reply["error"], reply)


def without_source_lines(message: str) -> str:
    """Lance's messages name places in its own source."""
    return re.sub(r",? (location: )?\S+\.rs:\d+:\d+", "", message)


@contextlib.contextmanager
def blaming_input() -> Iterator[None]:
    """Around calls to pylance, where only the text tells bad input from a fault in storage."""
    try:
        yield
    except CommitdError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        if not re.search("Invalid user input|Invalid argument|Schema error", str(error)):
            raise
        raise InvalidInputError(without_source_lines(str(error))) from error
