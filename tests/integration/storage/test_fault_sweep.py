"""Fails each storage call of each operation in turn.

Each trial takes a fresh copy of a table, so the calls that load it fail too. COMMITD_LONG tries
every kind of fault on every call; otherwise only append does, and the rest take a seeded sample.
"""

import http.client
import itertools
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import lance
import pyarrow as pa
import pytest

from support import proxy as faults
from support.disk_faults import DiskFault, DiskFaults
from support.proxy import FaultProxy
from support.table import fragment_json, schema_json
from support.writers import LONG_FORM, insist

FEATURES = {"Lance-Features": "semantic_types, field_assignment"}


def rows(*numbers):
    return pa.table({"id": numbers, "v": [str(number) for number in numbers]})


def deleting(table, predicate):
    return fragment_json(table.open().get_fragment(0).delete(predicate))


def create(table):
    for path in table.objects():
        table.warehouse.delete(f"{table.path}/{path}")
    return {"schema": schema_json(rows(0).schema), "files": [table.write_file(rows(7))]}


def append(table):
    return {"files": [table.write_file(rows(7))]}


def overwrite(table):
    return append(table) | {"schema": schema_json(rows(0).schema)}


def delete(table):
    """It meets another delete, so the daemon writes a deletion file for both."""
    request = {"read_version": 1, "updated_fragments": [deleting(table, "id = 0")]}
    table.open().delete("id = 1")
    return request


def update(table):
    moved = [fragment_json(fragment) for fragment in table.write_fragments(rows(7))]
    return delete(table) | {"new_fragments": moved}


def merge(table):
    fragment, schema = table.open().get_fragment(0).merge_columns({"twice": "id * 2"})
    fields = schema_json(schema.to_pyarrow())
    return {"read_version": 1, "fragments": [fragment_json(fragment)], "schema": fields}


def rewrite(table):
    old = [fragment_json(table.open().get_fragment(0).metadata)]
    new = [fragment_json(fragment) for fragment in table.write_fragments(rows(0, 1, 2))]
    return {"read_version": 1, "groups": [{"old_fragments": old, "new_fragments": new}]}


def data_replacement(table):
    replacement = {"fragment_id": 0, "new_file": {"path": table.write_file(rows(4, 5, 6))}}
    return {"read_version": 1, "replacements": [replacement]}


def restore(table):
    table.open().delete("id = 1")
    return {"version": 1}


def drop_index(table):
    table.open().create_scalar_index("id", "BTREE", name="by_id")
    return {"name": "by_id"}


def create_index(table):
    drop_index(table)
    [index] = table.snapshot()["indices"]
    table.open().drop_index("by_id")
    return {"read_version": 3, "new_indices": [index]}


def untrack(table):
    table.commit("track", field="v", initial="assigned", features="field_assignment").ok()
    return {"field": "v"}


def invalidate(table):
    return untrack(table) | {"read_version": 2, "rows": {"0": [1]}}


# Each is given a table of three rows, and returns the rest of the request.
OPERATIONS = {
    **{f.__name__: f for f in [create, append, overwrite, delete, update, merge, rewrite, restore]},
    **{f.__name__: f for f in [data_replacement, create_index, drop_index, untrack, invalidate]},
    "project": lambda _: {"rename": {"v": "w"}},
    "update_config": lambda _: {"config": {"a": "b"}},
    "reserve_fragments": lambda _: {"num_fragments": 2},
    "update_bases": lambda table: {"new_bases": [{"path": table.location + "-base", "name": "b"}]},
    "track": lambda _: {"field": "v", "initial": "assigned"},
    "upgrade": lambda _: {"read_version": 1},
}


class FailingDisk:
    stride = 5
    kinds = tuple(kind for kind in DiskFault if kind != DiskFault.NONE)

    def __init__(self, disk, daemon):
        self.disk, self.daemon = disk, daemon

    def run(self, send, kind, call):
        """The reply, if one came, and whether there were as many calls as `call`."""
        self.disk.arm(self.daemon.warehouse.location, kind, call)
        with ThreadPoolExecutor(2) as pool:
            sent = pool.submit(send)
            while wait([sent], timeout=0.005).not_done:
                if kind == DiskFault.STALL and self.disk.fired:
                    wait([pool.submit(send)], timeout=0.01)  # the client loses patience
                    break
            self.disk.clear()
        try:
            reply = sent.result()
        except (OSError, http.client.HTTPException):
            assert kind == DiskFault.CRASH
            reply = None
        if kind == DiskFault.CRASH and self.disk.fired:
            self.daemon.restart()
        return reply, self.disk.fired


