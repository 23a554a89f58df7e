"""Fixtures. A test that uses a daemon or a warehouse runs once on disk and once on S3."""

import contextlib
import functools
import os
import shutil
from pathlib import Path

import pytest

from support.daemon import BINARY, REPOSITORY, Daemon, run_cli
from support.minio import roomy_memory, s3_server
from support.warehouse import DiskWarehouse, S3Warehouse

# No client may pick up the developer's own cloud account.
for variable in [name for name in os.environ if name.startswith(("AWS_", "LANCE_COMMITD_"))]:
    del os.environ[variable]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    # A client that a test forgets to give an endpoint then fails, and does not turn to Amazon.
    "AWS_ENDPOINT": "http://127.0.0.1:0",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def pytest_generate_tests(metafunc):
    if "store" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("stores")
        kinds = marker.args if marker else ("disk", "s3")
        metafunc.parametrize("store", kinds, indirect=True, scope="session")


@pytest.fixture(scope="session")
def store(request):
    """The kind of storage under test: disk or s3."""
    return request.param


class Shared:
    """What the tests of one worker share. Each part starts when it is first needed."""

    def __init__(self, tmp_path_factory, cleanup):
        self._directories = tmp_path_factory
        self._cleanup = cleanup
        self.daemons = {}

    @functools.cached_property
    def s3(self):
        return self._cleanup.enter_context(s3_server(roomy_memory()))

    def new_warehouse(self, kind):
        if kind == "s3":
            return S3Warehouse(self.s3)
        return DiskWarehouse(self._directories.mktemp("warehouse"))

    def daemon(self, kind):
        if kind not in self.daemons:
            self.daemons[kind] = self._cleanup.enter_context(Daemon(self.new_warehouse(kind)))
        return self.daemons[kind]


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        yield Shared(tmp_path_factory, cleanup)


@pytest.fixture(scope="session")
def s3(shared):
    return shared.s3


@pytest.fixture(scope="session")
def new_warehouse(shared):
    return shared.new_warehouse


@pytest.fixture
def warehouse(store, new_warehouse):
    return new_warehouse(store)


@pytest.fixture
def disk_warehouse(new_warehouse):
    return new_warehouse("disk")


@pytest.fixture(scope="session")
def daemon(shared, store):
    return shared.daemon(store)


@pytest.fixture(scope="session")
def disk_daemon(shared):
    return shared.daemon("disk")


@pytest.fixture(autouse=True)
def _blame_crashes(shared):
    """Fails the test during which a shared daemon died, and spares the tests after it."""
    yield
    for each in shared.daemons.values():
        if not each.running:
            log = each.log()
            with contextlib.suppress(AssertionError):
                each.stop()
            each.forget_log()
            each.start()
            pytest.fail(f"the shared daemon died:\n{log[-10000:]}", pytrace=False)


@pytest.fixture
def client(daemon):
    return daemon.client


@pytest.fixture
def table(daemon):
    return daemon.table()


@pytest.fixture
def new_table(daemon):
    return lambda namespace="": daemon.table(namespace=namespace)


def _daemon_factory(default_warehouse):
    with contextlib.ExitStack() as daemons:

        def start(*args, warehouse=None, env=None):
            return daemons.enter_context(Daemon(warehouse or default_warehouse, *args, env=env))

        yield start


@pytest.fixture
def start_daemon(warehouse):
    """Starts private daemons, all on the test's `warehouse` unless told otherwise."""
    yield from _daemon_factory(warehouse)


@pytest.fixture
def start_disk_daemon(disk_warehouse):
    yield from _daemon_factory(disk_warehouse)


@pytest.fixture(scope="session")
def binary():
    return BINARY


@pytest.fixture(scope="session")
def cli():
    return run_cli


@pytest.fixture(scope="session")
def program():
    """Finds a program that tests/run.sh installs. Without it a test is skipped, but fails in CI."""

    def find(name, variable=None):
        path = os.environ.get(variable) if variable else shutil.which(name)
        if not path:
            give_up = pytest.fail if os.environ.get("COMMITD_REQUIRE_ALL") else pytest.skip
            give_up(f"{name} is missing; tests/run.sh installs it where it can")
        return Path(path)

    return find


@pytest.fixture(scope="session")
def old_python(program):
    return program("Python with the oldest supported pylance", "COMMITD_OLD_PYTHON")


@pytest.fixture(scope="session")
def node(program):
    return program("Node 22 with @lancedb/lancedb", "COMMITD_NODE")


@pytest.fixture(scope="session")
def corpus():
    """Tables written by old Lance releases, which are not part of the repository."""
    path = Path(os.environ.get("COMMITD_CORPUS", REPOSITORY.parent / "shared/corpus"))
    if not path.is_dir():
        pytest.skip("no corpus of old tables; COMMITD_CORPUS names its directory")
    return path
