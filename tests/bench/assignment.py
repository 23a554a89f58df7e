"""Field assignment on 10 million rows in 100 fragments, measured in plain appends.

    python tests/bench/assignment.py [--store s3] [--rounds 30]

The unit is the commit alone of one file, already written, to an untracked table of the same size.
It is timed between the other requests, so that both meet the same noise. Exits with 1 if a
target is missed. COMMITD_BINARY names the daemon; use a build without sanitizers.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))

from support.assignment import FEATURE, roaring
from support.daemon import Daemon
from support.minio import s3_server
from support.warehouse import DiskWarehouse, S3Warehouse

FRAGMENTS, FRAGMENT_ROWS = 100, 100_000
ROWS = FRAGMENTS * FRAGMENT_ROWS
SCATTERED = 10_000
INVALIDATE_APPENDS_MAX, COUNT_APPENDS_MAX = 5, 1


def columns(rows):
    return pa.table({"id": np.zeros(rows, np.int8), "vec": np.ones(rows, np.int8)})


def create(daemon, **keys):
    table = daemon.table()
    table.features = FEATURE
    data = columns(FRAGMENT_ROWS)
    table.create(data.schema, files=[table.write_file(data) for _ in range(FRAGMENTS)], **keys)
    return table


def timed(table, route, body):
    encoded, headers = json.dumps(body).encode(), table.headers()
    start = time.perf_counter()
    reply = table.client.post(table.route(route), encoded, headers)
    return time.perf_counter() - start, reply.ok()


class Bench:
    def __init__(self, daemon, rounds):
        self.plain = create(daemon)
        self.tracked = create(daemon, track=[{"field": "vec", "initial": "assigned"}])
        self.rounds = rounds
        self.random = np.random.default_rng(1)
        self.assigned = np.ones(ROWS, bool)
        self.missed = False

    def append(self, table):
        file = table.write_file(columns(100))
        return timed(table, "commit", {"operation": "append", "files": [file]})[0]

    def reset(self):
        self.tracked.commit("restore", version=1).ok()
        self.assigned[:] = True

    def invalidate(self, count, form):
        chosen = np.sort(self.random.choice(ROWS, count, replace=False))
        self.assigned[chosen] = False
        parts = np.split(chosen, np.searchsorted(chosen, range(FRAGMENT_ROWS, ROWS, FRAGMENT_ROWS)))
        rows = {
            f: form((part % FRAGMENT_ROWS).tolist()) for f, part in enumerate(parts) if len(part)
        }
        body = {"operation": "invalidate", "field": "vec", "rows": rows}
        return timed(self.tracked, "commit", body | {"read_version": self.tracked.version})[0]

    def invalidate_afresh(self, form):
        self.reset()
        return self.invalidate(SCATTERED, form)

    def ask(self, **keys):
        body = {"where": "NOT is_assigned(vec)", **keys}
        timed(self.tracked, "assigned", body)
        seconds, answer = timed(self.tracked, "assigned", body)
        assert answer["count"] == ROWS - np.count_nonzero(self.assigned)
        return seconds

    def report(self, name, action, appends_max=None):
        self.plain.commit("restore", version=1).ok()
        pairs = [(action(), self.append(self.plain)) for _ in range(self.rounds)]
        cost, unit = (statistics.median(each) for each in zip(*pairs, strict=True))
        missed = appends_max is not None and cost > appends_max * unit
        self.missed |= missed
        target = "" if appends_max is None else f"at most {appends_max}" + missed * ": MISSED"
        print(f"| {name} | {cost * 1e3:.2f} | {unit * 1e3:.2f} | {cost / unit:.2f} | {target} |")

    def run(self):
        print("| Request | Median, ms | Plain append, ms | In appends | Target |")
        print("|---|---|---|---|---|")
        for name, form in (("offsets", list), ("Roaring", roaring)):
            self.report(
                f"Invalidate 10,000 scattered rows, as {name}",
                lambda form=form: self.invalidate_afresh(form),
                INVALIDATE_APPENDS_MAX,
            )
        self.report("Warm count", lambda: self.ask(count_only=True), COUNT_APPENDS_MAX)
        self.report("The next 10,000 offsets", lambda: self.ask(format="offsets", limit=SCATTERED))
        self.report("Append to the tracked table", lambda: self.append(self.tracked))

        self.reset()
        self.invalidate(ROWS // 2, roaring)
        worst = ", half of all rows unassigned at random"
        self.report(f"Invalidate 10,000{worst}", lambda: self.invalidate(SCATTERED, roaring))
        self.report(f"Invalidate one{worst}", lambda: self.invalidate(1, list))
        self.report(f"Warm count{worst}", lambda: self.ask(count_only=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", choices=["disk", "s3"], default="disk")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    with contextlib.ExitStack() as cleanup:
        if options.store == "s3":
            warehouse = S3Warehouse(cleanup.enter_context(s3_server()))
        else:
            warehouse = DiskWarehouse(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(cleanup.enter_context(Daemon(warehouse)), options.rounds)
        bench.run()
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
