"""Sixteen writers append to one table at once. Every row arrives exactly once.

Run a daemon, and set LANCE_COMMITD_URL unless it is at http://127.0.0.1:2333."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

import lance_commit

WRITERS, BATCHES, ROWS = 16, 4, 100

db = lance_commit.connect()
schema = pa.schema([("writer", pa.int32()), ("event", pa.int64())])
events = db.create_table(f"events_{uuid.uuid4().hex[:8]}", schema=schema)


def write(writer: int) -> None:
    for batch in range(BATCHES):
        numbers = range(batch * ROWS, (batch + 1) * ROWS)
        events.append({"writer": [writer] * ROWS, "event": numbers}, message=f"writer {writer}")


with ThreadPoolExecutor(WRITERS) as pool:
    list(pool.map(write, range(WRITERS)))

distinct = events.to_table().group_by(["writer", "event"]).aggregate([]).num_rows
assert events.count_rows() == distinct == WRITERS * BATCHES * ROWS
print(f"{WRITERS * BATCHES} appends made {events.version - 1} versions and {distinct} rows")

events.compact()
print(f"after compaction: {events.fragment_count} fragment, {events.count_rows()} rows")
db.drop_table(events.name)
