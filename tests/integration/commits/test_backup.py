"""A table or a whole warehouse comes back from a copy, and keys still land once."""

import os
import re
import subprocess
import time

import pytest

from support.daemon import REPOSITORY, environment, wait_until
from support.writers import Writers, ids, row


def copy_of(warehouse, folder):
    return {path: warehouse.read(path) for path in warehouse.list(folder)}


def put_back(warehouse, folder, copy):
    for path in warehouse.list(folder):
        warehouse.delete(path)
    for path, content in copy.items():
        warehouse.write(path, content)


def wait_for_checkpoint(warehouse, version):
    wait_until(
        lambda: any(
            f"/journal/{version:020}" in path for path in warehouse.list("_catalog/tables")
        ),
        "the version is checkpointed",
    )


def append_and_remove(table, key):
    """Afterwards only the key can tell that the same append again is a repeat."""
    name = table.write_file(row(1))
    first = table.commit("append", files=[name], key=key).ok()
    table.commit("delete", read_version=first["version"], deleted_rows={"1": "all"}).ok()
    return name, first


@pytest.mark.parametrize("how", ["stopped", "running", "without its catalog"])
def test_a_restored_table_knows_the_keys_that_it_holds_and_no_others(start_daemon, how):
    daemon = start_daemon()
    table, warehouse = daemon.table(), daemon.warehouse
    table.create(row(0))
    name, first = append_and_remove(table, "kept")
    table.open().update_config({"newest": "by plain Lance"})
    backup = copy_of(warehouse, table.path)
    later = table.write_file(row(2))
    backup[f"{table.path}/data/{later}"] = warehouse.read(f"{table.path}/data/{later}")
    table.commit("append", files=[later], key="lost").ok()
    if how != "running":
        daemon.stop()
    put_back(warehouse, table.path, backup)
    if how == "without its catalog":
        put_back(warehouse, "_catalog", {})
    if how != "running":
        daemon.start()

    assert table.commit("append", files=[name], key="kept").ok() == first | {"replayed": True}
    assert "replayed" not in table.commit("append", files=[later], key="lost").ok()
    daemon.restart()
    assert table.commit("append", files=[name], key="kept").ok()["replayed"]
    assert ids(table) == [0, 2]


def test_keys_of_versions_that_the_backup_lacks_are_in_doubt(start_daemon):
    daemon = start_daemon()
    table, warehouse = daemon.table(), daemon.warehouse
    table.create(row(0))
    name, _ = append_and_remove(table, "kept")
    backup = copy_of(warehouse, table.path)
    for version in 1, 2:
        del backup[f"{table.path}/_versions/{2**64 - 1 - version}.manifest"]
    table.append(row(2))
    daemon.stop()
    put_back(warehouse, table.path, dict(sorted(backup.items(), reverse=True)))
    daemon.start()
    table.commit("append", files=[name], key="kept").refused("outcome_unknown")
    assert ids(table) == [0]


def test_a_key_is_free_again_after_its_window_even_across_a_restart(start_disk_daemon):
    daemon = start_disk_daemon("--idempotency-window", "2s")
    table = daemon.table()
    table.create(row(0))
    started = time.monotonic()
    table.commit("update_config", config={"a": "1"}, key="k").ok()
    daemon.stop()
    daemon.start()
    wait_until(
        lambda: table.commit("update_config", config={"a": "2"}, key="k").status == 200,
        "the key has expired",
    )
    assert time.monotonic() - started >= 2


def test_the_audit_log_recovers_versions_that_it_could_not_store(start_disk_daemon):
    daemon = start_disk_daemon()
    table, warehouse = daemon.table(), daemon.warehouse
    table.create(row(0))
    daemon.stop()
    log = copy_of(warehouse, "_catalog/audit")
    warehouse.delete("_catalog/audit")
    warehouse.write("_catalog/audit", b"in the way")
    daemon.start()
    table.append(row(1))
    wait_for_checkpoint(warehouse, 2)
    daemon.kill()
    warehouse.delete("_catalog/audit")
    put_back(warehouse, "_catalog/audit", log)
    daemon.start()
    table.append(row(2))

    def logged():
        events = daemon.client.get("/v1/audit").ok()["events"]
        return sorted(event["version"] for event in events if "version" in event)

    wait_until(lambda: 3 in logged(), "the log has the new version")
    assert logged() == [1, 2, 3]


def rclone_place(warehouse):
    return warehouse.location.replace("s3://", "s3:")


def test_the_documented_backup_of_a_busy_warehouse_comes_back_whole(
    start_daemon, warehouse, new_warehouse, program, cli, tmp_path
):
    program("rclone")
    back_up, restore = re.findall(
        r"```sh\n(rclone.*?)```", (REPOSITORY / "docs/backup.md").read_text(), re.S
    )
    s3 = (
        {
            "RCLONE_CONFIG_S3_TYPE": "s3",
            "RCLONE_CONFIG_S3_PROVIDER": "Minio",
            "RCLONE_CONFIG_S3_ENV_AUTH": "true",
            "RCLONE_CONFIG_S3_ENDPOINT": warehouse.env["AWS_ENDPOINT_URL"],
        }
        if warehouse.kind == "s3"
        else {}
    )

    def run(script, place):
        places = {"WAREHOUSE": rclone_place(place), "BACKUP": str(tmp_path / "backup")}
        env = environment(warehouse.env | s3 | places | {"RCLONE_CONFIG": os.devnull})
        subprocess.run(["bash", "-ec", script], env=env, check=True, timeout=120)

    daemon = start_daemon()
    table = daemon.table("events")
    table.create(row(0))
    name, first = append_and_remove(table, "kept")
    # With the tag, the versions alone cannot show that the append landed.
    wait_for_checkpoint(warehouse, 3)
    daemon.client.post(table.route("tags/create"), {"tag": "start", "version": 1}).ok()
    daemon.client.post(table.route("rename"), {"new_table_name": "renamed"}).ok()
    busy = daemon.table("busy")
    busy.create(row(-1))
    with Writers(busy, [daemon.url]) as writers:
        writers.wait_for_more(3)
        before = set(ids(busy))
        run(back_up, warehouse)
    daemon.stop()

    fresh = new_warehouse(warehouse.kind)
    run(restore, fresh)
    assert cli("verify", fresh.location, env=fresh.env).returncode == 0
    daemon = start_daemon(warehouse=fresh)
    renamed, busy = daemon.table("renamed"), daemon.table("busy")
    replay = renamed.commit("append", files=[name], key="kept").ok()
    assert (replay["replayed"], replay["version"]) == (True, first["version"])
    assert "start" in daemon.client.post(renamed.route("tags/list")).ok()["tags"]
    busy.append(row(-2))
    assert before | {-2} <= set(ids(busy))
    assert len(ids(busy)) == len(set(ids(busy)))
