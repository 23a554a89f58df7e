"""Retention on tables that are being written and read."""

import pytest

from support.daemon import wait_until
from support.maintenance import age, assert_sound, cleanup, sweep, versions

pytestmark = pytest.mark.stores("disk")


def with_versions(table, count, **retention):
    table.create({"id": [1]})
    table.client.put(table.route("policy"), {"retention": retention}).ok()
    for number in range(2, count + 1):
        table.append({"id": [number]})
    return table


def test_a_short_retention_does_not_wait_for_the_hourly_cleanup(start_daemon):
    daemon = start_daemon()
    untouched = with_versions(daemon.table(), 3, older_than="1d")
    table = with_versions(daemon.table(), 3, older_than="1s", grace="1h")
    wait_until(lambda: versions(table) == [3], "the old versions are gone")
    assert versions(untouched) == [1, 2, 3]
    assert_sound(table)


@pytest.mark.parametrize(
    "read",
    [
        lambda table: table.snapshot(version=3),
        lambda table: table.client.get(table.route("view"), version=3).ok(),
        lambda table: table.client.post(table.route("describe"), {"version": 3}).ok(),
    ],
    ids=["snapshot", "view", "describe"],
)
def test_another_process_spares_the_version_that_a_reader_asked_for(table, read):
    age(with_versions(table, 5, older_than="1d"), 2)
    read(table)
    sweep(table, "--grace", "1d")
    assert versions(table) == [3, 4, 5]
    # An age on the command line is meant, as in an erasure.
    assert cleanup(table, "--older-than", "1d")["versions"] == 2


def test_a_commit_pins_a_file_that_is_old_by_the_rules_grace(table):
    uid = with_versions(table, 1, grace="1h").snapshot()["table_uid"]
    # With a file in place of their folder, no pin can be taken.
    table.warehouse.write(f"_catalog/tables/{uid}/holds", b"")

    def append_old_file():
        age(table, 5 / 24 / 60, f"data/{(name := table.write_file({'id': [2]}))}")
        return table.commit("append", files=[name])

    append_old_file().ok()
    table.client.put(table.route("policy"), {"retention": {"grace": "8m"}}).ok()
    assert "holds" in append_old_file().json["error"]
    table.append({"id": [3]})


def test_a_version_is_spared_only_for_a_while(table):
    age(with_versions(table, 3, older_than="1d", readers="1s"), 2)
    table.snapshot(version=1)
    wait_until(lambda: cleanup(table)["versions"] == 2, "the reader's time is over")
    sweep(table, "--grace", "1d")
    uid = table.snapshot()["table_uid"]
    assert table.warehouse.list(f"_catalog/tables/{uid}/readers") == []


def test_a_reader_of_the_head_outlasts_a_shorter_retention(start_daemon):
    table = with_versions(start_daemon("--cleanup-interval", "0s").table(), 2, older_than="0s")
    table.snapshot()
    table.append({"id": [3]})
    sweep(table, "--grace", "1d")
    assert versions(table) == [2, 3]
