"""Fixtures for the worker's server."""

import uuid

import pytest

import lance_commit
from support.worker import Worker


@pytest.fixture(scope="session")
def worker(disk_daemon):
    with Worker(disk_daemon) as running:
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture(scope="session")
def direct(disk_daemon):
    """The Python client, past the worker."""
    with lance_commit.connect(disk_daemon.url) as connection:
        yield connection


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"
