"""Every release opens the warehouses that earlier ones wrote, wherever they are copied to.

Those in stored/ are never rewritten. If this fails, the daemon is what has to change.
"""

from pathlib import Path

import pyarrow as pa
import pytest

from support import assignment
from support.views import view_rows

RELEASES = sorted(path.parent for path in (Path(__file__).parents[1] / "stored").glob("*/_catalog"))


def table_of(daemon, name, features=""):
    table = daemon.table(name)
    table.features = features
    table.location = table.snapshot()["location"]
    assert table.location.startswith(daemon.warehouse.location)
    return table


def check_catalog(daemon):
    client = daemon.client
    assert client.get("/v1/namespace/%24/table/list").ok()["tables"] == [
        *("again", "renamed", "semantic", "staged", "tracked")
    ]
    team = client.post("/v1/namespace/team/describe", {}).ok()
    assert team["properties"] == {"owner": "vision"}
    client.post("/v1/table/team$declared/declare", {}).refused("table_exists")
    client.get("/v1/table/draft/snapshot").refused("table_not_found")
    for name, row in (("renamed", 7), ("again", 8), ("staged", 9)):
        assert table_of(daemon, name).rows() == [{"id": row}]


def check_audit(daemon):
    events = daemon.client.get("/v1/audit", table="team$events").ok()["events"]
    assert [(event["action"], event["outcome"]) for event in events if "version" in event] == [
        *(("append", "accepted"), ("append", "accepted"), ("create", "accepted"))
    ]
    assert {"load 2", "load 3"} <= {event.get("message") for event in events}
    assert {"policy_violation"} == {event["reason"] for event in events if "reason" in event}


def check_events(daemon):
    table = table_of(daemon, "team$events")
    for number in (2, 3):
        name, message = f"{number}.lance", f"load {number}"
        again = table.commit("append", key=f"load-{number}", files=[name], message=message).ok()
        assert (again["version"], again["replayed"]) == (number, True)
    assert table.rows("id") == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert table.snapshot(tag="first")["rows"] == 1
    table.commit("append", read_version=2, files=["x"]).refused("conflict", says="kept from 3")

    effective = daemon.client.get(table.route("policy")).ok()["effective"]
    assert effective["retention"] == {"value": {"keep_versions": 5}, "set_at": "team"}
    table.commit("overwrite", schema=pa.schema({"id": pa.int64()})).refused("policy_violation")
    table.commit("project", rename={"id": "key"}).refused("policy_violation")
    assert table.append({"id": [4]})["version"] == 4


def check_featured(daemon):
    semantic = table_of(daemon, "semantic", "semantic_types")
    semantic.commit("append", files=[semantic.write_file({"text": ["new"]})]).ok()
    assert [row["text"] for row in view_rows(semantic)] == ["small", "large", "new"]

    tracked = table_of(daemon, "tracked", "field_assignment")
    assert assignment.assigned_ids(tracked) == [0, 3, 4, 5, 6]
    tracked.commit("invalidate", read_version=3, field="vec", rows={0: [0]}).ok()
    assert assignment.assigned_ids(tracked) == [3, 4, 5, 6]


def test_there_is_a_stored_warehouse():
    assert RELEASES


@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.name)
def test_a_stored_warehouse_opens_with_all_that_it_knew(start_daemon, warehouse, cli, stored):
    warehouse.upload(stored, "")
    done = cli("verify", warehouse.location, env=warehouse.env)
    assert (done.returncode, done.stdout.count(": sound")) == (0, 6), done.stdout

    daemon = start_daemon("--idempotency-window", "36500d")
    check_catalog(daemon)
    check_audit(daemon)
    check_events(daemon)
    check_featured(daemon)
