"""Fixtures for the worker's server."""

import contextlib
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import lance_commit
from support.daemon import wait_until
from support.proxy import Fault, FaultProxy
from support.worker import Worker


@pytest.fixture(scope="session")
def daemon_link(disk_daemon):
    with FaultProxy(disk_daemon.url) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def worker(disk_daemon, daemon_link):
    with Worker(disk_daemon, url=daemon_link.endpoint) as running:
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture
def link(daemon_link):
    """The proxy between `worker` and its daemon."""
    yield daemon_link
    daemon_link.decide = lambda _: None


@pytest.fixture
def together(worker, link):
    """Runs calls so that the first is being committed while the others arrive, in their order."""

    def run(*calls, then=lambda _: None):
        gate, held = threading.Event(), []

        def decide(request):
            if not request.target.endswith("/commit"):
                return None
            held.append(request)
            return Fault(gate=gate, passes=True) if len(held) == 1 else then(request)

        link.decide = decide
        with ThreadPoolExecutor(len(calls)) as pool, contextlib.ExitStack() as ending:
            ending.callback(gate.set)
            results = [pool.submit(calls[0])]
            wait_until(lambda: held, "the first write is being committed")
            for call in calls[1:]:
                results.append(pool.submit(call))
                wait_until(lambda: worker.metric("waiting_writes") == len(results), "it waits")
        return [result.result() for result in results]

    return run


@pytest.fixture(scope="session")
def direct(disk_daemon):
    """The Python client, past the worker."""
    with lance_commit.connect(disk_daemon.url) as connection:
        yield connection


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"
