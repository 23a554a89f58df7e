"""A `lance.*` setting either works with later commits, or is refused when it is set."""

import pyarrow as pa
import pytest
from lance import LanceOperation as Op

from support.doors import DOORS, send
from support.namespace import ManagedDataset
from support.operations import column, fill, numbered

pytestmark = pytest.mark.stores("disk")

REFUSED = [
    ("lance.deletions.inline_max_bytes", "1024", "unsupported_feature"),
    ("lance.deletions.inline_max_bytes", "1k", "invalid_input"),
    ("lance.row_lineage.spill", "True", "unsupported_feature"),
    ("lance.row_lineage.inline_max_bytes", "-1", "invalid_input"),
    ("lance.compaction.defer_index_remap", "true", "unsupported_feature"),
    ("lance.compaction.data_storage_version", "legacy", "unsupported_feature"),
    ("lance.compaction.data_storage_version", "9", "invalid_input"),
    ("lance.compaction.batch_size", "0", "invalid_input"),
    ("lance.compaction.materialize_deletions", "1", "invalid_input"),
    ("lance.compaction.materialize_deletions_threshold", "10%", "invalid_input"),
    ("lance.compaction.compaction_mode", "fast", "invalid_input"),
    ("lance.compaction.index_remap_mode", "merged", "invalid_input"),
    ("lance.compaction.max_overlays_per_fragment", "", "invalid_input"),
]
SUPPORTED = {
    "lance.deletions.inline_max_bytes": "0",
    "lance.row_lineage.spill": "false",
    "lance.row_lineage.inline_max_bytes": "1",
    "lance.row_ids.range_segments": "true",
    "lance.zone_write_seeds.version": "1",
    "lance.compaction.target_rows_per_fragment": "100000",
    "lance.compaction.materialize_deletions": "TRUE",
    "lance.compaction.materialize_deletions_threshold": "0.0",
    "lance.compaction.compaction_mode": "try_binary_copy",
    "lance.compaction.index_remap_mode": "compact",
    "lance.compaction.data_storage_version": "stable",
    "lance.compaction.max_overlays_per_fragment": "none",
    "lance.not_yet_invented": "anything",
}


def setting(values):
    return Op.UpdateConfig(config_updates=Op.UpdateMap(values, False))


@pytest.mark.parametrize("door", DOORS)
def test_a_setting_that_would_break_later_commits_is_refused(table, new_table, door):
    schema = fill(table, enable_stable_row_ids=True).schema
    for key, value, reason in REFUSED:
        send(table, setting({key: value}), 1, door).refused(reason, says=key)
    assert table.version == 1
    key, value, reason = REFUSED[0]
    new_table().commit("create", schema=schema, config={key: value}).refused(reason)
    table.commit("overwrite", schema=schema, config={key: value}).refused(reason)


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable"])
def test_the_other_settings_work_with_a_lance_client(daemon, stable):
    dataset = ManagedDataset(daemon)
    dataset.write(numbered(0, 4000), enable_stable_row_ids=stable, max_rows_per_file=2048)
    dataset.open().create_scalar_index("v", "BTREE")
    dataset.open().delete("id % 1000 >= 500")
    dataset.open().optimize.compact_files()  # which leaves row ids for range_segments to encode

    deferred = {"lance.compaction.defer_index_remap": str(not stable)}
    dataset.open().update_config(SUPPORTED | deferred)
    dataset.write(numbered(4000, 4010), mode="append")
    dataset.open().delete("id < 100")
    dataset.open().update({"v": "0"}, "id % 7 = 0")
    dataset.open().optimize.compact_files()

    ids = [i for i in range(100, 4010) if i % 1000 < 500]
    assert column(dataset.table, "v") == [0 if i % 7 == 0 else i * 10 for i in ids]


def test_a_table_that_has_such_a_setting_can_still_be_changed_and_put_right(table):
    key = "lance.deletions.inline_max_bytes"
    table.write_dataset(pa.table({"id": [1]})).update_config({key: "1024"})
    table.commit("update_config", config={"owner": "vision"}).ok()
    table.commit("update_config", config={key: None}).ok()
    assert table.open().config() == {"owner": "vision"}
