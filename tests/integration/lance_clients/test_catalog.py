"""The catalog: one name per table and one table per name, across daemons and crashes."""

import functools
import json
import os
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from lives.with_pylance import small
from support.client import Client
from support.daemon import Daemon
from support.proxy import Fault, FaultProxy

RACES = int(os.environ.get("COMMITD_CATALOG_RACES", "4"))
CROWD = int(os.environ.get("COMMITD_CATALOG_TABLES", "1500"))


def post(client, name, call, **body):
    return client.post(f"/v1/table/{name}/{call}", body)


def location_of(client, name):
    reply = post(client, name, "describe")
    return None if reply.status == 404 else reply.ok()["location"]


def listed(client, namespace="$", what="table/list"):
    (names,) = client.get(f"/v1/namespace/{namespace}/{what}").ok().values()
    return names


def at_once(*actions):
    together = threading.Barrier(len(actions), timeout=60)

    def run(action):
        together.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


def winners(replies):
    assert all(reply.status in (200, 404, 409) for reply in replies), replies
    return [i for i, reply in enumerate(replies) if reply.status == 200]


@pytest.fixture
def space():
    return f"n{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="module")
def other(daemon):
    """A client of a second daemon on the same warehouse."""
    with Daemon(daemon.warehouse) as second:
        yield second.client


def test_folders_are_tables_and_namespaces_until_the_catalog_says_otherwise(daemon, client, space):
    for name in ("a", "b", "deep$c"):
        daemon.table(name, space).write_dataset(small(0, 1))
    daemon.table("only_files", space).write_file(small(0, 1))
    for stray in ("notes.txt", "file.lance", "staged.lance/_versions/1.manifest-x"):
        daemon.warehouse.write(f"{space}/{stray}", b"x")
    assert (listed(client, space), listed(client, space, "list")) == (["a", "b"], ["deep"])

    post(client, f"{space}$a", "rename", new_table_name="z").ok()
    post(client, f"{space}$deep$c", "deregister").ok()
    assert listed(client, space) == ["b", "z"]
    client.post(f"/v1/namespace/{space}$deep/drop").ok()
    assert listed(client, space, "list") == []
    again = daemon.table("deep$c", space)
    again.create(small(0, 0).schema)
    assert "/deep/c@" in again.location
    assert (listed(client, space, "list"), listed(client, f"{space}$deep")) == (["deep"], ["c"])


def test_all_namespaces_are_listed_on_pages_of_any_size(start_daemon):
    daemon = start_daemon()
    expected = ["a", "a$b", "a$b$c", "a$d", "e", "e$f", "g"]
    for name in expected[:4] + expected[6:]:
        daemon.client.post(f"/v1/namespace/{name}/create").ok()
    daemon.table("e$f$t").write_dataset(small(0, 1))
    for limit in (1, 2, 3, 7):
        pages = [daemon.client.get("/v1/namespace", limit=limit).ok()]
        while (token := pages[-1].get("page_token")) and len(pages) < 10:
            pages.append(daemon.client.get("/v1/namespace", limit=limit, page_token=token).ok())
        assert [name for page in pages for name in page["namespaces"]] == expected


def test_a_table_keeps_its_uid_through_a_rename_and_never_through_a_drop(daemon, other, space):
    old, new = daemon.table("old", space), daemon.table("new", space)
    uid = old.create(small(0, 2))["table_uid"]
    post(other, old.id, "rename", new_table_name="new").ok()
    old.commit("update_config", config={"k": "v"}).refused("table_not_found")
    new.location = old.location
    assert new.append(small(2, 3))["table_uid"] == uid
    assert old.commit("create", schema=small(0, 0).schema).ok()["table_uid"] != uid

    post(other, new.id, "drop").ok()
    assert new.objects() == []
    created = new.commit("create", schema=small(0, 0).schema).ok()
    assert (created["version"], created["table_uid"] != uid) == (1, True)
    assert len({created["location"], location_of(other, old.id), new.location}) == 3


