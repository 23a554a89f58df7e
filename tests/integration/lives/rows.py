import json
import random

import pyarrow as pa

WORDS = ["apple", "river", "stone", "cloud", "ember", "grove", "plume"]
DIMENSIONS = 8


def vector(seed):
    numbers = random.Random(seed)
    return [numbers.random() for _ in range(DIMENSIONS)]


def rows(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "n": pa.array([i % 5 for i in ids], pa.int32()),
            "text": pa.array([f"{WORDS[i % 7]} {WORDS[i % 3]}" for i in ids], pa.string()),
            "tags": [[WORDS[i % 4], WORDS[i % 2]] for i in ids],
            "point": [{"x": i, "y": -i} for i in ids],
            "doc": pa.array([json.dumps({"k": i}) for i in ids], pa.json_()),
            "vector": pa.array([vector(i) for i in ids], pa.list_(pa.float32(), DIMENSIONS)),
        }
    )


def ids_of(data):
    return sorted(data["id"].to_pylist())


def shape_of(schema):
    """Unlike its text, this does not depend on the order of the metadata."""
    return schema, schema.metadata, [field.metadata for field in schema]
