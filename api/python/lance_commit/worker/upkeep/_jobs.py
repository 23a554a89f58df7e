"""Does the jobs that a table's health lists."""

import importlib.util
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakValueDictionary

from ...connection import Connection
from ...errors import InvalidInputError
from ...protocol._http import Json, route
from ...reading._version import Endpoint
from ...table import Table
from ...writing import _segments
from ...writing._draft import Commit, CommitOptions
from ._leases import Leases

# In one commit. Here that bounds memory, and the work that is lost if the worker is killed.
_COMPACTIONS_HERE = 2

_log = logging.getLogger(__package__)


Done = Literal["compacted", "indexed"] | None


@dataclass(frozen=True)
class Lane:
    """A table's small jobs and its large ones run side by side, each kind one at a time. So new
    fragments do not pile up while a large job runs."""

    table: str
    large: bool


@dataclass
class _Shared:
    """What a table's two lanes must know of each other."""

    compacting: set[int] = field(default_factory=set)  # fragment ids
    # Two commits to one index conflict, and the large job would always be the one to lose.
    indexing: threading.Lock = field(default_factory=threading.Lock)


class TableTakenError(Exception):
    """Another worker has the table's lease."""


class IndexJobError(Exception):
    """An index job failed with the error that is this one's cause."""


class NoProgressError(Exception):
    """The jobs are due, but doing them changes nothing."""


def _options(what: str) -> CommitOptions:
    # After a conflict, a new plan is better than the old one done again.
    return CommitOptions(message=f"upkeep: {what}", conflict_retries=0)


class Jobs:
    def __init__(self, connection: Connection, leases: Leases, ray_address: str | None) -> None:
        if ray_address and importlib.util.find_spec("ray") is None:
            raise InvalidInputError(
                '--ray-address needs Ray; install the client\'s wheel with its extra "ray"'
            )
        self._connection = connection
        self._leases = leases
        self._ray_address = ray_address
        self._ray_lock = threading.Lock()
        self._lock = threading.Lock()
        self._shared: WeakValueDictionary[str, _Shared] = WeakValueDictionary()  # by table

    def run(self, lane: Lane, with_indices: bool) -> Done:
        """Does the lane's next few jobs, if it has any that can be done now."""
        with self._leases.hold(lane.table) as granted:
            if not granted:
                raise TableTakenError
            path = route("table", lane.table, "health")
            health = self._connection._client.ask(path, {"history": False})
            compactions, index_jobs = (
                [job for job in health[key] if job["large"] == lane.large]
                for key in ("compactions", "index_jobs")
            )
            with self._leases.reading(lane.table, health["version"]):
                # Compaction indexes what it writes, so it leaves less to do for the indices.
                try:
                    if self._compact(lane, health, compactions):
                        return "compacted"
                except NoProgressError:  # as when the fragments' dictionaries do not fit in one
                    if not (with_indices and index_jobs):
                        raise
                return "indexed" if with_indices and self._index(lane, index_jobs) else None

    def _do(self, table: Table, what: str, work: Callable[[CommitOptions], Commit]) -> bool:
        """False if it made no commit."""
        began, options = time.monotonic(), _options(what)
        commit = work(options)
        if commit.version <= _last_read(table):
            return False
        seconds = time.monotonic() - began
        _log.info("%s: %s, as version %d, in %.2f s", table.name, what, commit.version, seconds)
        return True

    def _open(self, lane: Lane) -> Table:
        """A handle for one job, so that what Lance caches goes with the job."""
        connection = self._connection
        return Table(Endpoint(connection._client, lane.table, None, connection._storage_options))

    def _shared_by(self, lane: Lane) -> _Shared:
        with self._lock:
            return self._shared.setdefault(lane.table, _Shared())

    def _on_ray(self, table: Table) -> Table:
        import ray

        from ...ray import distribute

        # Not on the main thread, where Ray would replace the worker's handler of SIGTERM.
        with self._ray_lock:
            if not ray.is_initialized():
                ray.init(self._ray_address, logging_level=logging.ERROR, log_to_driver=False)
        return distribute(table)

    def _compact(self, lane: Lane, health: Json, jobs: list[Json]) -> bool:
        on_ray, shared = lane.large and bool(self._ray_address), self._shared_by(lane)
        with self._lock:
            # The other lane may have a job that was planned while the table was idle.
            taken = shared.compacting
            groups = [
                rest
                for job in (jobs if on_ray else jobs[:_COMPACTIONS_HERE])
                if len(rest := [i for i in job["fragment_ids"] if i not in taken]) > 1
                or rest == job["fragment_ids"]
            ]
            ours = {i for group in groups for i in group}
            taken |= ours
        try:
            if not groups:
                return False
            table = self._on_ray(self._open(lane)) if on_ray else self._open(lane)
            what = f"rewrote {len(ours)} fragments as {len(groups)}" + " on Ray" * on_ray
            rows = health["upkeep"]["target_rows"]
            if not self._do(table, what, lambda o: table.compact(rows, groups=groups, **o)):
                raise NoProgressError
            return True
        finally:
            with self._lock:
                taken -= ours

    def _index(self, lane: Lane, jobs: list[Json]) -> bool:
        shared = self._shared_by(lane)
        if not jobs or not shared.indexing.acquire(blocking=lane.large):
            return False
        try:
            if not self._build_segments(self._open(lane), jobs):
                raise NoProgressError
        except Exception as error:
            raise IndexJobError from error
        finally:
            shared.indexing.release()
        return True

    def _build_segments(self, table: Table, jobs: list[Json]) -> bool:
        def do(job: Json) -> bool:
            endpoint, name = table._endpoint, job["name"]
            if uuids := job["segments"]:
                what = f"merged {len(uuids)} segments of the index {name}"
                return self._do(table, what, lambda o: _segments.merge(endpoint, name, uuids, o))
            ids = job["fragment_ids"]
            what = f"added {len(ids)} fragments to the index {name}"
            return self._do(table, what, lambda o: _segments.add(endpoint, name, ids, o))

        # An index that cannot be built must not keep the table's other indices behind.
        done, failures = False, []
        for job in jobs:
            try:
                done |= do(job)
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]
        return done


def _last_read(table: Table) -> int:
    """A write that finds nothing to do returns this version."""
    latest = table._endpoint._latest
    return latest.number if latest else 0
