"""Commits keep the deletion files that they have read, once those are part of the table."""

import pytest

from support.proxy import FaultProxy
from support.writers import ids


def delete(table, fragment):
    return table.commit("delete", read_version=table.version, updated_fragments=[fragment])


@pytest.mark.stores("s3")
def test_a_delete_reads_only_its_own_deletion_file(start_daemon, s3):
    with FaultProxy(s3.endpoint) as proxy:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.create({"id": range(4)})
        delete(table, table.open().get_fragment(0).delete("id = 0")).ok()
        requests = proxy.record()
        delete(table, table.open().get_fragment(0).delete("id = 1")).ok()
        daemon.stop()
    assert sum("/_deletions/" in request.target for request in requests) == 1
    assert ids(table) == [2, 3]


@pytest.mark.stores("disk")
@pytest.mark.parametrize("first", ["refused", "dry run"])
def test_a_file_that_was_not_committed_may_be_written_anew(table, first):
    table.create({"id": range(4)})
    fragment = table.open().get_fragment(0).delete("id = 0")
    [path] = table.warehouse.list(f"{table.path}/_deletions")
    content = table.warehouse.read(path)
    table.open().get_fragment(0).delete("id = 3" if first == "dry run" else "id > 1")
    [other] = set(table.warehouse.list(f"{table.path}/_deletions")) - {path}
    table.warehouse.write(path, table.warehouse.read(other))
    reply = table.commit(
        "delete", read_version=1, updated_fragments=[fragment], dry_run=first == "dry run"
    )
    assert (reply.status == 200) == (first == "dry run")

    table.warehouse.write(path, content)
    table.open().delete("id = 1")
    table.commit("delete", read_version=1, updated_fragments=[fragment]).ok()
    assert ids(table) == [2, 3]
