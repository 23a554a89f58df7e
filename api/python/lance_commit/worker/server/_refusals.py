"""Errors as replies, in the daemon's form.

LanceDB repeats a request after 409, 429, 500, 502, 503 and 504, and nothing marks the repeat of an
insert. So a change gets one of those only if it is certain that nothing was committed."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from aiohttp import web

from ... import errors


class RefusalError(errors.CommitdError):
    """One that only the server makes."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message, {"reason": reason})


OUTCOME_UNKNOWN = 424  # Failed Dependency, which no client repeats by itself

# The HTTP status and the Lance Namespace error code.
_BY_REASON = {
    "idempotency_key_reused": (400, 13),
    "method_not_allowed": (405, 0),
    "timeout": (408, 17),
    "table_damaged": (409, 19),
    "too_large": (413, 13),
    "unsupported_media_type": (415, 13),
    "busy": (429, 21),
}
# The same, and the reason if the error has none. The first class that fits counts.
_BY_CLASS = [
    (errors.OutcomeUnknownError, OUTCOME_UNKNOWN, 17, "outcome_unknown"),
    (errors.SchemaMismatchError, 400, 20, "schema_mismatch"),
    (errors.InvalidInputError, 400, 13, "invalid_input"),
    (errors.PolicyViolationError, 400, 13, "policy_violation"),
    (errors.AuthenticationError, 401, 16, "unauthenticated"),
    (errors.PermissionDeniedError, 403, 15, "permission_denied"),
    (errors.NotFoundError, 404, 4, "table_not_found"),
    (errors.UnsupportedError, 406, 0, "unsupported_operation"),
    (errors.AlreadyExistsError, 409, 7, "index_exists"),
    (errors.ConflictError, 409, 14, "conflict"),
    (errors.UnavailableError, 503, 17, "unavailable"),
    (errors.CommitdError, 500, 18, "internal"),
]


@contextlib.contextmanager
def blaming_request() -> Iterator[None]:
    """pylance and pyarrow raise these for arguments, SQL and values. A fault in storage that comes
    through a stream of batches has such a class too, and only its text tells."""
    try:
        yield
    except errors.CommitdError:
        raise
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        if re.search(r"LanceError\(IO\)|Not found: |corrupt file", str(error)):
            raise OSError(str(error)) from error
        raise errors.InvalidInputError(errors.without_source_lines(str(error))) from error


def status_for_lancedb(status: int, body: Mapping[str, Any]) -> int:
    if body.get("reason") == "outcome_unknown":
        return OUTCOME_UNKNOWN
    # It would repeat a 409 in vain, and it knows a name that is taken by a 400. Only of a branch
    # does it expect a 409.
    is_final = status == 409 and not body.get("retryable")
    return 400 if is_final and body.get("reason") != "branch_exists" else status


def reply_to(error: errors.CommitdError, from_lancedb: bool) -> web.Response:
    status, code, reason = next(row[1:] for row in _BY_CLASS if isinstance(error, row[0]))
    reason = error.reason or reason
    status, code = _BY_REASON.get(reason, (status, code))
    body = {"code": code, **error.details, "reason": reason, "error": str(error)}
    body["retryable"] = status in (429, 503) or (status == 409 and error.retryable)
    if from_lancedb:
        status = status_for_lancedb(status, body)
    headers = {"Retry-After": "1"} if status in (429, 503) else {}
    headers |= {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return web.json_response(body, status=status, headers=headers)
