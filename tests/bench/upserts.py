"""What one writer's upsert costs as the table grows, with an index on the key, beside pylance."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "api/python"))

import lance_commit
from support.daemon import Daemon
from support.warehouse import DiskWarehouse


def rows(numbers, turn, text_keys):
    """The keys are scattered, so that no fragment holds a range of them."""
    ids = pa.array(numbers * 0x9E3779B1 % 2**32)
    text = ids.cast(pa.string())
    return pa.table(
        {"id": text if text_keys else ids, "turn": np.full(len(ids), turn), "text": text}
    )


def batches(size, batch, turns, text_keys):
    """Half of each batch is in the table, and half is new."""
    rng = np.random.default_rng(batch)
    for turn in range(turns):
        old = rng.choice(size, batch // 2, replace=False)
        new = size + turn * batch + np.arange(batch - len(old))
        yield rows(np.concatenate([old, new]), turn + 1, text_keys)


def timed(table, inputs):
    """Milliseconds for the first upsert, which finds nothing cached, and the others' median."""
    took = []
    for data in inputs:
        began = time.perf_counter()
        upsert = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        done = upsert.execute(data)
        took.append(1000 * (time.perf_counter() - began))
        assert done["num_updated_rows"] == len(data) // 2, done
    return took[0], statistics.median(took[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--batches", type=int, nargs="+", default=[10, 100, 1000, 10_000])
    parser.add_argument("--turns", type=int, default=11, help="upserts of each batch size")
    parser.add_argument("--text-keys", action="store_true")
    arguments = parser.parse_args()

    print("| Rows | Batch | `lance_commit`, ms | its first | pylance alone, ms | its first |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Daemon(DiskWarehouse(folder)) as daemon:
        for size in arguments.rows:
            model = f"{folder}/model{size}"
            dataset = lance.write_dataset(rows(np.arange(size), 0, arguments.text_keys), model)
            dataset.create_scalar_index("id", "BTREE")
            for batch in arguments.batches:
                ours, theirs = daemon.table(), daemon.table()
                for table in (ours, theirs):
                    shutil.copytree(model, table.location, copy_function=os.link)
                os.sync()
                daemon.client.put(ours.route("policy"), {"unique_key": ["id"]}).ok()
                inputs = list(batches(size, batch, arguments.turns, arguments.text_keys))
                figures = []
                for handle in (lance_commit.connect(daemon.url).open_table(ours.id), theirs.open()):
                    figures += reversed(timed(handle, inputs))
                    assert handle.count_rows() == size + arguments.turns * (batch - batch // 2)
                cells = [f"{size:,}", f"{batch:,}", *(f"{ms:,.0f}" for ms in figures)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
