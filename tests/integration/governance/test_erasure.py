"""The steps of docs/erasure.md leave no trace of a person in the warehouse."""

import pyarrow as pa

from support.maintenance import EVERYTHING
from support.namespace import ManagedDataset

PERSON = "q7zk3w9x@erased.example"
ROWS = pa.table({"email": [PERSON, *(f"user{n}@kept.example" for n in range(20))]})


def test_erasing_a_person(start_daemon, warehouse, cli):
    daemon = start_daemon()

    def run(*args):
        done = cli(*args, env=warehouse.env | {"LANCE_COMMITD_URL": daemon.url})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def holds_person(path):
        try:
            return PERSON.encode() in warehouse.read(path)
        except FileNotFoundError:  # a staged manifest goes just after its commit is answered
            return False

    def traces():
        """The kinds of place that hold the address. The audit log is compressed, so it is asked."""
        paths = [path for path in warehouse.list() if holds_person(path)]
        found = {"/".join(path.split("/")[:2]) for path in paths if "_catalog/audit" not in path}
        return found | ({"audit"} if PERSON in run("audit", "--limit", "0", "--json") else set())

    daemon.client.put("/v1/namespace/$/policy", {"keep_dropped": "30d"}).ok()
    people = ManagedDataset(daemon, "people")
    people.write(ROWS).create_scalar_index("email", "BTREE")
    run("tag", "people", "launch")
    daemon.client.post(people.table.route("branches/create"), {"name": "trial"}).ok()
    people.table.commit("update_config", config={"a": "b"}, message=f"asked by {PERSON}").ok()
    ManagedDataset(daemon, "copy").write(ROWS)
    run("drop", "copy")

    people.open().delete(f"email = '{PERSON}'")
    folders = {
        f"people.lance/{name}" for name in ("data", "_indices", "_transactions", "_versions")
    }
    assert traces() == folders | {"copy.lance/data", "audit"}

    people.open().optimize.compact_files(materialize_deletions_threshold=0)
    people.open().create_scalar_index("email", "BTREE", replace=True)
    run("cleanup", warehouse.location, "--delete", *EVERYTHING)
    assert "people.lance/data" in traces()

    run("tag", "people", "launch", "--delete")
    daemon.client.post(people.table.route("branches/delete"), {"name": "trial"}).ok()
    run("purge", "copy")
    run("cleanup", warehouse.location, "--delete", *EVERYTHING, "--audit-older-than", "0s")
    assert traces() == set()
    assert people.open().to_table().equals(ROWS.slice(1))
