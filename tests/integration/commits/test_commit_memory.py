"""A commit that is small enough to send cannot take memory out of proportion."""

import re
from pathlib import Path

import pyarrow as pa
import pytest

from support.daemon import Daemon, wait_until
from support.manifests import Message
from support.operations import post_protobuf
from support.raw import braked_daemon

MIB = 1 << 20
COLUMNS = [f"c{i}" for i in range(8000)]
KEYS = {f"k{i}": "" for i in range(4096)}


@pytest.fixture(scope="module")
def small_daemon(new_warehouse):
    """A decoded commit may take 16 MiB here."""
    env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    with Daemon(new_warehouse("disk"), "--max-commit-body", "2MiB", env=env) as daemon:
        yield daemon


@pytest.fixture
def table(small_daemon):
    """Fails the test if the daemon's memory rose by over 150 MiB at any time."""
    process = Path(f"/proc/{small_daemon.pid}")

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) * 1024

    (process / "clear_refs").write_text("5")  # resets the peak
    before = peak()
    yield small_daemon.table()
    assert peak() - before < 150 * MIB


def message(members):
    built = Message()
    built.members = members
    return bytes(built)


def append_of_one_name(count):
    fragment = message({2: [message({1: [b"no-such-file.lance"]})]})
    return message({100: [message({1: [fragment] * count})]})


@pytest.mark.parametrize("form", ["json", "protobuf"])
def test_a_decoded_commit_has_a_limit(table, form):
    def append(count):
        if form == "json":
            return table.commit("append", files=["no-such-file.lance"] * count)
        return post_protobuf(table, append_of_one_name(count))

    table.create({"id": [1]})
    append(35_000).refused("file_mismatch")
    append(70_000).refused("too_large", 413, says=str(16 * MIB))


def test_a_waiting_commit_counts_against_the_daemons_memory(s3, new_warehouse):
    with braked_daemon(s3, new_warehouse("s3"), "--max-buffered", "1MiB") as brake:
        slow, other = brake.daemon.table(), brake.daemon.table()
        slow.create({"id": [1]})
        other.create({"id": [1]})
        brake.hold(lambda request: slow.id in request.target and "no-such" in request.target)
        waiting = brake.background(post_protobuf, slow, append_of_one_name(5000))
        wait_until(lambda: brake.held, "it waits for storage")
        post_protobuf(other, append_of_one_name(5000)).refused("busy", 429, says="--max-buffered")
        post_protobuf(other, append_of_one_name(5)).refused("file_mismatch")
        brake.release()
        waiting.result().refused("file_mismatch")
        post_protobuf(other, append_of_one_name(5000)).refused("file_mismatch")


def test_all_rows_of_fragments_that_are_said_to_be_huge(table):
    table.create({"id": [1]})
    fragments = [{"id": i, "files": [], "physical_rows": 2**32 - 1} for i in range(100)]
    offsets = {str(i): "all" for i in range(100)}
    table.commit(
        "update", read_version=1, updated_fragments=fragments, updated_fragment_offsets=offsets
    ).refused("too_large", 413)


def test_a_wide_file_in_other_layouts(table):
    table.features = "semantic_types"
    table.create(pa.schema(dict.fromkeys(COLUMNS, pa.string())), semantic_types=True)
    file = table.write_file(dict.fromkeys(COLUMNS, pa.array(["x"], pa.large_string())))
    table.commit("append", files=[file]).ok()


def test_metadata_for_many_fields(table):
    table.create(pa.schema(dict.fromkeys(COLUMNS, pa.int8())))
    table.commit("update_config", field_metadata={name: {"a": name} for name in COLUMNS}).ok()
    assert [field.metadata[b"a"].decode() for field in table.open().schema] == COLUMNS
    twice = {"c0": {"a": "1"}, "`c0`": {"a": "2"}}
    table.commit("update_config", field_metadata=twice).refused("invalid_input", says="twice")


def test_full_maps(table):
    table.create(pa.schema(dict.fromkeys(COLUMNS[:8], pa.int8())))
    table.commit("update_config", field_metadata=dict.fromkeys(COLUMNS[:8], KEYS)).ok()
    assert [len(field.metadata) for field in table.open().schema] == [4096] * 8


def test_a_long_map_in_the_older_spelling(table):
    table.create({"id": [1]})
    entries = [message({1: [name.encode()]}) for name in COLUMNS]
    update = message({4: [message({2: [message({5: entries})]})]})
    post_protobuf(table, message({110: [update]})).refused("invalid_input", 400, "4096")
