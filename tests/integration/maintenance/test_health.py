"""What the daemon says about a table's state, and which tables it finds due."""

import json
import shutil

import pytest

from support.client import Client
from support.contract import assert_documented
from support.daemon import wait_until

on_disk = pytest.mark.stores("disk")
NEVER_IDLE = {"idle": "36500d"}


def fragmented(table, *sizes, upkeep=NEVER_IDLE, **keys):
    """One fragment of each size, with the ids counting through them."""
    table.create({"id": list(range(sizes[0]))}, **keys)
    set_upkeep(table, upkeep).ok()
    fragments, start = [], sizes[0]
    for size in sizes[1:]:
        fragments += table.write_fragments({"id": list(range(start, start + size))})
        start += size
    if fragments:
        table.commit("append", fragments=fragments).ok()
    return table


def set_upkeep(table, upkeep, **rules):
    return table.client.put(table.route("policy"), {"upkeep": upkeep, **rules})


def health(table, **query):
    reply = table.client.get(table.route("health"), **query)
    assert_documented("GET", "/v1/table/{id}/health", reply)
    return reply.ok()


def groups(table):
    return [job["fragment_ids"] for job in health(table, history=False)["compactions"]]


def due(client, **query):
    reply = client.get("/v1/upkeep", **query)
    assert_documented("GET", "/v1/upkeep", reply)
    assert reply.ok()["complete"]
    return [table["table"] for table in reply.ok()["tables"]]


def test_health_counts_what_slows_reads(table):
    fragmented(table, 100, 10, 10)
    table.open().create_scalar_index("id", "BTREE")
    table.append({"id": [200, 201, 202]})
    table.open().delete("id < 5 or id = 200")

    found = health(table)

    files = [f.metadata.files[0].file_size_bytes for f in table.open().get_fragments()]
    expected = {"fragments": 4, "small_fragments": 4, "rows": 117, "deleted_rows": 6}
    expected |= {"unindexed_rows": 2, "data_bytes": sum(files), "versions": 5, "version": 5}
    assert {key: found[key] for key in expected} == expected
    assert found["indices"] == [{"name": "id_idx", "segments": 1, "unindexed_rows": 2}]
    assert (found["due"], groups(table)) == (["remove_deleted"], [[3]])
    history = [p for p in table.objects() if p.endswith((".manifest", ".txn"))]
    total = sum(len(table.warehouse.read(f"{table.path}/{path}")) for path in history)
    assert total / 3 < found["history_bytes"] < total
    assert "history_bytes" not in health(table, history=False)


@on_disk
@pytest.mark.parametrize(
    ("sizes", "upkeep", "expected"),
    [
        ([1] * 7, {}, []),
        ([1] * 8, {}, [list(range(8))]),
        # The first is far larger than the rest together, so it is not rewritten for their sake.
        ([100] + [1] * 8, {}, [list(range(1, 9))]),
        ([1] * 3, {"small_fragments": 3}, [[0, 1, 2]]),
        # Together these fill a fragment. The one that is half full is left alone.
        ([50, 40, 40, 40], {"target_rows": 100}, [[1, 2]]),
        ([4, 3, 2, 1], {"idle": "0s"}, [[0, 1, 2, 3]]),
        ([100, 3, 2, 1], {"idle": "0s"}, []),
    ],
)
def test_fragments_are_joined_in_tiers(table, sizes, upkeep, expected):
    assert groups(fragmented(table, *sizes, upkeep=NEVER_IDLE | upkeep)) == expected


@on_disk
def test_the_policy_decides_what_is_due(table):
    fragmented(table, *[10] * 8)
    table.open().delete("id < 2")
    assert health(table)["due"] == ["compact", "remove_deleted"]
    set_upkeep(table, NEVER_IDLE | {"deleted_percent": 20, "small_fragments": 9}).ok()
    assert health(table)["due"] == []
    set_upkeep(table, {}, deny_operations=["rewrite"]).ok()
    assert health(table)["due"] == []
    set_upkeep(table, "off").ok()
    assert [health(table)[key] for key in ("upkeep", "due", "small_fragments")] == ["off", [], 8]
    for bad in ["on", False, [], {"small": 1}, {"small_fragments": 1}, {"target_rows": 0}]:
        set_upkeep(table, bad).refused("invalid_input", says="upkeep")


@on_disk
def test_a_lock_keeps_upkeep_on(client, new_table):
    table = fragmented(new_table("tended"), 1, upkeep={})
    client.put("/v1/namespace/tended/policy", {"locked": True, "upkeep": {}}).ok()
    for looser in ("off", {"deleted_percent": 50}):
        set_upkeep(table, looser).refused("policy_violation", says="upkeep")
    set_upkeep(table, {"deleted_percent": 5}).ok()


@on_disk
@pytest.mark.parametrize(
    ("kind", "expected"), [("INVERTED", [[0, 1], [2, 3]]), ("BTREE", [[0, 1, 2, 3]])]
)
def test_an_index_of_stable_row_ids_keeps_its_fragments_apart(table, kind, expected):
    """This release's BTREE holds addresses, so it is built again whatever is compacted."""
    table.create({"text": ["a"]}, enable_stable_row_ids=True)
    set_upkeep(table, NEVER_IDLE | {"small_fragments": 2}).ok()
    table.append({"text": ["b"]})
    table.open().create_scalar_index("text", kind)
    table.append({"text": ["c"]})
    table.append({"text": ["d"]})
    assert sorted(groups(table)) == expected


