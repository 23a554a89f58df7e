"""Lets work that gives many fragments a new file finish beside steady writers.

Such a commit conflicts with nearly any other, so doing all of it again would lose again. A file has
a value for every physical row, and rows are only ever deleted from a fragment. So it stays valid
while the columns that it was computed from do, and a later attempt writes only the files of new and
changed fragments. Attempts therefore get shorter, and the daemon is then asked to hold the other
writers for the last one."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ..errors import ConflictError
from ..protocol import _schema
from ..protocol._http import Json
from ..protocol._rows import Integers
from ..reading._version import Endpoint, Version
from . import _draft
from ._draft import Change, Commit, CommitOptions
from ._files import Files

_SHORT_ATTEMPT_SECONDS = 1.0  # the daemon's first hold

Reads = Callable[[str], bool]
"""Whether the new values depend on that top-level column."""


@dataclass(frozen=True)
class Written:
    path: str
    addresses: Integers | None = None  # the rows that got a value, if not all did
    keys: Sequence[pa.RecordBatch] = ()  # those rows' new keys, if it writes a unique key's column


def paths_of(fragments: Sequence[Json]) -> dict[int, Written]:
    """From fragments that have the new file as their last."""
    return {fragment["id"]: Written(fragment["files"][-1]["path"]) for fragment in fragments}


def mentioned_in(texts: Iterable[str] | None) -> Reads | None:
    """The columns that those SQL expressions or paths may read; without any, all. None if their
    values depend on more than a fragment's own columns."""
    text = " ".join(texts or ()).lower()
    if "_rowoffset" in text or "is_assigned" in text or "_row_last_updated" in text:
        return None
    # A name with other characters may be spelled with escapes.
    return lambda name: texts is None or not name.isidentifier() or name.lower() in text


def unchanged(
    earlier: Version, later: Version, fragment_ids: Iterable[int], reads: Reads
) -> set[int]:
    """Those of the earlier version's fragments that the later one, which has the same schema, has
    with the same files for those columns."""
    read = [node for node in later.table_schema["fields"] if reads(node["name"])]
    field_ids = {field_id for field_id, _ in _schema.paths(read)}

    def sources(version: Version, fragment_id: int) -> dict[int, str]:
        files = version.fragment(fragment_id).metadata.files
        return {i: str(file.path) for file in files for i in file.fields if i in field_ids}

    present = (i for i in fragment_ids if i in later.view_by_fragment)
    return {i for i in present if sources(earlier, i) == sources(later, i)}


class Redo:
    """The files of one write, across its attempts."""

    def __init__(self, reads: Reads | None) -> None:
        self._reads = reads
        self._version: Version | None = None  # for which `_written` holds
        self._written: dict[int, Written | None] = {}  # None for a fragment that needs no file
        self._files: Files | None = None  # that no attempt owns
        self._last_seconds: float | None = None
        self._holds_writers = False

    @property
    def is_first(self) -> bool:
        """Whether no attempt has got as far as its files."""
        return self._last_seconds is None

    def forget(self) -> None:
        """The next attempt does all the work again."""
        self._version = None

    def _still_valid(self, version: Version) -> dict[int, Written | None]:
        earlier = self._version
        if earlier is None or self._reads is None:
            return {}
        if any(earlier.info.get(key) != version.info.get(key) for key in ("schema", "unique_keys")):
            return {}
        same = unchanged(earlier, version, self._written, self._reads)
        # The keys of a commit must be those of its live rows alone.
        return {
            i: file for i, file in self._written.items() if i in same and not (file and file.keys)
        }

    def files(
        self,
        change: Change,
        write: Callable[[Change], Mapping[int, Written]],
        fragment_ids: Sequence[int] | None = None,
    ) -> dict[int, Written]:
        """The files for those fragments, by default all. `write` makes the ones that are missing,
        for the fragments that its `base` shows. Call it once in each attempt, before the commit."""
        base, started = change.base, time.monotonic()
        wanted = list(base.view_by_fragment if fragment_ids is None else fragment_ids)
        valid = self._still_valid(base)
        valid = {i: valid[i] for i in wanted if i in valid}
        spoiled = replace(change.files, written=[])
        for i, written in self._written.items():
            if written is not None and i not in valid:
                spoiled.note_data_file(written.path)
        spoiled.discard()

        missing = [i for i in wanted if i not in valid]
        if missing or not valid:
            part = copy.copy(change)
            part.base = base if len(missing) == len(base.view_by_fragment) else base.part(missing)
            valid |= dict.fromkeys(missing) | dict(write(part))
        self._version, self._written = base, valid
        self._note_duration(time.monotonic() - started)
        change.common["hold_writers"] = self._holds_writers or None
        return {i: written for i in wanted if (written := valid[i]) is not None}

    def _note_duration(self, seconds: float) -> None:
        """Others should wait only for an attempt that is short, or as short as it will get."""
        last, self._last_seconds = self._last_seconds, seconds
        if last is not None and (seconds < _SHORT_ATTEMPT_SECONDS or seconds > last / 2):
            self._holds_writers = True

    def attempt(self, change: Change, work: "Callable[[Change, Redo], Commit]") -> Commit:
        if self._files is not None:
            change.files.written, self._files = self._files.written, None
        try:
            return work(change, self)
        except ConflictError:
            self._files, change.files.written = replace(change.files), []
            raise
        except BaseException:
            self._written = {}  # their files go with the attempt's
            raise

    def discard(self) -> None:
        if self._files is not None:
            self._files.discard()


def run(
    endpoint: Endpoint,
    options: CommitOptions,
    reads: Reads | None,
    work: Callable[[Change, Redo], Commit],
    head: Version | None = None,
) -> Commit:
    """As `_draft.run`. Without `reads`, no file is used again."""
    redo = Redo(reads)
    try:
        # A pause would only let more fragments arrive, or waste the hold.
        return _draft.run(
            endpoint, options, lambda change: redo.attempt(change, work), head, itertools.repeat(0)
        )
    finally:
        redo.discard()
