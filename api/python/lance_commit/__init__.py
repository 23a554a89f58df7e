"""Reads and writes Lance tables through lance-commitd. Start with `connect`."""

from ._columns import Alteration
from ._draft import Commit
from ._filters import is_assigned
from .connection import Connection, connect
from .errors import (
    AlreadyExistsError,
    AuthenticationError,
    CommitdError,
    ConflictError,
    ConversionError,
    ExtensionMismatchError,
    InvalidInputError,
    NotFoundError,
    OutcomeUnknownError,
    PermissionDeniedError,
    PolicyViolationError,
    PolicyWarning,
    SchemaMismatchError,
    TypeMismatchError,
    UnavailableError,
    UnsupportedError,
    UpgradeBlockedError,
)
from .merge_insert import MergeInsertBuilder
from .scanner import Scanner
from .snapshot import Snapshot, sql
from .table import Table

__all__ = [
    "AlreadyExistsError",
    "Alteration",
    "AuthenticationError",
    "Commit",
    "CommitdError",
    "ConflictError",
    "Connection",
    "ConversionError",
    "ExtensionMismatchError",
    "InvalidInputError",
    "MergeInsertBuilder",
    "NotFoundError",
    "OutcomeUnknownError",
    "PermissionDeniedError",
    "PolicyViolationError",
    "PolicyWarning",
    "Scanner",
    "SchemaMismatchError",
    "Snapshot",
    "Table",
    "TypeMismatchError",
    "UnavailableError",
    "UnsupportedError",
    "UpgradeBlockedError",
    "connect",
    "is_assigned",
    "sql",
]
