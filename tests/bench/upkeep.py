"""16 appenders and 4 upserters on one table for a long time: through the daemon with one worker,
and on Lance alone with its own periodic compaction."""

import argparse
import collections
import contextlib
import dataclasses
import datetime
import json
import math
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, os.getenv("COMMITD_BENCH_CLIENT", str(Path(__file__).parents[2] / "api/python")))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}
os.environ |= {"PYTHONPATH": os.pathsep.join(sys.path[:3]), "PYTHONWARNINGS": "ignore"}

import clients
import lance
import numpy as np
from measure import memory_mb

from commits import row
from support.daemon import Daemon
from support.warehouse import DiskWarehouse

APPENDERS, UPSERTERS = 16, 4
LANCE_COMPACTS_EVERY = 10  # seconds, from the end of one round to the start of the next
READERS_SECONDS_MIN = 30  # for which retention spares a version that was read
SIDES = {"ours": "daemon and worker", "alone": "Lance alone"}


def appending(table):
    """The first release's client lacks pylance's name for it."""
    return table.append if hasattr(table, "append") else table.insert


def appended_ids(writer, writers, turn):
    return [clients.KEYS + i for i in clients.new_ids(writer, writers, turn)]


@dataclasses.dataclass
class Record:
    """Of one side. Its series are lists of (seconds from the start, value)."""

    seconds: float
    writes: dict = dataclasses.field(default_factory=dict)  # "append" and "upsert"
    series: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))
    figures: dict = dataclasses.field(default_factory=dict)

    def rate(self, start, end, kinds=("append", "upsert")):
        writes = (write for kind in kinds for write in self.writes[kind])
        return sum(not w.error and start <= w.ended < end for w in writes) / (end - start)

    def between(self, name, start, end):
        return [value for moment, value in self.series[name] if start <= moment < end]


def create(location, data, indexed):
    dataset = lance.write_dataset(data, location)
    if indexed:
        dataset.create_scalar_index("id", "BTREE")
    return dataset


def write(place, opening, seconds, started):
    tasks = {
        "append": (appending, appended_ids, place, APPENDERS, APPENDERS, seconds),
        "upsert": (clients.upserting, clients.own_keys, place, UPSERTERS, UPSERTERS, seconds),
    }
    with ThreadPoolExecutor() as pool:
        runs = {
            kind: pool.submit(clients.run, clients.Task(opening, *task), started.set)
            for kind, task in tasks.items()
        }
    return {kind: run.result()[0] for kind, run in runs.items()}


