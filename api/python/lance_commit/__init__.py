"""Reads and writes Lance tables through lance-commitd. Start with `connect`."""

from .connection import Connection, connect
from .errors import (
    AlreadyExistsError,
    AuthenticationError,
    CommitdError,
    ConflictError,
    ConversionError,
    DuplicateKeyError,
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
from .reading._selection import is_assigned
from .rows import Fragment
from .scanner import Scanner
from .snapshot import Snapshot, sql
from .table import Table
from .writing._alter import Alteration
from .writing._draft import Commit

__all__ = [
    "AlreadyExistsError",
    "Alteration",
    "AuthenticationError",
    "Commit",
    "CommitdError",
    "ConflictError",
    "Connection",
    "ConversionError",
    "DuplicateKeyError",
    "ExtensionMismatchError",
    "Fragment",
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