@on_disk
def test_health_says_when_history_outweighs_data(table):
    fragmented(table, 1)
    assert health(table)["advice"] == []
    for i in range(4):
        table.commit("update_config", config={"note": str(i) * 20000}).ok()
    (advice,) = health(table)["advice"]
    suggested = json.loads(advice[advice.index("{") : advice.rindex("}") + 1])
    table.client.put(table.route("policy"), suggested).ok()
    assert "lower older_than" in health(table)["advice"][0]


def test_one_call_finds_the_due_tables(start_daemon):
    daemon, other = start_daemon(), start_daemon()
    worse = fragmented(other.table("team$worse"), *[1] * 9)
    fragmented(other.table("bad"), *[1] * 8)
    calm = fragmented(daemon.table("calm"), *[1] * 7)
    assert due(daemon.client) == ["team$worse", "bad"]
    assert due(daemon.client, limit=1) == ["team$worse"]

    # What goes through this daemon shows at once.
    calm.append({"id": [7]})
    set_upkeep(daemon.table("bad"), "off").ok()
    assert due(daemon.client) == ["team$worse", "calm"]
    daemon.client.post(calm.route("rename"), {"new_table_name": "moved"}).ok()
    assert due(daemon.client) == ["team$worse", "moved"]
    daemon.client.post("/v1/table/moved/drop").ok()
    assert due(daemon.client) == ["team$worse"]
    daemon.client.put("/v1/namespace/team/policy", {"deny_operations": ["rewrite"]}).ok()
    assert due(daemon.client) == []

    other.client.put("/v1/namespace/team/policy", {}).ok()
    assert due(daemon.client, fresh=True) == [worse.id]


def test_the_search_goes_through_many_tables_and_past_damaged_ones(start_disk_daemon, cli):
    daemon = start_disk_daemon()
    sick, sound = daemon.table("sick"), daemon.table("sound")
    sick.write_dataset({"id": list(range(8))}, max_rows_per_file=1)
    sound.write_dataset({"id": [1]})
    for i in range(1100):
        source, copy = sick if i % 500 == 99 else sound, daemon.table(f"n{i % 2}$t{i}")
        shutil.copytree(f"{source.location}/_versions", f"{copy.location}/_versions")
    (manifest,) = (path for path in sick.objects() if path.endswith(".manifest"))
    daemon.warehouse.write(f"{sick.path}/{manifest}", b"torn")

    assert due(daemon.client, wait=60) == ["n1$t1099", "n1$t599", "n1$t99"]
    listed = cli("health", "--url", daemon.url).stdout.splitlines()
    assert [line.split() for line in listed[1:2]] == [["n1$t1099", "8", "8", "0", "0", "compact"]]
    shown = cli("health", "n1$t99", "--url", daemon.url).stdout
    assert "Small fragments 8" in " ".join(shown.split())


def test_a_token_sees_only_its_own_due_tables(start_disk_daemon, cli, tmp_path):
    file = tmp_path / "tokens"
    secret = cli("token", "create", "w", "--grant", "read:ours", "--token-file", file).stdout
    daemon = start_disk_daemon("--token-file", file)
    for name in ("ours$t", "theirs$t"):
        daemon.table(name).write_dataset({"id": list(range(8))}, max_rows_per_file=1)
    client = Client(daemon.url, secret.strip())
    assert (due(client), client.get("/v1/upkeep").ok()["total"]) == (["ours$t"], 1)


def test_metrics_show_what_is_due_while_no_worker_asks(start_disk_daemon):
    daemon = start_disk_daemon("--table-metrics", "5")
    table = fragmented(daemon.table("t"), *[1] * 8)
    wait_until(lambda: daemon.metric('upkeep_due_tables{work="compact"}') == 1, "it is counted")
    assert 'table_small_fragments{table="t"} 8' in daemon.client.get("/v1/metrics/tables").text
    table.open().optimize.compact_files()
    table.snapshot()
    wait_until(lambda: daemon.metric('upkeep_due_tables{work="compact"}') == 0, "it is not")


def test_a_lease_has_one_holder_across_daemons(start_daemon):
    first, second = start_daemon(), start_daemon()
    table = fragmented(first.table(), 1)

    def ask(daemon, holder, seconds):
        body = {"holder": holder, "seconds": seconds}
        reply = daemon.client.post(table.route("upkeep/lease"), body)
        assert_documented("POST", "/v1/table/{id}/upkeep/lease", reply)
        return reply.ok()["holder"]

    assert [ask(first, "a", 300), ask(second, "b", 300), ask(second, "b", 0)] == ["a"] * 3
    assert [ask(second, "a", 0), ask(second, "b", 1)] == [None, "b"]
    wait_until(lambda: ask(first, "a", 300) == "a", "the lease lapses")
    for bad in ({"holder": "", "seconds": 1}, {"holder": "a", "seconds": 301}, {"seconds": 1}):
        first.client.post(table.route("upkeep/lease"), bad).refused("invalid_input")
