"""One attempt at a commit, and the loop that redoes the work after a conflict."""

import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypedDict

from ..errors import (
    CommitdError,
    ConflictError,
    InvalidInputError,
    OutcomeUnknownError,
    PolicyViolationError,
    PolicyWarning,
)
from ..protocol._http import Json, backoff
from ..reading._version import Endpoint, Version
from ._files import Files

ATTEMPTS = 20

_log = logging.getLogger(__package__)


@dataclass(frozen=True)
class Commit:
    """What a write did. If there was nothing to do, `version` is the one that it looked at."""

    version: int
    rows_inserted: int = 0
    rows_updated: int = 0
    rows_deleted: int = 0

    def __getitem__(self, key: str) -> int:
        """By the keys of the dicts that pylance's writes return."""
        return {
            "num_inserted_rows": self.rows_inserted,
            "num_updated_rows": self.rows_updated,
            "num_rows_updated": self.rows_updated,
            "num_deleted_rows": self.rows_deleted,
        }[key]


class CommitOptions(TypedDict, total=False):
    message: str
    """Shown in the table's history."""
    conversions: Sequence[Mapping[str, Any]]
    """Explicit changes of extension identity, each with `field`, `from` and `to`."""
    conflict_retries: int
    """How often to redo the work after a conflict. Default: 19."""
    retry_timeout: timedelta
    """For how long to do so. Default: without a limit."""


_SENT_OPTIONS = ("message", "conversions")


def _without_none(keys: Mapping[str, Any]) -> Json:
    return {key: value for key, value in keys.items() if value is not None}


class Draft:
    """Leaving the `with` block removes the files, unless they were or may have been committed."""

    def __init__(self, endpoint: Endpoint, files: Files, options: CommitOptions) -> None:
        if unknown := options.keys() - CommitOptions.__annotations__.keys():
            raise InvalidInputError(f"unknown option: {', '.join(sorted(unknown))}")
        self.endpoint = endpoint
        self.files = files
        self.options = options
        self.common: Json = {
            "table_uid": endpoint.uid,
            **{key: options.get(key) for key in _SENT_OPTIONS},
        }
        self._keep_files = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._keep_files:
            self.files.discard()

    def _body(self, operation: str, keys: Json) -> Json:
        return _without_none({"operation": operation, **self.common, **keys})

    def check(self, operation: str, **keys: Any) -> Json:
        reply = self.endpoint.ask("commit", self._body(operation, keys), dry_run=True)
        self._note_upsert_key(operation, reply)
        return reply

    def _note_upsert_key(self, operation: str, reply: Json) -> None:
        if operation == "append":
            self.endpoint.upsert_key = reply.get("upsert_key", [])

    def commit(self, operation: str, **keys: Any) -> int:
        self._keep_files = True  # also if the wait is interrupted
        try:
            reply = self.endpoint.commit(self._body(operation, keys), uuid.uuid4().hex)
        except CommitdError as error:
            self._keep_files = isinstance(error, OutcomeUnknownError)
            raise
        self._note_upsert_key(operation, reply)
        for finding in reply.get("warnings", []):
            if "rule" in finding:
                warnings.warn(finding["message"], PolicyWarning, stacklevel=2)
            else:
                _log.warning("%s: %s", self.endpoint.name, finding["message"])
        return int(reply["version"])


class Change(Draft):
    """A draft whose work is based on one version."""

    def __init__(self, base: Version, options: CommitOptions) -> None:
        store = base.endpoint.store(base.location, base.storage_options)
        files = Files(store, base.info["data_storage_version"])
        super().__init__(base.endpoint, files, options)
        self.base = base
        self.common["read_version"] = base.number


def check_update(base: Version, options: CommitOptions, schema: Json) -> None:
    """A dry run of the input's schema, unless the last one was the same. A conflict that can be
    resolved is left to the commit."""
    question = None if options.get("conversions") else (base.table_schema, schema)
    if question is not None and question == base.endpoint.last_update:
        return
    try:
        Change(base, options).check("update", schema=schema)
        base.endpoint.last_update = question
    except ConflictError as error:
        if not error.retryable:
            raise


def worth_redoing(error: ConflictError, base: Version) -> bool:
    """A conflict with a version that the work had seen would only happen again."""
    return (
        error.retryable and error.details.get("conflicting_version", base.number + 1) > base.number
    )


def _missed_a_key(error: PolicyViolationError, base: Version) -> bool:
    """Whether the table got another unique key while the work was being done."""
    return any(each.get("rule") == "unique_key" for each in error.violations) and (
        base.endpoint.version().info.get("unique_keys") != base.info.get("unique_keys")
    )


def run(
    endpoint: Endpoint,
    options: CommitOptions,
    work: Callable[[Change], Commit],
    head: Version | None = None,
    pauses: Iterator[float] | None = None,
) -> Commit:
    """Does `work` on the head, which the caller may have in hand, and again after a conflict."""
    pauses, attempts = pauses or backoff(), options.get("conflict_retries", ATTEMPTS - 1) + 1
    deadline = time.monotonic() + options.get("retry_timeout", timedelta.max).total_seconds()
    while True:
        with Change(head or endpoint.version(), options) as change:
            try:
                return work(change)
            except ConflictError as error:
                attempts -= 1
                if (
                    attempts <= 0
                    or time.monotonic() > deadline
                    or not worth_redoing(error, change.base)
                ):
                    raise
            except PolicyViolationError as error:
                if not _missed_a_key(error, change.base):
                    raise
        head = None
        time.sleep(next(pauses))
