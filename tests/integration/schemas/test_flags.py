"""Feature flags that we do not know, that are half set, or that have their released meaning."""

import pytest

from support import operations as ops
from support.manifests import ManifestFile, manifest_path
from support.operations import column, fill, numbered

READER, WRITER = 9, 10
SEMANTIC_GUARD, ASSIGNMENT_GUARD = 2**61, 2**62


@pytest.fixture
def flagged(table):
    """Gives version 2 these flags, and returns the replies to a read and to an append."""

    def forge(reader, writer, more=None):
        fill(table)
        file = table.write_file(numbered(8, 9))

        def change(forged):
            for number, value in ({READER: reader, WRITER: writer} | (more or {})).items():
                forged.manifest[number] = value

        ops.forge(table, change)
        table.features = "semantic_types, field_assignment"
        read = table.client.get(table.route("snapshot"), table.headers())
        return read, table.commit("append", files=[file])

    return forge


def flags(table):
    manifest = ManifestFile(table.warehouse.read(manifest_path(table, table.version))).manifest
    return manifest[READER], manifest[WRITER]


@pytest.mark.parametrize("flag", [64, 2048, 4096, 2**40, 2**63])
def test_a_reader_flag_that_we_lack_refuses_reads_and_commits(table, flagged, flag):
    for reply in flagged(flag, flag):
        reply.refused("unsupported_feature", 406, f"flag {flag}")
    assert not table.warehouse.exists(manifest_path(table, 3))
    assert table.snapshot(version=1)["rows"] == 8


def test_a_writer_flag_that_we_lack_refuses_commits_only(table, flagged):
    read, append = flagged(0, 2**40)
    assert read.ok()["rows"] == 8
    append.refused("unsupported_feature", 406, f"writer flag {2**40}")
    table.commit("restore", version=1).refused("unsupported_feature")
    table.commit("overwrite", schema=numbered(0, 1).schema).refused("unsupported_feature")


@pytest.mark.parametrize(
    ("reader", "writer", "more"),
    [
        (256, 0, None),
        (0, 256, None),
        (2048, 0, None),
        (SEMANTIC_GUARD, SEMANTIC_GUARD, None),
        (2048, 2048 + SEMANTIC_GUARD, None),
        (0, ASSIGNMENT_GUARD, None),
        (256, 256 + ASSIGNMENT_GUARD, None),
        (256, 256, {1000: b""}),
    ],
)
def test_a_half_set_feature_makes_the_version_invalid(table, flagged, reader, writer, more):
    for reply in flagged(reader, writer, more):
        reply.refused("table_damaged", 409, "version 2")
    table.commit("restore", version=1).ok()
    assert table.snapshot()["rows"] == 8


@pytest.mark.parametrize("flag", [256, 1024])
def test_a_released_flag_that_lance_keeps_is_kept(table, flagged, flag):
    read, append = flagged(flag, flag)
    assert read.ok()["features"] == []
    append.ok()
    assert flags(table) == (flag, flag)
    assert column(table) == [*range(9)]


def test_a_file_of_another_format_sets_the_flag_for_mixed_versions(table):
    fill(table)
    reply = table.commit("append", files=[table.write_file(numbered(8, 9), "2.1")]).ok()
    assert "256" in reply["warnings"][0]["message"]
    assert (flags(table), column(table)) == ((256, 256), [*range(9)])
    legacy = table.write_fragments(numbered(9, 10), mode="overwrite", data_storage_version="0.1")
    table.commit("append", fragments=legacy).refused("file_mismatch", says="format 0.1")


def test_derived_flags_follow_the_table_as_in_lance(table):
    dataset = fill(table, enable_stable_row_ids=True)
    assert flags(table) == (2, 2)
    ops.send(table, ops.deletion(dataset, "id = 0"), 1).ok()
    table.commit("update_config", config={"k": "v"}).ok()
    assert flags(table) == (3, 11)
    table.commit("delete", read_version=3, deleted_fragment_ids=[0]).ok()
    assert flags(table) == (2, 10)
    table.open().update_metadata({"by": "lance"})
    assert flags(table) == (2, 10)
