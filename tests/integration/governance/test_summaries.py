"""The routes that describe many tables at once, and who may reach one."""

import hashlib
import json

import pytest

from support.client import Client
from support.contract import assert_documented
from support.daemon import wait_until

ROW = {"id": [1]}


def summaries(client, **query):
    """Every page's tables."""
    pages, token = [], None
    while not pages or token:
        reply = client.get("/v1/summaries", page_token=token, **query)
        assert_documented("GET", "/v1/summaries", reply)
        pages.append(reply.ok()["tables"])
        token = reply.json.get("page_token")
    return pages


def test_summaries_give_columns_and_broken_rules(start_daemon, warehouse):
    daemon = start_daemon()
    assert summaries(daemon.client) == [[]]
    box = {"name": "box", "type": "float", "metadata": {"ARROW:extension:name": "a.box"}}
    schema = {"fields": [{"name": "s", "type": "struct", "children": [box]}]}
    for name in ("a$t", "b$t", "c$t"):
        daemon.table(name).commit("create", schema=schema).ok()
    daemon.client.post("/v1/table/a$declared/declare").ok()
    daemon.client.put("/v1/namespace/b/policy", {"required_fields": ["id"]}).ok()
    (manifest,) = [path for path in warehouse.list("c") if path.endswith(".manifest")]
    warehouse.write(manifest.replace("c/t", "c/torn"), b"torn")

    (free, governed), (sound, torn) = summaries(daemon.client, limit=2)
    assert free.pop("table_uid") == daemon.table("a$t").snapshot()["table_uid"]
    assert free == {
        "table": "a$t",
        "version": 1,
        "columns": ["s", "s.box"],
        "extensions": {"s.box": "a.box"},
        "has_policy": False,
        "violations": [],
    }
    assert governed["has_policy"]
    assert [violation["rule"] for violation in governed["violations"]] == ["required_fields"]
    assert (sound["table"], sorted(torn)) == ("c$t", ["error", "table"])
    daemon.client.get("/v1/summaries", max_age="soon").refused("invalid_input", says="max_age")
    daemon.client.get("/v1/summaries", page_token="$").refused("invalid_input", says="page_token")


def test_max_age_spares_storage_but_shows_the_daemons_own_commits(start_disk_daemon):
    daemon = start_disk_daemon()
    table = daemon.table("t")
    table.create(ROW)
    assert "age_seconds" not in summaries(daemon.client, max_age="1h")[0][0]
    assert "age_seconds" in summaries(daemon.client, max_age="1h")[0][0]
    table.commit("project", rename={"id": "key"}).ok()
    assert summaries(daemon.client, max_age="1h")[0][0]["columns"] == ["key"]
    table.write_dataset({"other": [1]}, mode="overwrite")
    assert summaries(daemon.client)[0][0]["columns"] == ["other"]
    wait_until(
        lambda: daemon.client.get("/v1/audit", outcome="outside").ok()["events"],
        "the write around the daemon is in the audit log",
    )
    daemon.client.put(table.route("policy"), {"evolution": "frozen"}).ok()
    assert summaries(daemon.client)[0][0]["has_policy"]
    other = daemon.table("u")
    other.create(ROW)
    summaries(daemon.client)
    daemon.client.post(other.route("drop")).ok()
    other.commit("create", schema={"fields": [{"name": "anew", "type": "int8"}]}).ok()
    assert summaries(daemon.client, max_age="1h")[0][1]["columns"] == ["anew"]


def test_wide_schemas_end_a_page_early_and_lose_no_table(start_disk_daemon, disk_warehouse):
    daemon = start_disk_daemon()
    fields = [{"name": f"{index}{'x' * 1000}", "type": "int8"} for index in range(50)]
    daemon.table("w$t00").commit("create", schema={"fields": fields}).ok()
    (manifest,) = [path for path in disk_warehouse.list("w") if path.endswith(".manifest")]
    for index in range(1, 80):
        disk_warehouse.write(manifest.replace("t00", f"t{index:02}"), disk_warehouse.read(manifest))
    pages = summaries(daemon.client)
    assert len(pages) == 2
    assert [each["table"] for page in pages for each in page] == [f"w$t{i:02}" for i in range(80)]


@pytest.fixture
def guarded(start_disk_daemon, tmp_path):
    """Each token's secret is its name."""
    grants = {
        "root": [{"role": "admin", "namespace": "$"}],
        "etl": [{"role": "write", "table": "a$t"}, {"role": "read", "namespace": "b"}],
        "other": [{"role": "admin", "namespace": "a$t"}, {"role": "read", "table": "a$u"}],
    }
    tokens = [
        {"name": name, "sha256": hashlib.sha256(name.encode()).hexdigest(), "grants": held}
        for name, held in grants.items()
    ]
    (tmp_path / "tokens.json").write_text(json.dumps({"format_version": 1, "tokens": tokens}))
    daemon = start_disk_daemon("--token-file", tmp_path / "tokens.json")
    daemon.client = Client(daemon.url, "root")
    return daemon


def test_a_caller_learns_only_what_its_grants_cover(guarded, disk_daemon):
    for name in ("a$t", "a$u", "b$t"):
        guarded.table(name).create(ROW)
    etl = Client(guarded.url, "etl")
    assert [each["table"] for each in summaries(etl)[0]] == ["a$t", "b$t"]

    reply = guarded.client.get("/v1/table/a$t/access")
    assert_documented("GET", "/v1/table/{id}/access", reply)
    assert reply.ok() == {
        "open": False,
        "holders": [
            {"kind": "token", "name": "root", "grants": [{"role": "admin", "namespace": "$"}]},
            {"kind": "token", "name": "etl", "grants": [{"role": "write", "table": "a$t"}]},
        ],
    }
    etl.get("/v1/table/a$t/access").refused("permission_denied")
    assert disk_daemon.client.get("/v1/table/a$t/access").ok() == {"open": True, "holders": []}
