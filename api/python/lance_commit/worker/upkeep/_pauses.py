"""Leaves work that fails alone, for longer each time."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import ConflictError
from ._jobs import Lane, NoProgressError

_SECONDS_MIN = 1
_SECONDS_MAX = 600
_CONFLICTS_MAX = 3  # in a row, before they count as failures

_log = logging.getLogger(__package__)


@dataclass
class _Pause:
    until: float
    failures: int = 0
    conflicts: int = 0


class Pauses:
    """Used by one thread."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._pauses: dict[Lane, _Pause] = {}

    def __len__(self) -> int:
        return len(self._pauses)

    def holds(self, lane: Lane) -> bool:
        return lane in self._pauses and self._pauses[lane].until > time.monotonic()

    def failed(self) -> Iterator[Lane]:
        return (lane for lane, pause in self._pauses.items() if pause.failures)

    def forget_old(self) -> None:
        """Such lanes have not been due since."""
        limit = time.monotonic() - _SECONDS_MAX
        self._pauses = {lane: each for lane, each in self._pauses.items() if each.until > limit}

    def clear(self, lane: Lane) -> None:
        self._pauses.pop(lane, None)

    def postpone(self, lane: Lane, seconds: float) -> None:
        self._pauses[lane] = _Pause(time.monotonic() + seconds)

    def fail(self, lane: Lane, error: BaseException) -> None:
        pause = self._pauses.setdefault(lane, _Pause(time.monotonic()))
        cause = str(error) or type(error).__doc__ or type(error).__name__
        # A writer, or the other lane, may have done away with the job's fragments first.
        if isinstance(error, ConflictError | NoProgressError) and pause.conflicts < _CONFLICTS_MAX:
            pause.conflicts += 1
            _log.info("%s: planning again: %s", lane.table, cause)
            return
        seconds = min(_SECONDS_MIN * 2 ** min(pause.failures, 20), _SECONDS_MAX)
        pause.failures += 1
        pause.until = time.monotonic() + seconds
        _log.warning("%s: %s failed, and waits %d s: %s", lane.table, self._work, seconds, cause)
