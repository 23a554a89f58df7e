"""Colours and boxes are both four floats. The daemon keeps them apart before a file is written.

Run a daemon, and set LANCE_COMMITD_URL unless it is at http://127.0.0.1:2333."""

import uuid

import pyarrow as pa
from lance.file import LanceFileSession

import lance_commit


def four_floats(extension: str, values: list[float]) -> pa.Table:
    metadata = {"ARROW:extension:name": extension}
    field = pa.field("box", pa.list_(pa.float32(), 4), metadata=metadata)
    return pa.table({"box": [values]}, pa.schema([field]))


db = lance_commit.connect()
boxes = db.create_table(f"boxes_{uuid.uuid4().hex[:8]}", four_floats("example.bbox", [0, 0, 4, 3]))
storage = LanceFileSession(boxes.location, boxes.storage_options)
before = storage.list()

try:
    boxes.append(four_floats("example.rgba", [1, 0, 0, 1]))
except lance_commit.ExtensionMismatchError as error:
    print(f"refused {error.field}:", error)

assert boxes.count_rows() == 1 and sorted(storage.list()) == sorted(before)
print("no file was left behind")
db.drop_table(boxes.name)
