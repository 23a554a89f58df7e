import uuid

import pytest

import lance_commit
from support.rivals import rivals_before_commits


@pytest.fixture
def db(daemon):
    with lance_commit.connect(daemon.url, storage_options=daemon.warehouse.storage_options) as db:
        yield db


@pytest.fixture
def set_policy(daemon):
    return lambda name, **rules: daemon.client.put(f"/v1/table/{name}/policy", rules).ok()


@pytest.fixture
def create(db, set_policy):
    """Creates a table, and then gives it a unique key."""

    def create(data, key=("id",), **options):
        table = db.create_table(f"t{uuid.uuid4().hex[:12]}", data, **options)
        if key:
            set_policy(table.name, unique_key=list(key))
        return table

    return create


@pytest.fixture
def before_commit(monkeypatch):
    return rivals_before_commits(monkeypatch)
