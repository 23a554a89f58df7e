"""Decides which table is tended next, and leaves failing ones alone for a while."""

import logging
import random
import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from ...connection import Connection
from ...errors import CommitdError, ConflictError, NotFoundError, UnavailableError
from ._jobs import Jobs, Lane, NoProgressError, TableTakenError

_TABLES_PER_LIST = 1000
_BUSY_SPEEDUP = 10  # the daemon is asked this many times as often while tables are due
_BUSY_INTERVALS = 3  # and for this many intervals afterwards
_SHORT_LIST = 50
_TAKEN_SECONDS = 2
_BACKOFF_SECONDS_MIN = 1
_BACKOFF_SECONDS_MAX = 600
_CONFLICTS_MAX = 3  # in a row, before they count as failures
_SURVEY_SECONDS = 60
_FAILED_SURVEYS_MAX = 3

_log = logging.getLogger(__package__)


@dataclass
class _Pause:
    until: float
    failures: int = 0
    conflicts: int = 0


class Scheduler:
    """Used by one thread. The jobs run on others."""

    def __init__(
        self,
        connection: Connection,
        jobs: Jobs,
        width: int,
        interval: float,
        stop: threading.Event,
    ) -> None:
        self._client = connection._client
        self._jobs = jobs
        self._width = width
        self._interval = interval
        self._stop = stop
        self._waiting: dict[bool, deque[Lane]] = {False: deque(), True: deque()}  # by `large`
        self._running: dict[Future[bool], Lane] = {}
        self._pauses: dict[Lane, _Pause] = {}
        self._pool = ThreadPoolExecutor(2 * width, "upkeep")

    def _ask(self, **query: object) -> tuple[list[Lane], bool]:
        """The lanes that have jobs, and whether the daemon has looked at every table."""
        limit = _TABLES_PER_LIST + len(self._pauses)
        reply = self._client.ask("/v1/upkeep", {"limit": limit, "wait": 0, **query})
        lanes = [
            Lane(table["table"], large)
            for table in reply["tables"]
            for large in (False, True)
            if table["large_jobs" if large else "small_jobs"]
        ]
        return lanes, reply["complete"]

    def _enqueue(self, lanes: list[Lane]) -> None:
        """A lane keeps its place, so that the busiest tables cannot starve the others. But the
        most urgent ones do not wait behind a long line either."""
        now = time.monotonic()
        for lane in [k for k, v in self._pauses.items() if v.until + _BACKOFF_SECONDS_MAX < now]:
            del self._pauses[lane]
        running = set(self._running.values())
        for large, line in self._waiting.items():
            ready = [
                lane
                for lane in lanes
                if lane.large == large
                and lane not in running
                and (lane not in self._pauses or self._pauses[lane].until <= now)
            ]
            still_due = set(ready)
            kept = [lane for lane in line if lane in still_due]
            self._waiting[large] = deque(dict.fromkeys([*kept[:1], *ready[:1], *kept, *ready]))

    def _start_jobs(self) -> None:
        for large, line in self._waiting.items():
            running = sum(lane.large == large for lane in self._running.values())
            for _ in range(min(self._width - running, len(line))):
                lane = line.popleft()
                self._running[self._pool.submit(self._jobs.run, lane)] = lane

    def _conclude(self, lane: Lane, error: BaseException | None) -> None:
        pause, now = self._pauses.pop(lane, _Pause(0)), time.monotonic()
        if error is None or (
            isinstance(error, NotFoundError) and error.reason == "table_not_found"
        ):
            return
        self._pauses[lane] = pause
        if isinstance(error, TableTakenError):
            pause.until = now + _TAKEN_SECONDS * random.uniform(0.5, 1)
            return
        # A writer, or the other lane, may have done away with the job's fragments first.
        if isinstance(error, ConflictError | NoProgressError) and pause.conflicts < _CONFLICTS_MAX:
            pause.conflicts += 1
            _log.info("%s: planning again: %s", lane.table, str(error) or "nothing was left to do")
            return
        seconds = min(_BACKOFF_SECONDS_MIN * 2 ** min(pause.failures, 20), _BACKOFF_SECONDS_MAX)
        pause.failures += 1
        pause.until = now + seconds
        cause = str(error) or type(error).__doc__ or type(error).__name__
        _log.warning("%s: upkeep failed, and waits %d s: %s", lane.table, seconds, cause)

    def _work(self, seconds: float) -> None:
        """Keeps the threads supplied for that long."""
        deadline = time.monotonic() + seconds
        while not self._stop.is_set() and (left := deadline - time.monotonic()) > 0:
            self._start_jobs()
            if not self._running:
                self._stop.wait(left)
                return
            for future in wait(self._running, left, FIRST_COMPLETED).done:
                lane, error = self._running.pop(future), future.exception()
                self._conclude(lane, error)
                # A busy table has new fragments by now, and each one slows its readers.
                if error is None and future.result():
                    self._waiting[lane.large].append(lane)

    def serve(self, insist: bool) -> None:
        """Until `stop`. If the daemon refuses the first request, that is raised unless `insist`."""
        busy_until, refusals = 0.0, 0
        with self._pool:
            while not self._stop.is_set():
                try:
                    self._enqueue(self._ask()[0])
                except CommitdError as error:
                    if not insist and not isinstance(error, UnavailableError):
                        raise
                    _log.warning("cannot ask which tables are due: %s", error)
                    self._enqueue([])
                    self._work(min(self._interval * 2**refusals, _SURVEY_SECONDS))
                    refusals = min(refusals + 1, 20)
                    continue
                insist, refusals = True, 0
                waiting = sum(map(len, self._waiting.values()))
                if waiting or any(not lane.large for lane in self._running.values()):
                    busy_until = time.monotonic() + _BUSY_INTERVALS * self._interval
                busy = time.monotonic() < busy_until
                # A long list takes a while to send, and does not run out soon.
                quick = busy and waiting < _SHORT_LIST
                self._work(self._interval / (_BUSY_SPEEDUP if quick else 1))

    def drain(self) -> bool:
        """Until nothing is due but what has failed. False if anything did."""
        with self._pool:
            fresh, failed_surveys = True, 0
            while not self._stop.is_set():
                asked_at = time.monotonic()
                lanes, complete = self._ask(fresh=fresh, wait=_SURVEY_SECONDS)
                fresh = False
                failed = {lane for lane, pause in self._pauses.items() if pause.failures}
                lanes = [lane for lane in lanes if lane not in failed]
                if not lanes and not self._running:
                    if complete:
                        return not failed
                    # The daemon answers early only if its survey has ended.
                    fresh = time.monotonic() - asked_at < _SURVEY_SECONDS / 2
                    if (failed_surveys := failed_surveys + fresh) == _FAILED_SURVEYS_MAX:
                        _log.warning("the daemon could not read every table; see its log")
                        return False
                self._enqueue(lanes)
                self._work(self._interval / (_BUSY_SPEEDUP if len(lanes) < _SHORT_LIST else 1))
        return False
