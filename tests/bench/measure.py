"""The contenders: the daemon, Lance by itself, and the bare work that the disk must do."""

import dataclasses
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from support.daemon import BINARY

LOAD = BINARY.with_name("bench_load")
RIVAL = Path(__file__).with_name("rival.py")


@dataclasses.dataclass
class Run:
    seconds: float
    latencies: list[float]  # of the commits that succeeded
    failures: int = 0
    versions: int | None = None
    cpu_seconds: float | None = None
    peak_mb: float | None = None
    storage_calls: int | None = None
    unfinished: list[float] = dataclasses.field(default_factory=list)  # waits that were cut short
    ends: list[float] = dataclasses.field(default_factory=list)  # in seconds from the start

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    def rate_in_first(self, seconds):
        return sum(end <= seconds for end in self.ends) / min(seconds, self.seconds)

    def ms(self, quantile):
        ordered = sorted(self.latencies + self.unfinished)
        return 1000 * ordered[min(int(quantile * len(ordered)), len(ordered) - 1)]

    def summary(self):
        commits = len(self.latencies)
        return {
            "commits": commits,
            "failures": self.failures,
            "commits/s": self.rate,
            "versions/s": self.versions and self.versions / self.seconds,
            "p50 ms": self.ms(0.5),
            "p99 ms": self.ms(0.99),
            "CPU ms/commit": self.cpu_seconds and 1000 * self.cpu_seconds / commits,
            "peak MB": self.peak_mb,
            "calls/commit": self.storage_calls and self.storage_calls / commits,
        }


def median_run(runs):
    ordered = sorted(runs, key=lambda run: run.rate)
    return ordered[len(ordered) // 2]


def joined(runs):
    return Run(sum(run.seconds for run in runs), [t for run in runs for t in run.latencies])


def parse(output):
    *lines, total = (line.split() for line in output.splitlines())
    latencies = [float(seconds) for status, seconds in lines if status == "200"]
    return Run(float(total[1]), latencies, len(lines) - len(latencies))


def memory_mb(pid, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def counters(daemon):
    metrics = daemon.client.get("/metrics").text

    def total(name):
        return sum(map(int, re.findall(rf"^lance_commitd_{name}\S* (\d+)$", metrics, re.M)))

    ticks = Path(f"/proc/{daemon.pid}/stat").read_text().split()[13:15]
    cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return total("group_size_count"), cpu, total("storage_calls_total")


def start_load(port, lines, writers):
    with tempfile.TemporaryFile("w+") as requests:
        requests.writelines(f"{line}\n" for line in lines)
        requests.seek(0)
        command = [LOAD, "post", str(port), str(writers)]
        return subprocess.Popen(command, stdin=requests, stdout=subprocess.PIPE, text=True)


def start_posting(daemon, commits, writers):
    """`commits` are (table id, body) pairs; None waits for all before it. Each gets a key."""
    prefix = uuid.uuid4().hex
    lines = (
        f"/v1/table/{commit[0]}/commit {prefix}{i} {json.dumps(commit[1])}" if commit else ""
        for i, commit in enumerate(commits)
    )
    return start_load(daemon.port, lines, writers)


def by_daemon(daemon, commits, writers):
    before = counters(daemon)
    run = parse(start_posting(daemon, commits, writers).communicate()[0])
    spent = (after - earlier for earlier, after in zip(before, counters(daemon), strict=True))
    run.versions, run.cpu_seconds, run.storage_calls = spent
    run.peak_mb = memory_mb(daemon.pid, "VmHWM")
    assert run.failures == 0, f"{run.failures} commits failed"
    return run


def by_bare_disk(location, commits, writers, fragment_bytes):
    """Appends of one file each, which bare_disk.c takes in two groups, as the daemon does."""
    command = [BINARY.with_name("bench_bare_disk"), location, writers // 2, fragment_bytes]
    lines = (
        f"/ file={body['fragments'][0]['files'][0]['path']} {json.dumps(body)}"
        for _, body in commits
    )
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as server:
        run = parse(start_load(int(server.stdout.readline()), lines, writers).communicate()[0])
    assert server.returncode == 0
    run.versions = 2 * len(commits) // writers
    return run


def by_lance(task):
    """Runs rival.py, which stops taking new work after task["seconds"]."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([sys.executable, RIVAL], input=json.dumps(task), text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = json.loads(output)
    run = Run(result["seconds"], result["latencies"], result["failures"], len(result["latencies"]))
    run.cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    run.cpu_seconds -= result["setup_cpu_seconds"]
    run.peak_mb, run.unfinished, run.ends = result["peak_mb"], result["unfinished"], result["ends"]
    return run


def by_storage(directory, size, count):
    command = [LOAD, "create", tempfile.mkdtemp(dir=directory), str(size), str(count)]
    run = parse(subprocess.check_output(command, text=True))
    run.versions = count
    return run