def test_a_rename_needs_a_free_name_in_a_namespace_that_exists(daemon, client, space):
    for name in ("a", "b"):
        daemon.table(name, space).write_dataset(small(0, 1))
    for name in ("a", "b"):
        post(client, f"{space}$a", "rename", new_table_name=name).refused("table_exists", 409)
    post(client, f"{space}$c", "rename", new_table_name="d").refused("table_not_found", 404)
    move = {"new_table_name": "a", "new_namespace_id": [space, "sub"]}
    post(client, f"{space}$a", "rename", **move).refused("namespace_not_found", 404)
    client.post(f"/v1/namespace/{space}$sub/create").ok()
    post(client, f"{space}$a", "rename", **move).ok()
    post(client, f"{space}$sub$a", "rename", new_table_name=space, new_namespace_id=[]).ok()
    assert location_of(client, space) == daemon.warehouse.uri(f"{space}/a.lance")


def test_a_location_has_one_name(daemon, client, space):
    table = daemon.table("a", space)
    table.write_dataset(small(0, 1)).create_branch("dev")

    def register(name, location=table.location, **more):
        return post(client, f"{space}${name}", "register", location=location, **more)

    register("b").refused("table_exists", says=f'already the table "{table.id}"')
    register("b", f"{table.location}/tree/dev").refused("invalid_input", says="inside the table")
    register("a").ok()
    register("a").refused("table_exists")
    post(client, table.id, "rename", new_table_name="c").ok()
    register("a", f"{table.location}/").refused("table_exists", says=f"{space}$c")
    post(client, f"{space}$c", "deregister").ok()
    post(client, f"{space}$d", "declare").ok()
    register("d").refused("table_exists")
    register("d", mode="overwrite").ok()
    assert listed(client, space) == ["d"]

    # The name that a location has by its path gives it up if it has no table.
    wanted = daemon.warehouse.uri(f"{space}/e.lance")
    assert post(client, f"{space}$f", "declare", location=wanted).ok()["location"] == wanted
    assert post(client, f"{space}$e", "declare").ok()["location"] != wanted
    post(client, f"{space}$g", "declare", location=wanted).refused("table_exists")


def test_locations_lie_under_allowed_roots(store, start_daemon, new_warehouse):
    allowed, forbidden = new_warehouse(store), new_warehouse(store)
    daemon = start_daemon("--allow-root", allowed.location)
    table, client = daemon.table("t"), daemon.client
    for place in (forbidden, allowed):
        table.location = place.uri("outside")
        table.write_dataset(small(0, 1))
    allowed.write("outside/README", b"not Lance's")
    for location, reason in {
        forbidden.uri("outside"): "permission_denied",
        f"{allowed.location}-more/t": "permission_denied",
        f"{allowed.location}/../x": "invalid_input",
        "../x.lance": "invalid_input",
        "_catalog/t.lance": "invalid_input",
        daemon.warehouse.location: "invalid_input",
        "gs://bucket/t.lance": "invalid_input",
    }.items():
        for call in ("register", "declare"):
            post(client, "t", call, location=location).refused(reason)
    post(client, "t", "register", location=allowed.uri("none")).refused(
        "invalid_input", says="no Lance"
    )
    post(client, "t", "declare", location=table.location).refused("table_exists", says="register")
    post(client, "t", "declare", location=allowed.location).refused(
        "invalid_input", says="not empty"
    )

    post(client, "t", "register", location=table.location).ok()
    uid = table.append(small(1, 2))["table_uid"]
    post(client, "t", "drop").ok()
    assert allowed.list() == ["outside/README"]
    table.write_dataset(small(0, 1))
    post(client, "t", "register", location=table.location).refused("invalid_input", says="dropped")
    post(client, "u", "register", location=table.location).ok()
    assert daemon.table("u").snapshot()["table_uid"] != uid


@pytest.mark.parametrize("call", ["table/{}$t/declare", "namespace/{}/create"])
def test_racing_creates_have_one_winner(client, other, space, call):
    for i in range(RACES):
        path = "/v1/" + call.format(f"{space}{i}")
        replies = at_once(*[lambda c=c, path=path: c.post(path) for c in (client, other) * 3])
        assert len(winners(replies)) == 1


