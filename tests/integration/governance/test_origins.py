"""Who wrote a version: the authors of Lance clients' commits, and writes around the daemon."""

import pickle

import pyarrow as pa
import pytest

from support.client import Client
from support.contract import assert_documented
from support.daemon import wait_until
from support.maintenance import sweep
from support.namespace import ManagedDataset

ROW = pa.table({"id": [1], "text": ["a"]})
on_disk = pytest.mark.stores("disk")


def outside(client):
    reply = client.get("/v1/audit", outcome="outside", after=0)
    assert_documented("GET", "/v1/audit", reply)
    return {
        event["version"]: [each["rule"] for each in event.get("violations", [])]
        for event in reply.json["events"]
    }


def counted(daemon):
    return [
        daemon.metric(f'outside_versions_total{{breaks_policy="{v}"}}') for v in ("false", "true")
    ]


@pytest.fixture
def secrets(cli, tmp_path):
    grants = {"etl": "admin", "other": "admin", "reader": "read:a"}
    return {
        name: cli(
            "token", "create", name, "--grant", grant, "--token-file", tmp_path / "tokens"
        ).stdout.strip()
        for name, grant in grants.items()
    }


def test_a_lance_clients_author_outlasts_a_crash_and_the_audit(start_daemon, secrets, tmp_path):
    first, second = (start_daemon("--token-file", tmp_path / "tokens") for _ in range(2))
    ManagedDataset(first, "t", secrets["etl"]).write(ROW)
    ManagedDataset(first, "t", secrets["other"]).write(ROW, mode="append")
    first.kill()
    table = second.table("t")
    table.client = Client(second.url, secrets["etl"])
    table.write_dataset(ROW, mode="append")
    table.append(ROW)

    events = table.client.get("/v1/audit", table="t").ok()["events"]
    assert sorted(
        (e["version"], e["outcome"], e.get("caller")) for e in events if "version" in e
    ) == [
        (1, "accepted", "etl"),
        (2, "accepted", "other"),
        (3, "outside", None),
        (4, "accepted", "etl"),
    ]
    second.warehouse.delete("_catalog/audit")
    assert [v["caller"] for v in table.history()["versions"]] == ["etl", None, "other", "etl"]


@on_disk
def test_an_author_stays_as_long_as_its_version(start_daemon):
    daemon = start_daemon()
    managed = ManagedDataset(daemon, "t")
    for mode in ("create", "append", "append"):
        managed.write(ROW, mode=mode)
    managed.open().tags.create("first", 1)
    sweep(managed.table, "--older-than", "0s")
    stored = [path for path in daemon.warehouse.list("_catalog/tables") if "/authors/" in path]
    assert [path.rpartition("/")[2][0] for path in stored] == ["1", "3"]


def test_a_read_notices_a_bypass_and_names_the_rule(start_daemon):
    daemon, other = start_daemon(), start_daemon()
    rules = {"evolution": "keep_readers", "deny_operations": ["delete"]}
    daemon.client.put("/v1/namespace/$/policy", rules).ok()
    table = ManagedDataset(daemon, "t").table
    table.create(ROW)
    ManagedDataset(other, "t").write(ROW, mode="append")
    other.stop()

    table.write_dataset(ROW, mode="append")
    table.open().delete("id = 2")
    table.open().drop_columns(["text"])
    daemon.client.post(table.route("describe")).ok()
    wait_until(lambda: len(outside(daemon.client)) == 3, "the versions are noticed")
    assert outside(daemon.client) == {3: [], 4: ["deny_operations"], 5: ["evolution"]}
    assert counted(daemon) == [1, 2]
    assert table.version == 5


@on_disk
def test_a_pickled_dataset_is_noticed(start_daemon):
    daemon = start_daemon()
    managed = ManagedDataset(daemon, "t")
    pickle.loads(pickle.dumps(managed.write(ROW))).delete("id = 1")
    managed.open()
    wait_until(lambda: outside(daemon.client) == {2: []}, "the version is noticed")


@on_disk
def test_the_sweep_notices_without_a_read_or_any_commit_of_its_own(start_daemon, warehouse):
    daemon = start_daemon("--sweep-interval", "100ms")
    daemon.client.put("/v1/namespace/a/policy", {"evolution": "frozen"}).ok()
    governed, free = daemon.table("a$t"), daemon.table("b$t")
    for table in (free, governed):
        table.write_dataset(ROW)
    wait_until(lambda: warehouse.list("_catalog/tables"), "the sweep has seen the table")
    for table in (free, governed):
        table.open().drop_columns(["text"])
    wait_until(lambda: outside(daemon.client) == {2: ["evolution"]}, "the version is noticed")
    assert counted(daemon) == [0, 1]


def test_metrics_for_each_table(start_disk_daemon, disk_daemon, secrets, tmp_path):
    disk_daemon.client.get("/v1/metrics/tables").refused("not_found", says="--table-metrics")
    daemon = start_disk_daemon("--token-file", tmp_path / "tokens", "--table-metrics", "2")
    anonymous, daemon.client = daemon.client, Client(daemon.url, secrets["etl"])
    daemon.table("missing").commit("append", files=["x"]).refused("table_not_found")
    for name in ("a$t", "b$t", "c$t", "d$t"):
        daemon.table(name).create(ROW)
    daemon.table("a$t").append(ROW)
    daemon.table("a$t").commit("append", files=["x"]).refused("file_mismatch")

    def samples(name):
        lines = Client(daemon.url, secrets[name]).get("/v1/metrics/tables").text.splitlines()
        return {line.removeprefix("lance_commitd_table_") for line in lines if line[0] != "#"}

    own = {
        'commits_total{table="a$t"} 2',
        'refusals_total{table="a$t"} 1',
        'fragments{table="a$t"} 2',
    }
    assert samples("reader") == own
    assert samples("etl") - own == {
        'commits_total{table="b$t"} 1',
        'refusals_total{table="b$t"} 0',
        'fragments{table="b$t"} 1',
        'commits_total{table="*"} 2',
        'refusals_total{table="*"} 0',
    }
    anonymous.get("/v1/metrics/tables").refused("unauthenticated")
    assert "a$t" not in anonymous.get("/metrics").text
