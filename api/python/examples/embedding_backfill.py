"""Keeps embeddings up to date while documents are added, edited and compacted.

Run a daemon, and set LANCE_COMMITD_URL unless it is at http://127.0.0.1:2333."""

import uuid
import zlib

import numpy as np
import pyarrow as pa

import lance_commit

DIMENSIONS = 16


def embed(batch: pa.RecordBatch) -> np.ndarray:
    """Counts hashed words. A model would go here."""
    vectors = np.zeros((len(batch), DIMENSIONS), dtype=np.float32)
    for row, text in enumerate(batch["text"].to_pylist()):
        for word in text.split():
            vectors[row, zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return vectors


def catch_up(when: str) -> int:
    rows = docs.backfill("embedding", embed, read_columns=["text"]).rows_updated
    assert docs.count_rows("NOT is_assigned(embedding)") == 0
    print(f"{when}: embedded {rows} rows")
    return rows


db = lance_commit.connect()
data = pa.table({"id": range(1000), "text": [f"document number {i}" for i in range(1000)]})
docs = db.create_table(f"docs_{uuid.uuid4().hex[:8]}", data, max_rows_per_file=250)
embedding = pa.field("embedding", pa.list_(pa.float32(), DIMENSIONS))
docs.add_columns(embedding, track={"embedding": "unassigned"})
assert catch_up("at first") == 1000

docs.append({"id": [1000], "text": ["a late arrival"]})
docs.update({"text": "'cats and dogs and birds'"}, where="id = 7", invalidate=["embedding"])
docs.invalidate("embedding", "id >= 990 AND id < 1000")
docs.compact()  # rows move, and their state moves with them
print("to do:", docs.to_table(["id"], "NOT is_assigned(embedding)")["id"].to_pylist())
assert catch_up("after the changes") == 12

query = embed(pa.record_batch({"text": ["cats and dogs and birds"]}))[0]
nearest = docs.to_table(["id", "text"], nearest={"column": "embedding", "q": query, "k": 1})
assert nearest["id"].to_pylist() == [7]
print("nearest:", nearest.to_pylist())
db.drop_table(docs.name)
