"""keep_dropped, undrop and purge, and what cleanup does with the rest of a dropped table."""

import time
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest

from support.client import Client
from support.contract import assert_documented
from support.daemon import run_cli, wait_until
from support.maintenance import EVERYTHING, assert_sound, sweep
from support.namespace import connect_lancedb

on_disk = pytest.mark.stores("disk")


def keep(daemon, period="7d", namespace="$", **rules):
    policy = {"keep_dropped": period, **rules}
    daemon.client.put(f"/v1/namespace/{namespace}/policy", policy).ok()


def post(table, route, **body):
    return table.client.post(table.route(route), body)


def dropped(client, namespace="$", **query):
    reply = client.get(f"/v1/namespace/{namespace}/dropped", **query)
    assert_documented("GET", "/v1/namespace/{id}/dropped", reply)
    return reply.ok()["tables"]


def made(daemon, name, *ids):
    table = daemon.table(name)
    table.location = table.commit("create", schema=pa.schema({"id": pa.int64()})).ok()["location"]
    table.append({"id": list(ids)})
    return table


def clean(warehouse, *args):
    done = run_cli("cleanup", warehouse.location, *args, env=warehouse.env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_drop_by_any_client_can_be_undone_whole(start_daemon):
    daemon, other = start_daemon(), start_daemon()
    keep(daemon)
    table = made(daemon, "team$t", 1)
    files = [table.write_file({"id": [2]})]
    uid = table.commit("append", key="once", files=files).ok()["table_uid"]
    post(table, "tags/create", tag="v2", version=2).ok()
    daemon.client.put(table.route("policy"), {"evolution": "frozen"}).ok()

    for drop in [
        lambda: post(table, "drop").ok()["kept_until"],
        lambda: connect_lancedb(daemon).drop_table("t", namespace_path=["team"]),
        lambda: daemon.client.post("/v1/namespace/team/drop", {"behavior": "Cascade"}).ok(),
    ]:
        drop()
        assert daemon.client.get("/v1/table").ok()["tables"] == []
        table.commit("append", files=files).refused("table_not_found")
        assert [(t["table"], t["table_uid"]) for t in dropped(other.client)] == [(table.id, uid)]
        assert_documented("POST", "/v1/table/{id}/undrop", other.client.post(table.route("undrop")))
        assert dropped(daemon.client) == []
        assert table.commit("append", key="once", files=files).ok()["replayed"]
        assert table.snapshot(tag="v2")["rows"] == 1
        table.commit("project", rename={"id": "key"}).refused("policy_violation")
    assert daemon.client.get("/v1/namespace/team/table/list").ok()["tables"] == ["t"]
    clean(daemon.warehouse, "--delete", "--grace", "0s")
    assert table.rows("id") == [{"id": 1}, {"id": 2}]
    assert table.commit("append", key="once", files=files).ok()["replayed"]
    assert daemon.warehouse.list("_catalog/dropped") == []


@on_disk
def test_without_the_rule_a_drop_is_final(start_daemon):
    table = made(start_daemon(), "t", 1)
    assert "kept_until" not in post(table, "drop").ok()
    assert table.objects() == []
    post(table, "undrop").refused("table_not_found", says="keep_dropped")


@on_disk
def test_several_drops_of_one_name(start_daemon):
    daemon = start_daemon()
    keep(daemon)
    for number in (1, 2):
        post(made(daemon, "a$t", number), "drop").ok()
    post(made(daemon, "a$u", 0), "drop").ok()
    post(made(daemon, "b$t", 0), "drop").ok()
    newer, older = dropped(daemon.client, "a", limit=1)
    assert [t["table"] for t in dropped(daemon.client, "a", page_token="a$t")] == ["a$u"]

    table = made(daemon, "a$t", 3)
    post(table, "undrop").refused("table_exists", says="another name")
    register = daemon.client.post("/v1/table/x/register", {"location": older["location"]})
    register.refused("invalid_input", says="undrop or purge")
    for number, body in [(1, {"table_uid": older["table_uid"]}), (2, {})]:
        back = post(table, "undrop", new_table_name=f"t{number}", **body).ok()
        assert lance.dataset(back["location"]).to_table()["id"].to_pylist() == [number]
    assert back["table_uid"] == newer["table_uid"]
    assert daemon.client.get("/v1/table").ok()["tables"] == ["a$t", "a$t1", "a$t2"]


@on_disk
def test_an_undrop_is_no_way_round_the_policy(start_daemon):
    daemon = start_daemon()
    table = made(daemon, "t", 1)
    keep(daemon, evolution="keep_readers", min_data_version="2.3", deny_operations=["register"])
    post(table, "drop").ok()
    uid = post(table, "undrop").ok()["table_uid"]

    keep(daemon, evolution="keep_readers")
    post(table, "drop").ok()
    table.create(pa.schema({"id": pa.int64(), "more": pa.int8()}))
    post(table, "drop").ok()
    post(table, "undrop", table_uid=uid).refused("policy_violation", says='"more" is dropped')


@on_disk
def test_rules_from_its_name_follow_a_table_that_comes_back_under_another(start_daemon):
    daemon = start_daemon()
    keep(daemon)
    first = made(daemon, "t", 1)
    daemon.client.put(first.route("policy"), {"evolution": "frozen"}).ok()
    post(first, "drop").ok()
    post(made(daemon, "t", 2), "drop").ok()
    post(first, "undrop", new_table_name="u").ok()
    daemon.table("u").commit("project", rename={"id": "key"}).refused("policy_violation")


def test_cleanup_purges_after_the_period_and_forgets_after_its_grace(start_daemon, warehouse):
    daemon = start_daemon()
    keep(daemon, "1s", "brief")
    keep(daemon, "1d", "long")
    brief, long, plain = (made(daemon, name, 1) for name in ("brief$t", "long$t", "t"))
    moved, _ = made(daemon, "deregistered", 1), made(daemon, "stays", 1)
    uids = [table.snapshot()["table_uid"] for table in (brief, long, plain, moved)]
    for table in (brief, long, plain):
        daemon.client.put(table.route("policy"), {"evolution": "any"}).ok()
        post(table, "drop").ok()
    post(moved, "deregister").ok()
    daemon.stop()

    def remembered():
        paths = "".join(warehouse.list("_catalog/tables") + warehouse.list("_catalog/policies"))
        return [uid in paths for uid in uids]

    wait_until(lambda: "brief$t: would purge" in clean(warehouse), "the period is over")
    assert brief.objects()
    assert "brief$t: purged" in clean(warehouse, "--delete")
    assert (brief.objects(), remembered()) == ([], [True] * 4)
    clean(warehouse, "--delete", "--grace", "0s")
    assert remembered() == [False, True, False, True]

    daemon.start()
    daemon.client.post(brief.route("undrop")).refused("table_not_found")
    daemon.client.post(long.route("undrop")).ok()
    assert long.rows() == [{"id": 1}]
    [event] = daemon.client.get("/v1/audit", action="purge_table").ok()["events"]
    assert (event["object"], event["caller"]) == (brief.id, "command line")


@on_disk
def test_a_daemon_purges_on_its_schedule(start_daemon):
    daemon = start_daemon("--cleanup-interval", "100ms")
    keep(daemon, "1s", retention={"grace": "1s"})
    table = made(daemon, "t", 1)
    post(table, "drop").ok()
    wait_until(lambda: not table.objects(), "it is purged")
    wait_until(lambda: not daemon.warehouse.list("_catalog/tables"), "it is forgotten")


@on_disk
def test_a_drop_that_left_no_note_is_forgotten_too(start_daemon, warehouse):
    daemon = start_daemon()
    stays = made(daemon, "stays", 1)
    post(made(daemon, "t", 1), "drop").ok()
    daemon.stop()
    warehouse.delete("_catalog/dropped")
    clean(warehouse, "--delete", "--grace", "0s")
    uid = daemon.start().client.get(stays.route("snapshot")).ok()["table_uid"]
    assert {path.split("/")[2] for path in warehouse.list("_catalog/tables")} == {uid}


@on_disk
def test_cleanup_finishes_a_deletion_that_was_cut_off(start_daemon, warehouse):
    daemon = start_daemon()
    made(daemon, "stays", 1)
    table = made(daemon, "t", 1)
    files = {path: warehouse.read(path) for path in warehouse.list(table.path)}
    post(table, "drop").ok()
    warehouse.delete(warehouse.list("_catalog/locations")[0])  # the claim that freed the location
    for path, content in files.items():
        warehouse.write(path, content)
    clean(warehouse, "--delete")
    assert table.objects()
    clean(warehouse, "--delete", "--grace", "0s")
    assert table.objects() == []


@on_disk
def test_a_kept_table_keeps_the_files_that_it_borrows(start_daemon, warehouse):
    daemon = start_daemon()
    keep(daemon)
    lender, clone = made(daemon, "lender", 1), daemon.table("clone")
    lender.open().shallow_clone(clone.location, 2)
    post(clone, "drop").ok()
    lender.commit("overwrite", schema=pa.schema({"id": pa.int64()})).ok()
    sweep(lender)
    post(clone, "undrop").ok()
    assert clone.rows() == [{"id": 1}]


@on_disk
def test_who_may_purge(start_daemon, cli, tmp_path):
    grants = {"ops": "--grant=admin", "owner": "--grant-table=admin:a$t", "etl": "--grant=alter:a"}
    grants["stranger"] = "--grant=admin:b"
    path = tmp_path / "tokens"
    secrets = {
        name: cli("token", "create", name, grant, "--token-file", path).stdout.strip()
        for name, grant in grants.items()
    }
    daemon = start_daemon("--token-file", path)
    ops, owner, etl, stranger = (Client(daemon.url, secret) for secret in secrets.values())
    daemon.client = etl
    for locked, refused, allowed in [(False, etl, owner), (True, owner, ops)]:
        ops.put("/v1/namespace/a/policy", {"keep_dropped": "7d", "locked": locked}).ok()
        table = made(daemon, "a$t", 1)
        post(table, "drop").ok()
        assert (dropped(etl)[0]["dropped_by"], dropped(stranger)) == ("etl", [])
        refused.post(table.route("purge")).refused("permission_denied")
        assert_documented("POST", "/v1/table/{id}/purge", allowed.post(table.route("purge")))
        assert (table.objects(), dropped(ops)) == ([], [])


def test_of_an_undrop_and_a_purge_one_wins(start_daemon):
    first, second = start_daemon(), start_daemon()
    keep(first)
    for number in range(6):
        table = made(first, f"t{number}", 1)
        post(table, "drop").ok()
        with ThreadPoolExecutor(2) as pool:
            purging = pool.submit(second.client.post, table.route("purge"))
            time.sleep(number / 1000)
            undone = post(table, "undrop").status == 200
        assert (purging.result().status == 200) != undone
        assert table.rows() == [{"id": 1}] if undone else table.objects() == []


@on_disk
def test_old_horizons_go_and_an_idle_daemon_still_learns_the_newest(start_daemon, warehouse):
    idle, busy = start_daemon(), start_daemon()
    table = made(idle, "t", 1)
    for _ in range(3):
        busy.table("t").append({"id": [2]})
        sweep(table, "--older-than", "0s")
    folder = f"_catalog/tables/{table.snapshot(version=5)['table_uid']}/horizon"
    assert len(warehouse.list(folder)) == 3

    # The idle daemon has generation 3, and watches for 4, which comes and goes while it sleeps.
    busy.table("t").append({"id": [2]})
    sweep(table, "--older-than", "0s")
    busy.table("t").append({"id": [2]})
    sweep(table, *EVERYTHING)
    assert len(warehouse.list(folder)) == 1
    table.append({"id": [4]})
    # A restore compares the horizon in storage with the cached one, and would never get through.
    table.commit("restore", version=table.version - 1).ok()
    assert_sound(table)