def wrong_rows(location, writes, untouched):
    """Those that are doubled, lost, or not from their last acknowledged write or a failed one."""
    found = lance.dataset(location).to_table(["id", "turn"]).sort_by("id")
    ids, turns = found["id"].to_numpy(), found["turn"].to_numpy()
    wrong = len(ids) - len(np.unique(ids)) + abs(untouched - int((ids < 0).sum()))

    def appended(chosen):
        groups = [appended_ids(w.writer, APPENDERS, w.turn) for w in chosen]
        return np.array(groups, np.int64).ravel()

    here = ids[ids >= clients.KEYS]
    wrong += len(np.setdiff1d(appended(w for w in writes["append"] if not w.error), here))
    wrong += len(np.setdiff1d(here, appended(writes["append"])))
    allowed = [{-1 if key < clients.KEYS // 2 else None} for key in range(clients.KEYS)]
    for each in sorted(writes["upsert"], key=lambda write: write.turn):
        for key in clients.own_keys(each.writer, UPSERTERS, each.turn):
            allowed[key] = {each.turn} | (allowed[key] if each.error else set())
    keyed = (ids >= 0) & (ids < clients.KEYS)
    last = dict(zip(ids[keyed].tolist(), turns[keyed].tolist(), strict=True))
    return wrong + sum(last.get(key) not in turns for key, turns in enumerate(allowed))


def bytes_beyond_data(location):
    fragments = lance.dataset(location).get_fragments()
    needed = {file.path for fragment in fragments for file in fragment.metadata.files}
    total = 0
    for folder, _, names in os.walk(location):
        for name in set(names) - needed:
            with contextlib.suppress(FileNotFoundError):  # cleanup is at work
                total += os.stat(f"{folder}/{name}").st_size
    return total


class Reader:
    """Times queries on the table's newest version, and on a copy of it that was loaded in bulk."""

    def __init__(self, location, directory, indexed):
        self.table = lance.dataset(location)
        self.directory, self.indexed = directory, indexed

    def compare(self, repeats):
        """For each kind of query, its median milliseconds on the table and on the copy."""
        self.table.checkout_latest()
        data = self.table.to_table()
        ids = data["id"].to_numpy()
        times = collections.defaultdict(lambda: ([], []))
        with tempfile.TemporaryDirectory(dir=self.directory) as folder:
            # The same rows in the same order, so that both compress alike.
            copy = create(folder, data, self.indexed)
            del data
            for repeat in range(-1, repeats):
                for query, where in ("point", f"id = {random.choice(ids)}"), ("scan", None):
                    for side in random.sample([0, 1], 2):
                        dataset = (self.table, copy)[side]
                        began = time.perf_counter()
                        dataset.checkout_latest()
                        found = sum(map(len, dataset.to_batches(filter=where)))
                        if repeat >= 0:  # the first turn warms both up
                            times[query][side].append(1000 * (time.perf_counter() - began))
                        assert found == 1 if where else found >= len(ids)
        return {query: tuple(map(statistics.median, both)) for query, both in times.items()}


def compact_with_lance(location, retention, stop, failures):
    while not stop.wait(LANCE_COMPACTS_EVERY):
        for step in (
            lambda dataset: dataset.optimize.compact_files(),
            lambda dataset: dataset.has_index and dataset.optimize.optimize_indices(),
            lambda dataset: dataset.cleanup_old_versions(datetime.timedelta(seconds=retention)),
        ):
            try:
                step(lance.dataset(location))
            except (OSError, RuntimeError):
                failures.value += 1


@contextlib.contextmanager
def lance_alone(warehouse, record, arguments):
    """As `service`. Lance keeps files that no version ever had for a week."""
    context = multiprocessing.get_context("spawn")
    stop, failures = context.Event(), context.Value("i", 0)
    location = warehouse.uri("t.lance")
    process = context.Process(
        target=compact_with_lance, args=[location, arguments.retention, stop, failures], daemon=True
    )
    process.start()
    try:
        yield None, lambda: lance.dataset(location).stats.dataset_stats()["num_fragments"]
    finally:
        process.kill()
        process.join()
    record.figures["failed rounds"] = failures.value


@contextlib.contextmanager
def service(warehouse, record, arguments):
    """Gives the clients' URL, and a function that counts the table's fragments."""
    with Daemon(warehouse) as daemon, tempfile.TemporaryFile("w+") as log:
        period = f"{arguments.retention}s"
        retention = {"older_than": period, "grace": period}
        daemon.client.put("/v1/table/t/policy", {"retention": retention}).ok()
        command = [sys.executable, "-m", "lance_commit", "worker", "--url", daemon.url]
        stderr = None if arguments.verbose else log
        worker = subprocess.Popen(command, stderr=stderr)
        try:
            table = daemon.table("t")
            yield daemon.url, lambda: table.snapshot(limit=0)["fragment_count"]
            assert worker.poll() is None, "the worker has died"
            record.figures["worker MB"] = memory_mb(worker.pid, "VmHWM")
        finally:
            worker.terminate()
            worker.wait()
        record.figures["conflicts"] = daemon.metric('refusals_total{reason="conflict"}')
        record.figures["manifest bytes"] = daemon.metric("manifest_size_bytes_sum")
        assert " stopped: " not in daemon.log(), daemon.log()[-2000:]


def first_rows(arguments):
    """Half of the keys that upserts choose, after some rows that nobody writes again."""
    return clients.rows(list(range(-arguments.rows, clients.KEYS // 2)), -1)


def measure(side, arguments, directory):
    warehouse = DiskWarehouse(tempfile.mkdtemp(dir=directory))
    location = warehouse.uri("t.lance")
    seconds = min(arguments.seconds, arguments.alone_seconds if side == "alone" else math.inf)
    create(location, first_rows(arguments), arguments.index)
    record, started, ended = Record(seconds), threading.Event(), threading.Event()
    reader = Reader(location, directory, arguments.index)
    tending, opening = (
        (service, clients.open_lance_commit)
        if side == "ours"
        else (lance_alone, clients.open_pylance)
    )

    def sample(every, take):
        started.wait()
        start = time.monotonic()
        while not ended.wait(every):
            moment = time.monotonic() - start
            for name, value in take().items():
                # A query that outlasts the load has not been timed on a busy machine.
                if not (name in ("point", "scan") and time.monotonic() - start > seconds >= moment):
                    record.series[name].append((moment, value))

    with tending(warehouse, record, arguments) as (url, count), ThreadPoolExecutor() as pool:
        samplers = [
            pool.submit(sample, 0.1 if url else 2, lambda: {"fragments": count()}),
            pool.submit(
                sample, max(seconds / 120, 2), lambda: {"bytes": bytes_beyond_data(location)}
            ),
            pool.submit(sample, max(seconds / 30, 3), lambda: reader.compare(5)),
        ]
        try:
            record.writes = write(
                clients.Place("t", location, None, url), opening, seconds, started
            )
            time.sleep(arguments.rest)
        finally:
            started.set()
            ended.set()
        for sampler in samplers:
            sampler.result()
        record.figures |= {"at rest": reader.compare(31), "fragments at rest": count()}
    record.figures["wrong rows"] = wrong_rows(location, record.writes, arguments.rows)
    return record


def untended_manifest_bytes(arguments, directory):
    """For each commit, with neither worker nor retention, which any release can run."""
    warehouse = DiskWarehouse(tempfile.mkdtemp(dir=directory))
    create(location := warehouse.uri("t.lance"), first_rows(arguments), arguments.index)
    with Daemon(warehouse) as daemon:
        place = clients.Place("t", location, None, daemon.url)
        writes = write(place, clients.open_lance_commit, arguments.seconds, threading.Event())
        commits = sum(not each.error for kind in writes.values() for each in kind)
        return daemon.metric("manifest_size_bytes_sum") / commits


def earlier_manifest_bytes(arguments, directory):
    binary, client = map(os.path.abspath, arguments.earlier)
    command = [sys.executable, __file__, "--side", "untended", "--directory", directory]
    command += ["--seconds", str(min(arguments.seconds, arguments.earlier_seconds))]
    command += ["--rows", str(arguments.rows)] + ["--index"] * arguments.index
    environment = os.environ | {"COMMITD_BINARY": binary, "COMMITD_BENCH_CLIENT": client}
    return json.loads(subprocess.check_output(command, env=environment))


def time_the_due_list(count, directory):
    """One table in a hundred is due. Health reads no data file, so the copies have none."""
    warehouse = DiskWarehouse(tempfile.mkdtemp(dir=directory))
    for name, rows in ("sound", 16), ("due", 1):
        data = clients.rows(list(range(16)), 0)
        lance.write_dataset(data, f"{directory}/{name}", max_rows_per_file=rows)
    for i in range(count):
        source = f"{directory}/{'sound' if i % 100 else 'due'}/_versions"
        shutil.copytree(source, warehouse.uri(f"team{i % 10}/t{i}.lance/_versions"))
    with Daemon(warehouse) as daemon:
        for call in "The first call, which surveys the warehouse,", "The next call":
            began = time.perf_counter()
            reply = daemon.client.get("/v1/upkeep", wait=60).ok()
            took = 1000 * (time.perf_counter() - began)
            assert reply["complete"]
            assert reply["total"] == len(range(0, count, 100))
            print(f"{call} finds the due tables among {count:,} in {took:,.1f} ms.")


def summary(record, arguments, earlier):
    """Each measure's value, and its target as the least or the most that it may be."""
    seconds, figures = record.seconds, record.figures
    minute = min(60, seconds / 3)
    writes = [write for kind in record.writes.values() for write in kind]
    errors = collections.Counter(write.error for write in writes if write.error)
    for error, count in errors.most_common(2):
        print(f"{count} times {error}", file=sys.stderr)
    per_commit = figures.get("manifest bytes", 0) / (len(writes) - errors.total()) or None
    # History is at its full length once the readers' period and a cleanup have passed too.
    settled = min(2 * max(arguments.retention, READERS_SECONDS_MIN), seconds * 0.7)
    third = (seconds - settled) / 3
    early, late = (
        statistics.mean(record.between("bytes", start, start + third) or [float("nan")])
        for start in (settled, seconds - third)
    )
    first, last = record.rate(0, minute), record.rate(seconds - minute, seconds)
    found = {
        "Appends/s": (record.rate(0, seconds, ["append"]),),
        "Upserts/s": (record.rate(0, seconds, ["upsert"]),),
        "Commit rate in the last minute, over the first": (last / first, "least", 0.8),
        "Fragments, at most": (max(n for _, n in record.series["fragments"]), "most", 1000),
        "Fragments during the load, median": (
            statistics.median(record.between("fragments", 0, seconds)),
        ),
        "Fragments after the rest": (figures["fragments at rest"],),
        "Manifest bytes for each commit": (per_commit,),
        "The same, over the earlier release's": (
            per_commit / earlier if per_commit and earlier else None,
            "most",
            1 / 20,
        ),
        "MB on disk beyond the data, at the end of the load": (late / 1e6,),
        "The same, over that just after the retention period": (late / early, "most", 1.25),
    }
    for query, title in ("point", "Point query"), ("scan", "Scan"):
        pairs = record.between(query, 0, seconds) or [(float("nan"), 1)]
        ratios = [table / copy for table, copy in pairs]
        table, copy = figures["at rest"][query]
        found |= {
            f"{title} during the load, ms": (statistics.median(pair[0] for pair in pairs),),
            f"{title} over a bulk-loaded copy, median": (statistics.median(ratios), "most", 3),
            f"{title} over a bulk-loaded copy, worst": (max(ratios),),
            f"{title} after the rest, ms": (table,),
            f"{title} after the rest, over the copy": (table / copy, "most", 1.2),
        }
    return found | {
        "Writes that failed": (errors.total(), "most", 0),
        "Rows lost, doubled or wrong": (figures["wrong rows"], "most", 0),
        "Commits that met a conflict, and were done again": (figures.get("conflicts"),),
        "Steps of Lance's upkeep that failed": (figures.get("failed rounds"),),
        "Peak memory of the worker, MB": (figures.get("worker MB"),),
    }


def report(records, arguments, earlier):
    summaries = {side: summary(record, arguments, earlier) for side, record in records.items()}
    headings = "Measure", *(SIDES[side] for side in records), "Target", "Met"
    print(row(*headings), row(*["---"] * len(headings)), sep="\n")
    for title, (value, *target) in next(iter(summaries.values())).items():
        wanted = met = ""
        if target and value is not None and "ours" in records:
            wanted = f"at {target[0]} {target[1]:g}"
            holds = value >= target[1] if target[0] == "least" else value <= target[1]
            met = "yes" if holds else "**no**"
        values = (each[title][0] for each in summaries.values())
        print(row(title, *(None if v != v else v for v in values), wanted, met))
    if earlier:
        print(f"\nThe earlier release wrote {earlier:,.0f} manifest bytes for each commit.")


def plot(records, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 8), layout="constrained")
    (appends, upserts), (fragments, stored), (point, scan) = figure.subplots(3, 2, sharex=True)
    for (side, record), colour in zip(records.items(), ("#2563eb", "#d97706"), strict=False):
        step = record.seconds / 40
        starts = [i * step for i in range(40)]
        for axes, kind in (appends, "append"), (upserts, "upsert"):
            values = [record.rate(start, start + step, [kind]) for start in starts]
            axes.plot(
                [start + step / 2 for start in starts], values, color=colour, label=SIDES[side]
            )
        fragments.plot(*zip(*record.series["fragments"], strict=True), color=colour, linewidth=0.6)
        moments, sizes = zip(*record.series["bytes"], strict=True)
        stored.plot(moments, [size / 1e6 for size in sizes], color=colour)
        for axes, query in (point, "point"), (scan, "scan"):
            moments, pairs = zip(*record.series[query], strict=True)
            axes.plot(moments, [pair[0] for pair in pairs], color=colour)
            axes.plot(moments, [pair[1] for pair in pairs], color=colour, linestyle=":")
    for axes, title, scale in [
        (appends, "Appends per second", "linear"),
        (upserts, "Upserts per second", "linear"),
        (fragments, "Fragments", "log"),
        (stored, "MB on disk beyond the data", "log"),
        (point, "Point query, ms (dotted: bulk-loaded copy)", "log"),
        (scan, "Scan, ms (dotted: bulk-loaded copy)", "log"),
    ]:
        axes.set(yscale=scale)
        axes.set_title(title, fontsize=10)
        for record in records.values():
            axes.axvline(record.seconds, color="#9ca3af", linewidth=0.8)
        axes.spines[["top", "right"]].set_visible(False)
        if scale == "linear":
            axes.set_ylim(bottom=0)
    figure.supxlabel("seconds (each side's load ends at a grey line)", fontsize=10)
    appends.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of load")
    parser.add_argument(
        "--alone-seconds",
        type=float,
        default=90,
        help="at most, for Lance alone, whose writers can fill 24 GB of memory in three minutes",
    )
    parser.add_argument("--rest", type=float, default=60, help="seconds until the last queries")
    parser.add_argument("--retention", type=int, default=60, help="in seconds")
    parser.add_argument("--rows", type=int, default=0, help="start with this many more rows")
    parser.add_argument("--index", action="store_true", help="keep a BTREE index on the key")
    parser.add_argument("--side", choices=[*SIDES, "untended"], help="default: ours and alone")
    parser.add_argument(
        "--earlier",
        nargs=2,
        metavar=("BINARY", "CLIENT"),
        help="another release's daemon and its api/python, to compare manifest bytes with",
    )
    parser.add_argument("--earlier-seconds", type=float, default=60, help="of load, for that one")
    parser.add_argument("--tables", type=int, help="only time the list of due tables among these")
    parser.add_argument("--plot", help="an image file to write")
    parser.add_argument("--directory", help="on the disk to measure; default: the temporary one")
    parser.add_argument("--verbose", action="store_true", help="show the worker's log")
    arguments = parser.parse_args()

    # Removed only at the end, since freeing many files slows the disk for a while.
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        if arguments.tables:
            time_the_due_list(arguments.tables, directory)
            return
        if arguments.side == "untended":
            print(untended_manifest_bytes(arguments, directory))
            return
        earlier = arguments.earlier and earlier_manifest_bytes(arguments, directory)
        sides = [arguments.side] if arguments.side else SIDES
        records = {side: measure(side, arguments, directory) for side in sides}
        report(records, arguments, earlier)
        if arguments.plot:
            plot(records, arguments.plot)


if __name__ == "__main__":
    main()