def test_racing_changes_leave_each_table_one_name(daemon, client, other, space):
    schema, choose = small(0, 0).schema, random.Random(6)
    for i in range(RACES * 3):
        prefix = f"{space}${i}"
        table = daemon.table("a", prefix)
        table.create(schema)

        def change(name, call, prefix=prefix, **body):
            return lambda via: post(via, f"{prefix}${name}", call, **body)

        actions = {
            "to b": change("a", "rename", new_table_name="b"),
            "to c": change("a", "rename", new_table_name="c"),
            "drop": change("a", "drop"),
            "declare b": change("b", "declare"),
            "create b": change(
                "b",
                "commit",
                operation="create",
                schema={"fields": [{"name": "x", "type": "int8"}]},
            ),
        }
        chosen = ["to b", *choose.sample(sorted(actions.keys() - {"to b"}), 2)]
        sides = [client, other, other]
        replies = at_once(
            *[functools.partial(actions[k], c) for k, c in zip(chosen, sides, strict=True)]
        )
        won = {chosen[each]: replies[each].json for each in winners(replies)}

        moves = {"to b": "b", "to c": "c", "drop": None}
        (holder,) = [name for key, name in moves.items() if key in won] or ["a"]
        expected = {holder: table.location} if holder else {}
        for key in won.keys() & {"declare b", "create b"}:
            assert expected.setdefault("b", won[key]["location"]) == won[key]["location"], won
        found = {name: location_of(client, f"{prefix}${name}") for name in "abc"}
        assert {name: place for name, place in found.items() if place} == expected, won


def test_racing_registrations_of_one_location_have_one_winner(daemon, client, other, space):
    for i in range(RACES):
        table = daemon.table(f"t{i}", space)
        table.create(small(0, 0).schema)
        post(client, table.id, "deregister").ok()
        actions = [
            lambda c=c, j=j, table=table: post(
                c, f"{table.id}-{j}", "register", location=table.location
            )
            for j, c in enumerate((client, other) * 2)
        ]
        assert len(winners(at_once(*actions))) == 1


class Interrupted:
    """A daemon whose n-th write to the catalog waits for `gate`."""

    def __init__(self, s3, proxy, warehouse):
        self.proxy = proxy
        self.daemon = Daemon(warehouse, env=s3.through(proxy.endpoint).env)

    def hold(self, nth, where=("/names/", "/locations/")):
        reached, gate, seen = threading.Event(), threading.Event(), []

        def decide(request):
            if request.method == "PUT" and any(part in request.target for part in where):
                seen.append(request)
                if len(seen) == nth:
                    reached.set()
                    return Fault(gate=gate, lands=True, passes=True)
            return None

        self.proxy.decide = decide
        return reached, gate


@pytest.fixture
def slow(s3, daemon):
    with FaultProxy(s3.endpoint) as proxy:
        interrupted = Interrupted(s3, proxy, daemon.warehouse)
        with interrupted.daemon:
            yield interrupted


@pytest.mark.stores("s3")
@pytest.mark.parametrize("nth", range(1, 6))
def test_a_rename_that_stalls_at_any_write_holds_nobody_up(daemon, client, slow, space, nth):
    table = daemon.table("a", space)
    table.create(small(0, 1))
    reached, gate = slow.hold(nth)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(post, slow.daemon.client, table.id, "rename", new_table_name="b")
        try:
            assert reached.wait(60)
            (name,) = listed(client, space)
            assert name == ("b" if nth == 5 else "a")
            daemon.table(name, space).commit("update_config", config={"k": "v"}).ok()
            post(client, f"{space}${name}", "rename", new_table_name="c").ok()
        finally:
            gate.set()
        assert stalled.result().status == (200 if nth == 5 else 404)
    assert listed(client, space) == ["c"]
    assert daemon.table("c", space).version == 2
    post(client, f"{space}$d", "register", location=table.location).refused("table_exists")


@pytest.mark.stores("s3")
@pytest.mark.parametrize("nth", [1, 2])
def test_a_stalled_drop_never_deletes_a_table_that_was_renamed(daemon, client, slow, space, nth):
    table = daemon.table("a", space)
    table.create(small(0, 1))
    reached, gate = slow.hold(nth)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(post, slow.daemon.client, table.id, "drop")
        try:
            assert reached.wait(60)
            post(client, table.id, "rename", new_table_name="b").ok()
        finally:
            gate.set()
        stalled.result().refused("table_not_found")
    assert (listed(client, space), len(table.rows())) == (["b"], 1)


