"""The audit log, through its route. tests/unit/audit_test.c covers long logs and floods."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from support.client import Client
from support.contract import assert_documented
from support.daemon import wait_until
from support.namespace import ManagedDataset

ROW = {"id": [1]}


def events(client, **query):
    return client.get("/v1/audit", **query).ok()["events"]


def await_events(client, count, **query):
    wait_until(
        lambda: len(events(client, limit=1000, **query)) >= count, f"{count} events are there"
    )
    return events(client, limit=1000, **query)


def refuse(table):
    return table.commit("append", files=["missing.lance"]).refused("file_mismatch")


def make_token(cli, path, name, *grants):
    return cli("token", "create", name, "--token-file", path, *grants).stdout.strip()


def test_commits_refusals_and_changes_are_recorded_with_their_authors(start_daemon, cli, tmp_path):
    secret = make_token(cli, tmp_path / "tokens", "ops", "--grant", "admin")
    daemon = start_daemon("--token-file", tmp_path / "tokens")
    table = daemon.table("team$events")
    client = table.client = Client(daemon.url, secret)
    table.create(ROW)
    table.append(ROW, message="nightly")
    table.write_dataset(ROW, mode="append")
    ManagedDataset(daemon, table.id, secret).write(pa.table(ROW), mode="append")
    refusal = refuse(table)
    table.commit("append", files=["missing.lance"], dry_run=True).refused("file_mismatch")
    client.put("/v1/namespace/team/policy", {"evolution": "frozen"}).ok()
    await_events(client, 6)
    client.post(table.route("drop")).ok()
    daemon.stop()
    daemon.start()

    reply = client.get("/v1/audit")
    assert_documented("GET", "/v1/audit", reply)
    token_made, *log = sorted(reply.json["events"], key=lambda event: event["time"])
    assert token_made["action"] == "create_token"
    assert [(e["action"], e["outcome"], e.get("caller"), e.get("version")) for e in log] == [
        ("create", "accepted", "ops", 1),
        ("append", "accepted", "ops", 2),
        ("append", "outside", None, 3),
        ("append", "accepted", "ops", 4),
        ("append", "refused", "ops", None),
        ("set_policy", "accepted", "ops", None),
        ("drop_table", "accepted", "ops", None),
    ]
    assert log[1]["message"] == "nightly"
    assert (log[4]["request_id"], log[4]["error"]) == (refusal["instance"], refusal["error"])
    assert (log[5]["object"], log[5]["kind"]) == ("team", "namespace")
    assert json.loads(log[5]["message"]) == {"evolution": "frozen"}

    def actions(**query):
        return sorted(event["action"] for event in events(client, **query))

    assert actions(outcome="outside") == actions(table=table.id, outcome="refused") == ["append"]
    assert actions(action="create", caller="ops", namespace="team") == ["create"]
    assert actions(since=log[5]["time"]) == ["drop_table", "set_policy"]
    assert actions(until=log[1]["time"], since="2020-01-01", action="create") == ["create"]
    assert actions(namespace="tea") == actions(table="team") == actions(caller="etl") == []
    assert actions(until="2020-01-01T00:00:00+02:00") == actions(until="1h") == []
    assert actions(since="1h") == actions()


def test_a_refusal_shows_at_once(table):
    table.create(ROW)
    for _ in range(3):
        refusal = refuse(table)
        (event,) = events(table.client, table=table.id, outcome="refused", limit=1)
        assert event["request_id"] == refusal["instance"]


def test_each_commit_is_logged_once_across_daemons_and_a_crash(start_daemon):
    daemons = [start_daemon(), start_daemon()]
    tables = [daemon.table("t") for daemon in daemons]
    tables[0].create(ROW)
    files = [tables[0].write_file(ROW) for _ in range(24)]

    def append(index):
        tables[index % 2].commit("append", files=[files[index]], message=str(index)).ok()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(22)))
    for daemon in daemons:
        daemon.restart()
    append(22)
    append(23)
    for daemon in daemons:
        daemon.stop()
    log = events(daemons[0].start().client, action="append", limit=1000)
    assert sorted(int(event["message"]) for event in log) == list(range(24))


def test_paging_back_and_following_forward_meet_every_event_once(table):
    table.create(ROW)
    query = {"table": table.id, "outcome": "refused", "limit": 3}
    cursor = table.client.get("/v1/audit", **query).ok()["cursor"]
    made = []
    for index in range(10):
        made.append(refuse(table)["instance"])
        if index % 4 == 0:
            events(table.client)  # ends a segment

    back, page = [], {"page_token": None}
    while "page_token" in page:
        page = table.client.get("/v1/audit", page_token=page["page_token"], **query).ok()
        back += [event["request_id"] for event in page["events"]]
    forward, page = [], {"cursor": cursor, "more": True}
    while page.get("more"):
        page = table.client.get("/v1/audit", after=page["cursor"], **query).ok()
        forward += [event["request_id"] for event in page["events"]]
    assert forward == made == back[::-1]
    assert events(table.client, after=page["cursor"], **query) == []


def start_poll(daemon, query):
    connection = http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=50)
    connection.request("GET", f"/v1/audit?wait=60&{query}")
    return connection


def finish_poll(connection):
    try:
        return json.load(connection.getresponse())
    finally:
        connection.close()


def test_long_polls_hold_no_worker_hear_other_daemons_and_end_at_shutdown(start_daemon):
    watched, other = start_daemon("--max-workers", 2), start_daemon()
    watched.table("quiet").create(ROW)
    polls = [start_poll(watched, "after=0&outcome=refused&table=loud") for _ in range(8)]
    idle = start_poll(watched, "after=0&table=nothing")
    refuse(watched.table("quiet"))
    assert events(watched.client, after=0, wait=1, table="nothing") == []

    loud = other.table("loud")
    loud.create(ROW)
    refusal = refuse(loud)
    for poll in polls:
        assert [e["request_id"] for e in finish_poll(poll)["events"]] == [refusal["instance"]]
    watched.stop()
    assert finish_poll(idle)["events"] == []


@pytest.mark.stores("disk")
def test_callers_see_only_what_they_may_read(start_daemon, cli, tmp_path):
    grants = {
        "root": ["--grant", "admin"],
        "team": ["--grant", "read:a"],
        "one": ["--grant-table", "read:a$t"],
    }
    secrets = {name: make_token(cli, tmp_path / "tokens", name, *g) for name, g in grants.items()}
    daemon = start_daemon("--token-file", tmp_path / "tokens")
    clients = {name: Client(daemon.url, secret) for name, secret in secrets.items()}
    for name in ("$", "a", "ab"):
        clients["root"].put(f"/v1/namespace/{name}/policy", {}).ok()
    for name in ("a$t", "a$u", "ab$t"):
        assert clients["team"].post(f"/v1/table/{name}/drop").status == 403

    def seen(name, **query):
        return sorted({event["object"] for event in events(clients[name], **query)})

    assert seen("root") == ["$", "a", "a$t", "a$u", "ab", "ab$t"]
    assert seen("team") == seen("team", after=0) == ["a", "a$t", "a$u"]
    assert seen("one") == ["a$t"]
    assert seen("one", table="a$u") == []


@pytest.mark.parametrize(
    "query",
    [
        {"outcome": "denied"},
        {"since": "yesterday"},
        {"since": "2026-02-30"},
        {"until": "2026-03-01T12:00:00"},
        {"limit": 0},
        {"after": "x"},
        {"wait": 5},
        {"after": 0, "wait": 61},
        {"page_token": 1, "after": 0},
        {"table": "../x"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(disk_daemon, query):
    disk_daemon.client.get("/v1/audit", **query).refused("invalid_input", 400, says=list(query)[-1])
