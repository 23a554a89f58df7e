import uuid

import pytest

import lance_commit
from support.layouts import mixed_table
from support.rivals import rivals_before_commits


@pytest.fixture
def db(daemon):
    with lance_commit.connect(daemon.url, storage_options=daemon.warehouse.storage_options) as db:
        yield db


@pytest.fixture
def create(db):
    """Creates a table under a unique name."""
    return lambda *args, **options: db.create_table(f"t{uuid.uuid4().hex[:12]}", *args, **options)


@pytest.fixture(params=[False, True], ids=["addresses", "stable_ids"])
def stable(request):
    return request.param


@pytest.fixture
def mixed(create):
    return mixed_table(create)


@pytest.fixture
def objects(daemon):
    """Lists a table's objects in storage."""
    return lambda table: daemon.warehouse.list(table.location)


@pytest.fixture
def before_commit(monkeypatch):
    return rivals_before_commits(monkeypatch)
