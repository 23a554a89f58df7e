"""A name that is declared, and whose first version never came."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from support.namespace import ManagedDataset, connect_lancedb

ROWS = pa.table({"id": [1]})


def stream(midway):
    """Calls `midway` once Lance has declared the table and begun to write it."""
    yield from ROWS.to_batches()
    yield from ROWS.to_batches()
    midway()


def fail():
    raise ValueError("the source went away")


def declare(table, **body):
    return table.client.post(table.route("declare"), {"id": [table.id], **body})


@pytest.mark.parametrize("by", ["pylance", "lancedb", "commit"])
def test_a_create_that_failed_can_be_repeated(daemon, by):
    dataset = ManagedDataset(daemon)
    with pytest.raises(OSError, match="went away"):
        dataset.write(stream(fail), schema=ROWS.schema)
    described = daemon.client.post(dataset.table.route("describe"), {"check_declared": True})
    assert described.ok()["is_only_declared"]

    if by == "pylance":
        dataset.write(ROWS)
    elif by == "lancedb":
        connect_lancedb(daemon).create_table(
            dataset.table.id, ROWS, storage_options=dataset.storage_options
        )
    else:
        dataset.table.create(ROWS)

    declare(dataset.table).refused("table_exists")
    assert dataset.open().to_table() == ROWS


def test_a_create_that_was_taken_over_fails_and_overwrites_nothing(daemon):
    slow = ManagedDataset(daemon)
    quick = ManagedDataset(daemon, slow.table.id)
    with pytest.raises(OSError):
        slow.write(stream(lambda: quick.write(pa.table({"id": [2]}))), schema=ROWS.schema)
    assert (slow.table.version, slow.open().to_table().to_pylist()) == (1, [{"id": 2}])


def test_a_create_that_is_acknowledged_keeps_its_name(start_daemon):
    one, other = start_daemon(), start_daemon()
    with ThreadPoolExecutor(2) as pool:
        for i in range(40):
            table = one.table()
            declare(table).ok()
            created = pool.submit(table.commit, "create", schema=ROWS.schema)
            time.sleep(i % 8 / 2000)
            again = declare(other.table(table.id))
            location = one.client.post(table.route("describe"), {}).ok()["location"]
            for reply in (created.result(), again):
                assert reply.status == 409 or reply.ok()["location"] == location


def test_only_the_same_declaration_is_taken_over_and_it_keeps_its_policy(table):
    first = declare(table, properties={"k": "v"}).ok()
    table.client.request("PUT", table.route("policy"), {"evolution": "frozen"}).ok()
    declare(table).refused("table_exists")
    declare(table, properties={"k": "v"}, location=table.location).refused("table_exists")

    again = declare(table, properties={"k": "v"}).ok()

    assert again["properties"] == {"k": "v"} and again["location"] != first["location"]
    assert table.client.get(table.route("policy")).ok()["evolution"] == "frozen"


def test_the_folder_of_a_failed_create_is_no_table(start_daemon, cli):
    daemon = start_daemon()
    table = daemon.table()
    declare(table).ok()
    table.write_file(ROWS)
    declare(table).ok()
    table.commit("create", schema=ROWS.schema).ok()

    def listed():
        return daemon.client.get("/v1/namespace/$/table/list").ok()["tables"]

    assert listed() == [table.id]
    for command in (["verify"], ["cleanup", "--delete"]):
        done = cli(*command, daemon.warehouse.location, env=daemon.warehouse.env)
        assert done.returncode == 0, done.stderr
    daemon.client.post(table.route("drop"), {}).ok()
    assert listed() == []


def test_a_location_that_was_chosen_stays(table):
    declare(table, location=table.warehouse.uri(f"{table.id}-elsewhere.lance")).ok()
    declare(table).refused("table_exists")