@pytest.mark.stores("s3")
@pytest.mark.parametrize("stalls", ["create", "rename"])
def test_a_create_and_a_rename_cannot_both_have_a_name(daemon, client, slow, space, stalls):
    daemon.table("a", space).create(small(0, 1))
    actions = {
        "create": lambda c: create(c, f"{space}$b"),
        "rename": lambda c: post(c, f"{space}$a", "rename", new_table_name="b"),
    }
    reached, gate = slow.hold(1, [".manifest"]) if stalls == "create" else slow.hold(4)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(actions.pop(stalls), slow.daemon.client)
        try:
            assert reached.wait(60)
            actions.popitem()[1](client).ok()
        finally:
            gate.set()
        stalled.result().refused("table_exists")
    assert listed(client, space) == (["b"] if stalls == "create" else ["a", "b"])


def declare(client, space, name):
    return post(client, f"{space}${name}", "declare", id=[space, name])


def create(client, name):
    schema = {"fields": [{"name": "x", "type": "int8"}]}
    return post(client, name, "commit", operation="create", schema=schema)


@pytest.mark.stores("s3")
@pytest.mark.parametrize("declared_again", [False, True])
@pytest.mark.parametrize("then", ["rename", "drop"])
def test_a_stalled_create_succeeds_only_if_its_table_took_it_along(
    daemon, client, slow, space, declared_again, then
):
    declare(client, space, "a").ok()
    reached, gate = slow.hold(1, [".manifest"])
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(create, slow.daemon.client, f"{space}$a")
        try:
            assert reached.wait(60)
            if declared_again:
                declare(client, space, "a").ok()
            body = {"new_table_name": "b"} if then == "rename" else {}
            post(client, f"{space}$a", then, **body).ok()
        finally:
            gate.set()
        assert stalled.result().status == (409 if declared_again else 200)
    if then == "rename":
        described = post(client, f"{space}$b", "describe", check_declared=True).ok()
        assert described["is_only_declared"] == declared_again


@pytest.mark.stores("s3")
def test_a_commit_on_an_unconfirmed_first_version_keeps_its_name(daemon, client, slow, space):
    location = declare(client, space, "a").ok()["location"]
    reached, gate = slow.hold(2)  # the move, after the fence and the last look for a version
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(declare, slow.daemon.client, space, "a")
        try:
            assert reached.wait(60)
            table = daemon.table("a", space)
            table.write_dataset(small(0, 1))  # as if its daemon had died before confirming it
            table.commit("update_config", config={"k": "v"}).ok()
        finally:
            gate.set()
        stalled.result().refused("table_exists")
    assert (location_of(client, table.id), table.version) == (location, 2)


def test_a_call_costs_the_same_among_few_tables_and_many(start_disk_daemon, disk_warehouse):
    daemon = start_disk_daemon()
    client = daemon.client

    def storage_calls():
        return [daemon.metric(f'storage_calls_total{{verb="{verb}"}}') for verb in ("list", "get")]

    def cost(space, count):
        for i in range(count):
            disk_warehouse.write(f"{space}/t{i:06}.lance/_versions/1.manifest", b"")
        before = storage_calls()
        page = client.get(f"/v1/namespace/{space}/table/list", limit=10, page_token="t000020").ok()
        assert page["tables"] == [f"t{i:06}" for i in range(21, 31)]
        for name, call in (("new", "declare"), ("new", "describe"), ("new", "drop")):
            post(client, f"{space}${name}", call).ok()
        client.post(f"/v1/namespace/{space}/drop").refused("namespace_not_empty")
        return [after - start for after, start in zip(storage_calls(), before, strict=True)]

    cost("warm", 100)
    # The audit log lists its folder once, for its first write, which a timer would make later.
    client.get("/v1/audit").ok()
    assert cost("few", 100) == cost("many", CROWD)
    first = client.get("/v1/namespace/many/table/list").ok()
    rest = client.get("/v1/namespace/many/table/list", page_token=first["page_token"]).ok()
    assert first["tables"] + rest["tables"] == [f"t{i:06}" for i in range(min(CROWD, 2000))]