class FailingS3:
    stride = 2
    # The fault, and what all later calls meet. Without that, the store's retries hide most faults.
    kinds = (
        (faults.ERROR, None),
        (faults.ERROR_AFTER, None),
        (faults.DROP_REPLY, None),
        (faults.TIME_OUT, None),
        (faults.TIME_OUT_AFTER, None),
        (faults.FULL, None),
        (faults.FULL, faults.FULL),
        (faults.ERROR_AFTER, faults.FULL),
        (faults.DROP_REPLY, faults.FULL),
    )

    def __init__(self, proxy, daemon):
        self.proxy, self.daemon = proxy, daemon

    def run(self, send, kind, call):
        plan = itertools.chain([None] * (call - 1), [kind[0]], itertools.repeat(kind[1]))
        seen = []
        self.proxy.decide = lambda request: seen.append(request) or next(plan)
        reply = send()
        self.proxy.record()
        return reply, len(seen) >= call


@pytest.fixture
def failing(request, start_daemon, warehouse, binary, tmp_path):
    if warehouse.kind == "disk":
        disk = DiskFaults(binary, tmp_path)
        yield FailingDisk(disk, start_daemon(env=disk.env))
        return
    s3 = request.getfixturevalue("s3")
    with FaultProxy(s3.endpoint) as proxy:
        daemon = start_daemon("--storage-timeout", "2s", env=s3.through(proxy.endpoint).env)
        yield FailingS3(proxy, daemon)
        daemon.stop()


def sweep(failing, trial, name):
    """Runs `trial(kind, call)` for later and later calls, until it meets no fault."""
    if LONG_FORM or name == "append":
        passes = [zip(itertools.repeat(kind), itertools.count(1)) for kind in failing.kinds]
    else:
        chance = random.Random(name)
        calls = itertools.count(chance.randint(1, failing.stride), failing.stride)
        passes = [((chance.choice(failing.kinds), call) for call in calls)]
    for trials in passes:
        met = 0
        for kind, call in trials:
            print("fault", kind, "at call", call)
            if not trial(kind, call):
                break
            met += 1
        assert met > 0


def assert_honest(reply, before, now, after):
    if reply is not None and reply.status < 300:
        assert now == after
    elif reply is not None and reply.json["reason"] != "outcome_unknown":
        assert reply.refused("unavailable", 503)["retryable"]
        assert now == before
    else:
        assert now in (before, after)


# Making an S3 client is slow, and a session keeps one for as long as a dataset uses it.
SESSION, LAST_OPENED = lance.Session(), []


def as_lance_sees(table):
    try:
        dataset = lance.dataset(
            table.location, storage_options=table.storage_options, session=SESSION
        )
        LAST_OPENED[:] = [dataset]
    except (ValueError, OSError) as error:
        if "not found" in str(error):
            return None
        assert "Flags" in str(error)  # semantic types
        return "flagged", sum(path.endswith(".manifest") for path in table.objects())
    return dataset.version, dataset.to_table()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_commit(failing, operation):
    daemon = failing.daemon
    model = daemon.table()
    model.write_dataset(rows(0, 1, 2), data_storage_version="2.2")
    body = {"operation": operation} | OPERATIONS[operation](model)
    objects = {path: model.warehouse.read(f"{model.path}/{path}") for path in model.objects()}

    def commit(table):
        return daemon.client.post(table.route("commit"), body, FEATURES | {"Idempotency-Key": "k"})

    def outcome(table):
        answer = insist(lambda: commit(table)).ok()
        snapshot = insist(lambda: daemon.client.get(table.route("snapshot"), FEATURES))
        facts = [snapshot.ok()[key] for key in ("version", "rows", "schema", "config", "flags")]
        return answer["version"], answer["fragment_ids"], facts, as_lance_sees(table)

    before = as_lance_sees(model)
    expected = outcome(model)
    assert expected[-1] != before

    def trial(kind, call):
        table = daemon.table()
        for path, content in objects.items():
            table.warehouse.write(f"{table.path}/{path}", content)
        reply, fired = failing.run(lambda: commit(table), kind, call)
        assert_honest(reply, before, as_lance_sees(table), expected[-1])
        assert outcome(table) == expected
        return fired

    sweep(failing, trial, operation)


