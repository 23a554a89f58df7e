"""`lance-commit worker --listen`, as a process of its own."""

import re
import signal
import subprocess
import sys
import tempfile

from support.client import Client, has_input
from support.daemon import PATIENCE_SECONDS, REPOSITORY, environment

ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


def worker_command(url, *args):
    return [sys.executable, "-m", "lance_commit", "worker", "--url", url, *map(str, args)]


def worker_environment(extra=None):
    return environment({"PYTHONPATH": str(REPOSITORY / "api/python"), **(extra or {})})


class Worker:
    """Serves rows on loopback for `daemon`, or for the daemon at `url`."""

    def __init__(self, daemon, *args, url=None, env=None):
        self.daemon = daemon
        self._command = worker_command(url or daemon.url, "--no-upkeep", *args)
        self._env = worker_environment(daemon.env | (env or {}))
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (read after the worker has ended)
        self.port = 0
        self.url = self.client = self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._log.close()

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        """Returns once it listens. A second start takes the same port."""
        self.process = subprocess.Popen(
            [*self._command, "--listen", f"127.0.0.1:{self.port}"],
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        with self.process.stdout as stdout:
            line = stdout.readline() if has_input(stdout, PATIENCE_SECONDS) else ""
        if (ready := re.fullmatch(r"listening on (https?://.*:(\d+))\n", line)) is None:
            self.kill()
            raise AssertionError(f"the worker did not start: {line}{self.log()}")
        self.url, self.port = ready[1], int(ready[2])
        self.client = self.client or Client(self.url)
        return self

    def stop(self):
        """SIGTERM. Fails unless the worker ends cleanly."""
        if self.process is not None:
            code = self._end(signal.SIGTERM)
            assert code == 0, f"the worker ended with {code}:\n{self.log()}"

    def kill(self):
        self._end(signal.SIGKILL)

    def _end(self, number):
        process, self.process = self.process, None
        process.send_signal(number)
        try:
            return process.wait(2 * PATIENCE_SECONDS)
        finally:
            process.kill()

    def log(self):
        self._log.seek(0)
        return self._log.read()[-8000:]

    def metric(self, series):
        text = self.client.get("/metrics").text
        found = re.search(rf"^lance_commit_worker_{re.escape(series)} (\S+)$", text, re.M)
        return float(found[1]) if found else 0  # a series with labels appears at its first use

    def lancedb(self, token="none", url=None, **options):
        import lancedb

        return lancedb.connect(
            "db://tests", api_key=token, host_override=url or self.url, **options
        )

    def post(self, table, action, body=None, headers=None, **query):
        """An Arrow table goes as a stream."""
        if hasattr(body, "to_batches"):
            body, headers = arrow_stream(body), ARROW | (headers or {})
        return self.client.post(f"/v1/table/{table}/{action}", body, headers, **query)

    def rows(self, table, headers=None, **query):
        return self.post(table, "query", query, headers, format="json").ok()


def arrow_stream(table, **options):
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