@pytest.mark.stores("disk")
def test_a_newer_or_damaged_record_is_refused_by_name(daemon, client, space):
    post(client, f"{space}$t", "declare").ok()
    folder = f"_catalog/names/{space}/t.lance"
    record = json.loads(daemon.warehouse.read(f"{folder}/{2**64 - 2}"))
    daemon.warehouse.write(f"{folder}/{2**64 - 3}", json.dumps(record | {"format": 2}).encode())
    post(client, f"{space}$t", "describe").refused("unsupported_feature", says="catalog format 2")
    daemon.warehouse.write(f"{folder}/{2**64 - 4}", b"{")
    post(client, f"{space}$t", "drop").refused("table_damaged", says=folder)
    daemon.warehouse.delete(folder)


def test_a_warehouse_can_be_moved(start_disk_daemon, disk_warehouse, new_warehouse):
    daemon = start_disk_daemon()
    uid = daemon.table("a").create(small(0, 1))["table_uid"]
    post(daemon.client, "a", "rename", new_table_name="b").ok()
    daemon.stop()
    moved = new_warehouse("disk")
    moved.upload(disk_warehouse.location, "")
    snapshot = start_disk_daemon(warehouse=moved).table("b").snapshot()
    assert (snapshot["location"], snapshot["table_uid"]) == (moved.uri("a.lance"), uid)


@pytest.mark.stores("disk")
def test_a_cascade_drops_nothing_if_policy_keeps_one_table(daemon, client, space):
    for name in ("a", "sub$b"):
        daemon.table(name, space).create(small(0, 1))
    client.put(f"/v1/table/{space}$sub$b/policy", {"deny_operations": ["drop"]}).ok()
    for call, body in (("drop", {"behavior": "Cascade"}), ("create", {"mode": "Overwrite"})):
        refusal = client.post(f"/v1/namespace/{space}/{call}", body)
        assert refusal.refused("policy_violation", says=f"{space}$sub$b")["violations"]
    assert listed(client, space) == ["a"]
    post(client, f"{space}$a", "drop").ok()
    events = client.get("/v1/audit", namespace=space).ok()["events"]
    assert [(e["action"], e["outcome"]) for e in events[:3]] == [
        ("drop_table", "accepted"),
        ("create_namespace", "refused"),
        ("drop_namespace", "refused"),
    ]


def test_callers_see_and_move_only_what_they_may(start_disk_daemon, cli, tmp_path):
    grants = {
        "root": ["--grant", "admin"],
        "reader": ["--grant-table", "read:x$b"],
        "owner": ["--grant", "admin:y"],
    }
    file = tmp_path / "tokens.json"
    secrets = [
        cli("token", "create", k, "--token-file", file, *v).stdout for k, v in grants.items()
    ]
    daemon = start_disk_daemon("--token-file", file)
    root, reader, owner = (Client(daemon.url, secret.strip()) for secret in secrets)
    for name in ("x$a", "x$b", "x$c", "x$sub$d", "y$e"):
        daemon.table(name).write_dataset(small(0, 1))

    assert reader.get("/v1/table", limit=1).ok() == {"tables": ["x$b"]}
    assert reader.get("/v1/namespace").ok() == {"namespaces": ["x"]}
    assert (listed(reader, "$", "list"), listed(reader, "x", "list")) == (["x"], [])
    assert listed(reader, "x") == ["b"]
    for hidden in ("y", "none"):
        reader.get(f"/v1/namespace/{hidden}/table/list").refused("permission_denied")
    reader.post("/v1/transaction/x$a$1/describe").refused("permission_denied")
    for name in ("a", "free"):
        move = post(owner, "y$e", "rename", new_table_name=name, new_namespace_id=["x"])
        move.refused("permission_denied")
    post(root, "x$a", "deregister").ok()
    for path in ("x/a.lance", "x/b.lance"):
        post(owner, "y$mine", "register", location=path).refused("permission_denied")
