"""A string column refuses LargeUtf8 until the table has semantic types.

Run a daemon, and set LANCE_COMMITD_URL unless it is at http://127.0.0.1:2333."""

import uuid

import pyarrow as pa

import lance_commit

db = lance_commit.connect()
notes = db.create_table(f"notes_{uuid.uuid4().hex[:8]}", pa.table({"text": ["first"]}))
large = pa.table({"text": pa.array(["second"], pa.large_string())})

try:
    notes.append(large)
except lance_commit.TypeMismatchError as error:
    print("before the upgrade:", error)

notes.upgrade()
notes.append(large)  # the file keeps LargeUtf8

text = notes.to_table()["text"]
assert text.type == pa.string() and text.to_pylist() == ["first", "second"]
print("after the upgrade:", text.type, text.to_pylist())

text = notes.to_table(output_encodings={"text": "large_utf8"})["text"]
print("on request:", text.type, text.to_pylist())
db.drop_table(notes.name)
