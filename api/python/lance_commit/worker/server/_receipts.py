"""Makes a request with a key land once, whichever worker gets its repeat.

Its commit carries a receipt, which the daemon records with the version and accepts once. So the
work is simply tried. Only if it commits nothing do we ask whether it had been done before."""

import base64
import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ...errors import (
    AuthenticationError,
    CommitdError,
    InvalidInputError,
    OutcomeUnknownError,
    PermissionDeniedError,
    UnavailableError,
)
from ...protocol._http import Json
from ...protocol._rows import Integers
from ...reading._version import Endpoint
from ...table import Table
from ...writing._draft import Change, Commit
from ...writing._matching import Matches
from ...writing._update_rows import Edit
from ...writing._workers import Workers
from ._call import Call
from ._refusals import RefusalError

R = TypeVar("R")

_KEY_BYTES_MAX = 256


class Counts(NamedTuple):
    inserted: int = 0
    updated: int = 0
    deleted: int = 0


@dataclass(frozen=True)
class Outcome:
    version: int
    counts: Counts
    replayed: bool = False
    warnings: Sequence[Json] = ()


class Receipt(NamedTuple):
    key: str
    digest: str  # of the request, so that a key that is used for another is noticed


def key_of(call: Call) -> str | None:
    key = call.request.headers.get("Idempotency-Key")
    if key is not None and not (key.isprintable() and 0 < len(key.encode()) <= _KEY_BYTES_MAX):
        raise InvalidInputError(f"Idempotency-Key: expected 1 to {_KEY_BYTES_MAX} bytes of text")
    return key


def _digest(call: Call, content: bytes) -> str:
    action = call.request.path.rstrip("/").rpartition("/")[2]
    head = repr((action, sorted(call.request.query.items()))).encode()
    return base64.b64encode(hashlib.sha256(head + content).digest()[:16]).decode()


def for_rows(call: Call, key: str | None, body_digest: bytes) -> Receipt | None:
    return None if key is None else Receipt(key, _digest(call, body_digest))


def for_arguments(call: Call) -> Receipt | None:
    """LanceDB repeats a request without rows under the same x-request-id, also after a timeout."""
    key, digest = key_of(call), _digest(call, call.content)
    if key is None and call.from_lancedb:
        key = f"lancedb {ascii(call.request.headers['x-request-id'])[1:-1][:128]} {digest}"
    return None if key is None else Receipt(key, digest)


@dataclass
class Attempt:
    """One call of the client, which serves the requests that have these receipts. They must be in
    the commit with their counts, so the attempt watches the client's work."""

    receipts: Sequence[Receipt | None]
    count: Callable[["Attempt"], Sequence[Counts]] = lambda attempt: [attempt.edited]
    last: str | None = None  # if the call may make several commits, the operation of its last
    edited: Counts = field(default_factory=Counts)
    matched: list[Integers] = field(default_factory=list)  # positions in an upsert's input
    may_have_landed: bool = False
    warnings: list[Json] = field(default_factory=list)

    def note(self, results: Sequence[object]) -> bool:
        """Returns whether they are a change to rows, and not some search on the way to it."""
        if edits := [each for each in results if isinstance(each, Edit)]:
            totals = zip(*((e.inserted, e.moved, e.deleted) for e in edits), strict=True)
            self.edited = Counts(*map(sum, totals))
        return bool(edits)

    def to_json(self) -> list[Json]:
        pairs = zip(self.receipts, self.count(self), strict=True)
        return [{**each._asdict(), "counts": counts} for each, counts in pairs if each]


_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


class CountingWorkers(Workers):
    def by_fragments(self, change: Change, work: Callable[[Change], R]) -> list[R]:
        results = super().by_fragments(change, work)
        if attempt := _attempt.get():
            attempt.note(results)
        return results

    def join(self, change: Change, held: Any, keys: Any, matched: Any, *rest: Any) -> list[Any]:
        positions = []

        def watched(part: Change, matches: Matches) -> Any:
            positions.append(matches.positions)
            return matched(part, matches)

        results: list[Any] = super().join(change, held, keys, watched, *rest)
        if (attempt := _attempt.get()) and attempt.note(results):
            attempt.matched = positions
        return results


class ReceiptEndpoint(Endpoint):
    def commit(self, body: Json, key: str) -> Json:
        attempt = _attempt.get()
        if attempt is None or attempt.last not in (None, body["operation"]):
            return super().commit(body, key)
        if any(attempt.receipts):
            body = {**body, "receipts": attempt.to_json()}
        before, attempt.may_have_landed = attempt.may_have_landed, True
        try:
            reply = super().commit(body, key)
        except CommitdError as error:
            attempt.may_have_landed = before or isinstance(error, OutcomeUnknownError)
            raise
        attempt.warnings += reply.get("warnings", [])
        return reply


@contextlib.contextmanager
def _watching(attempt: Attempt) -> Iterator[None]:
    restore = _attempt.set(attempt)
    try:
        yield
    except Exception as error:
        # Any other error would invite the client to send the rows again.
        if attempt.may_have_landed and not isinstance(error, OutcomeUnknownError):
            raise OutcomeUnknownError(f"the change may have been made: {error}") from error
        raise
    finally:
        _attempt.reset(restore)


def _earlier(table: Table, receipts: Sequence[Receipt | None]) -> list[Outcome | Exception | None]:
    if not (asked := [{"key": each.key} for each in receipts if each]):
        return [None] * len(receipts)
    reply = table._endpoint.ask("receipts", {"receipts": asked})
    found = {each["key"]: each for each in reply["receipts"]}

    def answer(receipt: Receipt | None) -> Outcome | Exception | None:
        if receipt is None or (first := found.get(receipt.key)) is None:
            return None
        if first["digest"] != receipt.digest:
            return RefusalError(
                "idempotency_key_reused",
                f"this Idempotency-Key committed another request as version {first['version']}; "
                "give each request a key of its own",
            )
        return Outcome(first["version"], Counts(*first["counts"]), replayed=True)

    return list(map(answer, receipts))


def concerns_all(error: Exception) -> bool:
    """Whether any request of the caller for that table would have got it."""
    kinds = AuthenticationError | PermissionDeniedError | UnavailableError | OutcomeUnknownError
    return isinstance(error, kinds | OSError)


def run(table: Table, attempt: Attempt, work: Callable[[], Commit]) -> list[Outcome | Exception]:
    """What became of each of the attempt's requests."""
    results: list[Outcome | Exception]
    try:
        with _watching(attempt):
            version = work().version
    except Exception as error:
        results = [error] * len(attempt.receipts)
        if concerns_all(error):
            return results
    else:
        results = [Outcome(version, c, warnings=attempt.warnings) for c in attempt.count(attempt)]
        if attempt.may_have_landed:
            return results
    earlier = _earlier(table, attempt.receipts)
    return [first or result for first, result in zip(earlier, results, strict=True)]


def run_one(table: Table, attempt: Attempt, work: Callable[[], Commit]) -> Outcome:
    (result,) = run(table, attempt, work)
    if isinstance(result, Exception):
        raise result
    return result
