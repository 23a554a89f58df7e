"""Lance's MemWAL, whose writer keeps small tables of its own inside a table's folder."""

import uuid

import lance
import pyarrow as pa


def write_through_mem_wal(namespace, warehouse, name, **options):
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    rows = pa.table({"id": [1]}, pa.schema([key]))
    dataset = lance.write_dataset(rows, namespace_client=namespace, table_id=[name], **options)
    dataset.initialize_mem_wal()
    with dataset.mem_wal_writer(str(uuid.uuid4())) as writer:
        writer.put(rows)
    flushed = [path for path in warehouse.list(f"{name}.lance") if "_mem_wal/" in path]
    assert any(path.endswith(".manifest") for path in flushed), flushed
