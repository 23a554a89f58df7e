"""The real binary, as a daemon or as a command."""

import os
import re
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from support.client import Client, has_input
from support.table import Table

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("COMMITD_BINARY", REPOSITORY / "build/lance-commitd")).resolve()
PATIENCE_SECONDS = 60
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def environment(extra=None):
    """This process's variables, without any that would configure the daemon behind our back."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "LANCE_COMMITD_"))}
    # A report must not be mistaken for the exit codes 1 and 2, which commands use.
    sanitizers = {
        "ASAN_OPTIONS": "exitcode=99:handle_abort=1",
        "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
    }
    return sanitizers | kept | {"AWS_EC2_METADATA_DISABLED": "true"} | (extra or {})


def assert_no_sanitizer_report(stderr):
    report = SANITIZER_REPORT.search(stderr)
    assert report is None, stderr[max(report.start() - 500, 0) :][:10000]


def run_cli(*args, env=None, stdin=None, cwd=None):
    """Runs a subcommand to its end."""
    done = subprocess.run(
        [BINARY, *map(str, args)],
        env=environment(env),
        input=stdin or "",
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=5 * PATIENCE_SECONDS,
        check=False,
    )
    assert_no_sanitizer_report(done.stderr)
    return done


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    """Polls until `condition()` is true, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)
    return value


class Daemon:
    """`lance-commitd serve` on loopback. With no `warehouse`, the arguments must choose one."""

    def __init__(self, warehouse, *args, env=None):
        self.warehouse = warehouse
        self.args = [str(arg) for arg in args]
        self.env = (warehouse.env if warehouse else {}) | (env or {})
        self.port = 0
        self.url = self.client = self.process = None
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (read after the daemon has ended)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def __del__(self):
        self._log.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Returns once the daemon is ready. A second start takes the same port."""
        assert self.process is None
        command = [BINARY, "serve", "--listen", f"127.0.0.1:{self.port}"]
        if self.warehouse:
            command += ["--warehouse", self.warehouse.location]
        self.process = subprocess.Popen(
            command + self.args,
            env=environment(self.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        with self.process.stdout as stdout:
            line = stdout.readline() if has_input(stdout, PATIENCE_SECONDS) else ""
        ready = re.fullmatch(r"listening on (https?://.*:(\d+))\n", line)
        if ready is None:
            self._end(signal.SIGKILL)
            raise AssertionError(f"the daemon did not start: {line}{self.log()[-4000:]}")
        if ready[1] != self.url:
            self.url, self.port = ready[1], int(ready[2])
            self.client = Client(self.url)
        return self

    def stop(self):
        """SIGTERM. Fails unless the daemon ends cleanly: no crash, sanitizer report or leak."""
        if self.process is not None:
            code = self._end(signal.SIGTERM)
            assert code == 0, f"the daemon ended with {code}:\n{self.log()[-4000:]}"

    def kill(self):
        """kill -9. Fails if the daemon had already died by itself."""
        code = self._end(signal.SIGKILL)
        assert code == -signal.SIGKILL, f"the daemon ended with {code}:\n{self.log()[-4000:]}"

    def restart(self):
        """Kills the daemon if it runs, and starts it on the same port."""
        if self.process is not None:
            self.kill()
        return self.start()

    def signal(self, number):
        self.process.send_signal(number)

    def log(self):
        """Standard error so far, of every start."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def forget_log(self):
        self._log.truncate(0)

    def metric(self, series):
        """The value of a series such as 'commits_total{operation="append"}'."""
        name = "lance_commitd_" + series.removeprefix("lance_commitd_")
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.client.get("/metrics").text, re.M)
        assert found, f"there is no metric {name}"
        return float(found[1])

    def table(self, name=None, namespace=""):
        """A table that has yet to be created; its name is unique unless given."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        return Table(self.client, self.warehouse, f"{namespace}${name}" if namespace else name)

    def _end(self, number):
        process, self.process = self.process, None
        process.send_signal(number)
        try:
            process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if self.client:
            self.client.close()
        assert_no_sanitizer_report(self.log())
        return process.returncode