def stage(table):
    """Leaves an append as a Lance client does before it asks for it to be published."""
    table.write_dataset(rows(7), mode="append")
    published = f"{table.location}/_versions/{2**64 - 1 - 3}.manifest"
    table.warehouse.write(f"{published}-staged", table.warehouse.read(published))
    table.warehouse.delete(published)
    path = urlsplit(f"{published}-staged").path.lstrip("/")
    return "POST", table.route("version/create"), {"version": 3, "manifest_path": path}


def register(table):
    table.client.post(table.route("deregister"), {}).ok()
    return "POST", f"/v1/table/{table.id}b/register", {"location": table.location}


def posting(route, body):
    return lambda table: ("POST", table.route(route), body)


# Each is given a table of two versions. The name with "b" at its end is free.
CATALOG_REQUESTS = {
    "publish": stage,
    "register": register,
    "declare": lambda table: ("POST", f"/v1/table/{table.id}b/declare", {}),
    "rename": lambda table: ("POST", table.route("rename"), {"new_table_name": f"{table.id}b"}),
    "deregister": posting("deregister", {}),
    "drop": posting("drop", {}),
    "tag": posting("tags/create", {"tag": "a", "version": 1}),
    "branch": posting("branches/create", {"name": "a"}),
    "namespace": lambda table: ("POST", f"/v1/namespace/{table.id}b/create", {}),
    "policy": lambda table: ("PUT", table.route("policy"), {"evolution": "keep_readers"}),
}


def as_the_catalog_says(table):
    def ask(method, path):
        reply = insist(lambda: table.client.request(method, path, {} if method == "POST" else None))
        return None if reply.status == 404 else reply.ok() or {}

    facts = [ask("POST", f"/v1/namespace/{table.id}b/exists") is not None]
    for route in [f"/v1/table/{table.id}", f"/v1/table/{table.id}b"]:
        described = ask("POST", f"{route}/describe")
        facts.append(described is not None)
        if described and described["location"] == table.location:
            facts.append(as_lance_sees(table))
            facts.append(list(ask("POST", f"{route}/tags/list")["tags"]))
            facts.append(list(ask("POST", f"{route}/branches/list")["branches"]))
            facts.append(ask("GET", f"{route}/policy").get("evolution"))
    return facts


@pytest.mark.parametrize("name", CATALOG_REQUESTS)
def test_catalog(failing, name):
    def prepare():
        table = failing.daemon.table()
        table.write_dataset(rows(0))
        table.write_dataset(rows(1), mode="append")
        request = CATALOG_REQUESTS[name](table)
        return table, lambda: table.client.request(*request)

    model, send = prepare()
    before = as_the_catalog_says(model)
    insist(send).ok()
    after = as_the_catalog_says(model)
    assert after != before

    def trial(kind, call):
        table, send = prepare()
        reply, fired = failing.run(send, kind, call)
        now = as_the_catalog_says(table)
        if reply is not None and reply.status in (404, 409):  # its own repeat came first
            assert kind == DiskFault.STALL, reply
        else:
            assert_honest(reply, before, now, after)
        # These requests have no keys, so a repeat may find that there is nothing left to do.
        again = insist(send)
        assert again.status < 300 or (again.status in (404, 409) and name != "publish"), again
        assert as_the_catalog_says(table) == after
        return fired

    sweep(failing, trial, name)


@pytest.mark.parametrize("program", ["store_test", "disk_store_test"])
def test_the_disk_store_works_without_newer_system_calls(binary, tmp_path, program):
    disk = DiskFaults(binary, tmp_path, old_system=True)
    disk.arm("/")
    result = subprocess.run(
        [binary.parent / program], env=disk.env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert disk.trace
