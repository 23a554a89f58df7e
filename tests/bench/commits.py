"""Measures the daemon, pylance's own commit and the storage limit, and prints Markdown tables."""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}

import contention
import scale

from support.daemon import Daemon
from support.warehouse import DiskWarehouse

SCENARIOS = {
    each.__name__: each
    for each in (
        scale.start_up,
        contention.many_writers,
        contention.one_writer,
        contention.far_store,
        contention.deletes,
        contention.lancedb_clients,
        scale.fragments,
        scale.index_segments,
        scale.old_warehouse,
        scale.million_commits,
    )
}


def cell(value):
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def row(*values):
    return f"| {' | '.join(map(cell, values))} |"


class Bench:
    def __init__(self, directory, seconds, size):
        self.directory, self.seconds, self.size = directory, seconds, size
        self.runs, self.targets = {}, []

    def scaled(self, count):
        return int(count * self.size)

    @contextlib.contextmanager
    def daemon(self):
        with Daemon(DiskWarehouse(tempfile.mkdtemp(dir=self.directory))) as daemon:
            yield daemon

    def record(self, title, runs):
        for name, run in runs.items():
            summary = run.summary()
            if not self.runs:
                print(row("Work", "Who", *summary), row(*["---"] * (len(summary) + 2)), sep="\n")
            print(row(title, name, *summary.values()), flush=True)
            self.runs[title, name] = run

    def target(self, title, measured, at_least=None, at_most=None):
        wanted, met = "", ""
        if at_least is not None:
            wanted, met = f"at least {at_least}", "yes" if measured >= at_least else "**no**"
        if at_most is not None:
            wanted, met = f"at most {at_most}", "yes" if measured <= at_most else "**no**"
        self.targets.append(row(title, measured, wanted, met))


def plot(runs, path):
    from matplotlib.figure import Figure

    titles = [title for title, name in runs if name == "pylance"][::-1]
    figure = Figure(figsize=(8, 0.7 * len(titles) + 1), layout="constrained")
    axes = figure.subplots()
    for shift, name, colour in (0.2, "daemon", "#2563eb"), (-0.2, "pylance", "#9ca3af"):
        rates = [runs[title, name].rate for title in titles]
        places = [i + shift for i in range(len(titles))]
        bars = axes.barh(places, rates, 0.38, label=name, color=colour)
        axes.bar_label(bars, map(cell, rates), padding=3)
    axes.set(xscale="log", xlabel="commits per second (logarithmic)", xlim=(0.3, 100000))
    axes.set_yticks(range(len(titles)), titles)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument("--directory", help="on the disk to measure; default: the temporary one")
    parser.add_argument("--seconds", type=float, default=30, help="for each of Lance's own runs")
    parser.add_argument("--size", type=float, default=1, help="scales the two longest scenarios")
    parser.add_argument("--plot", help="an image file to write")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenarios: {', '.join(unknown)}")

    # Removed only at the end, since freeing many files slows the disk for a while.
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        bench = Bench(directory, arguments.seconds, arguments.size)
        for name in arguments.scenarios or SCENARIOS:
            SCENARIOS[name](bench)
        print("", row("Measure", "Result", "Target", "Met"), row(*["---"] * 4), sep="\n")
        print(*bench.targets, sep="\n", flush=True)
        if arguments.plot:
            plot(bench.runs, arguments.plot)


if __name__ == "__main__":
    main()
