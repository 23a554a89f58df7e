"""Has the daemon write a warehouse for test_stored_warehouses.py, once for each release.

From tests/integration: python -m stored.write 0.2.0
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

from support import assignment
from support.daemon import Daemon
from support.maintenance import sweep
from support.namespace import ManagedDataset
from support.warehouse import DiskWarehouse


def write_catalog(daemon):
    post = daemon.client.post
    post("/v1/namespace/team/create", {"properties": {"owner": "vision"}}).ok()
    post("/v1/table/team$declared/declare", {}).ok()
    daemon.table("draft").create({"id": [7]})
    post("/v1/table/draft/rename", {"new_table_name": "renamed"}).ok()
    daemon.table("again").create({"id": [0]})
    post("/v1/table/again/drop", {}).ok()
    again = daemon.table("again")
    planned = again.commit("create", dry_run=True, schema=pa.schema({"id": pa.int64()})).ok()
    again.location = planned["location"]
    again.create({"id": [8]})
    ManagedDataset(daemon, "staged").write(pa.table({"id": [9]}))


def write_events(daemon):
    """Version 1 is tagged, and version 2, with its key, has been cleaned up."""
    table = daemon.table("team$events")
    table.create({"id": [1]})
    daemon.client.post(table.route("tags/create"), {"tag": "first", "version": 1}).ok()
    for number in (2, 3):
        name = table.write_file({"id": [number]}, name=f"{number}.lance")
        table.commit("append", key=f"load-{number}", files=[name], message=f"load {number}").ok()
    sweep(table, "--older-than", "0s")
    rules = {"deny_operations": ["overwrite"], "retention": {"keep_versions": 5}}
    daemon.client.put("/v1/namespace/team/policy", rules).ok()
    daemon.client.put(table.route("policy"), {"evolution": "keep_readers"}).ok()
    table.commit("project", rename={"id": "key"}).refused("policy_violation")


def write_featured(daemon):
    semantic = daemon.table("semantic")
    semantic.features = "semantic_types"
    semantic.create({"text": ["small"]}, semantic_types=True)
    large = pa.table({"text": pa.array(["large"], pa.large_string())})
    semantic.commit("append", files=[semantic.write_file(large)]).ok()

    tracked = assignment.create_tracked(daemon.table("tracked"))
    tracked.commit("invalidate", read_version=1, field="vec", rows={0: [1, 2]}).ok()
    tracked.commit("delete", **assignment.deletion(tracked, 1, "id = 7")).ok()


def main(release):
    with tempfile.TemporaryDirectory() as directory:
        with Daemon(DiskWarehouse(directory)) as daemon:
            write_catalog(daemon)
            write_events(daemon)
            write_featured(daemon)
        shutil.copytree(directory, Path(__file__).parent / release)


if __name__ == "__main__":
    main(sys.argv[1])
