"""Decides which table is tended next."""

import logging
import random
import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ...connection import Connection
from ...errors import CommitdError, NotFoundError, UnavailableError
from ._jobs import Done, IndexJobError, Jobs, Lane, TableTakenError
from ._pauses import Pauses

_TABLES_PER_LIST = 1000
_BUSY_SPEEDUP = 10  # the daemon is asked this many times as often while tables are due
_BUSY_INTERVALS = 3  # and for this many intervals afterwards
_SHORT_LIST = 50
_TAKEN_SECONDS = 2
_SURVEY_SECONDS = 60
_FAILED_SURVEYS_MAX = 3

_log = logging.getLogger(__package__)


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
        self._running: dict[Future[Done], Lane] = {}
        self._pauses = Pauses("upkeep")
        # Apart, since an index that cannot be built must not keep a table from being compacted.
        self._index_pauses = Pauses("indexing")
        self._due_for_rewrite: set[str] = set()  # as last listed
        self._pool = ThreadPoolExecutor(2 * width, "upkeep")

    def _ask(self, **query: object) -> tuple[list[Lane], bool]:
        """The lanes that have jobs, and whether the daemon has looked at every table."""
        limit = _TABLES_PER_LIST + len(self._pauses) + len(self._index_pauses)
        reply = self._client.ask("/v1/upkeep", {"limit": limit, "wait": 0, **query})
        self._due_for_rewrite = {t["table"] for t in reply["tables"] if t["due"] != ["index"]}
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
        self._pauses.forget_old()
        self._index_pauses.forget_old()
        running = set(self._running.values())
        for large, line in self._waiting.items():
            ready = [
                lane
                for lane in lanes
                if lane.large == large
                and lane not in running
                and not self._pauses.holds(lane)
                and (lane.table in self._due_for_rewrite or not self._index_pauses.holds(lane))
            ]
            still_due = set(ready)
            kept = [lane for lane in line if lane in still_due]
            self._waiting[large] = deque(dict.fromkeys([*kept[:1], *ready[:1], *kept, *ready]))

    def _start_jobs(self) -> None:
        for large, line in self._waiting.items():
            running = sum(lane.large == large for lane in self._running.values())
            for _ in range(min(self._width - running, len(line))):
                lane = line.popleft()
                with_indices = not self._index_pauses.holds(lane)
                self._running[self._pool.submit(self._jobs.run, lane, with_indices)] = lane

    def _conclude(self, lane: Lane, job: Future[Done]) -> None:
        error, pauses = job.exception(), self._pauses
        if isinstance(error, IndexJobError):
            error, pauses = error.__cause__, self._index_pauses
        if isinstance(error, TableTakenError):
            pauses.postpone(lane, _TAKEN_SECONDS * random.uniform(0.5, 1))
        elif isinstance(error, NotFoundError) and error.reason == "table_not_found":
            pauses.clear(lane)
        elif error is not None:
            pauses.fail(lane, error)
        else:
            pauses.clear(lane)
            if job.result() == "indexed":
                self._index_pauses.clear(lane)
            if job.result():  # a busy table has new fragments by now, and each slows its readers
                self._waiting[lane.large].append(lane)

    def _work(self, seconds: float) -> None:
        """Keeps the threads supplied for that long."""
        deadline = time.monotonic() + seconds
        while not self._stop.is_set() and (left := deadline - time.monotonic()) > 0:
            self._start_jobs()
            if not self._running:
                self._stop.wait(left)
                return
            for future in wait(self._running, left, FIRST_COMPLETED).done:
                self._conclude(self._running.pop(future), future)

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
                failed = {*self._pauses.failed(), *self._index_pauses.failed()}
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
