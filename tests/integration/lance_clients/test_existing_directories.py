"""A directory that LanceDB made with its own namespaces, and what a refused create leaves."""

import lancedb
import pyarrow as pa
import pytest

from support.namespace import ManagedDataset, connect_lancedb

ROW = pa.table({"id": [1]})


@pytest.fixture
def keys_in_environment(warehouse, monkeypatch):
    """In a namespace LanceDB can discard its storage options, the endpoint among them."""
    for key, value in (warehouse.storage_options or {}).items():
        monkeypatch.setenv(key.upper(), value)


def tables(daemon):
    return daemon.client.get("/v1/table").ok()["tables"]


@pytest.mark.usefixtures("keys_in_environment")
def test_a_lancedb_directory_is_served_under_its_tables_names(start_daemon, warehouse):
    plain = lancedb.connect(warehouse.location, storage_options=warehouse.storage_options)
    for path in (["team"], ["team", "sub"]):
        plain.create_namespace(path)
        plain.create_table("events", ROW, namespace_path=path)
    plain.create_table("top", ROW)
    daemon = start_daemon()
    assert tables(daemon) == ["team$events", "team$sub$events", "top"]
    assert daemon.client.get("/v1/namespace").ok()["namespaces"] == ["team", "team$sub"]

    connect_lancedb(daemon).open_table("events", namespace_path=["team"]).add(ROW)
    assert daemon.table("team$events").snapshot()["rows"] == 2
    daemon.client.post("/v1/table/team$sub$events/deregister").ok()
    assert tables(daemon.restart()) == ["team$events", "top"]


def test_two_folders_with_one_name_are_left_for_an_admin(start_disk_daemon, disk_warehouse):
    plain = lancedb.connect_namespace("dir", {"root": disk_warehouse.location})
    team = ["team"]
    plain.create_namespace(team)
    plain.create_table("a", ROW, namespace_path=team)
    plain.rename_table("a", "b", cur_namespace_path=team, new_namespace_path=team)
    plain.create_table("a", ROW, namespace_path=team)
    daemon = start_disk_daemon()
    assert tables(daemon) == []
    assert daemon.log().count("several folders have its name") == 2


@pytest.mark.usefixtures("keys_in_environment")
def test_a_refused_create_leaves_no_table(start_daemon):
    daemon = start_daemon()
    daemon.client.put("/v1/namespace/$/policy", {"required_fields": ["day"]}).ok()
    good = ROW.append_column("day", [[1]])
    for name, create in [
        ("a", lambda data: ManagedDataset(daemon, "a").write(data)),
        ("b", lambda data: connect_lancedb(daemon).create_table("b", data)),
    ]:
        with pytest.raises((OSError, RuntimeError, ValueError)):
            create(ROW)
        assert name not in tables(daemon)
        daemon.client.post(f"/v1/table/{name}/exists").refused("table_not_found")
        create(good)
        assert daemon.table(name).rows() == [{"id": 1, "day": 1}]
    assert tables(daemon) == ["a", "b"]
