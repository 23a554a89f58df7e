"""`lance-commit up`."""

import argparse
import contextlib
import ctypes
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator

from ..errors import CommitdError
from . import _signals

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.05

_LINES_TO_PASTE = """\
The daemon and its console are at {daemon}, and the worker is at {worker}.

# LanceDB, sending its rows to the worker
db = lancedb.connect("db://local", api_key="none", host_override="{worker}")
# The Python client
db = lance_commit.connect("{daemon}")
# The commands lance-commitd and lance-commit
export LANCE_COMMITD_URL={daemon}

Ctrl-C stops both."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("warehouse", metavar="DIR", help="A directory, made if missing, or s3://bucket/prefix")
    add("--listen", metavar="HOST:PORT", default="127.0.0.1:2333", help="Default: %(default)s")
    add(
        "--worker-listen",
        metavar="HOST:PORT",
        default="127.0.0.1:2334",
        help="Default: %(default)s",
    )
    add("--daemon", metavar="PROGRAM", help="Default: lance-commitd from its wheel, or from PATH")


def _program(name: str | None) -> str:
    wheel = importlib.util.find_spec("lance_commitd")
    if name is None and wheel is not None and wheel.origin is not None:
        return os.path.join(os.path.dirname(wheel.origin), "lance-commitd")
    found = shutil.which(name or "lance-commitd")
    if found is None:
        advice = "install its wheel, put it on PATH, or give --daemon"
        raise CommitdError(f"{name or 'lance-commitd'} was not found; {advice}")
    return found


class _Child:
    """A server that prints `listening on URL` once it is ready."""

    def __init__(self, name: str, command: list[str], env: dict[str, str]) -> None:
        prctl = ctypes.CDLL(None).prctl
        self.name = name
        self.url: str | None = None
        self.process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C must reach only us, because the worker needs the daemon to finish its work.
            start_new_session=True,
            # If we are killed, or the terminal is closed, the kernel tells it to stop.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),  # noqa: PLW1509
        )
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self) -> None:
        for line in self.process.stdout or ():
            if line.startswith("listening on "):
                self.url = line.split()[-1]
            else:
                sys.stderr.write(line)

    def require_running(self) -> None:
        if (code := self.process.poll()) is not None:
            how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            advice = "; if its port is taken, give --listen and --worker-listen"
            raise CommitdError(f"the {self.name} {how}{'' if self.url else advice}")


@contextlib.contextmanager
def _running(
    name: str, command: list[str], env: dict[str, str], stop: threading.Event
) -> Iterator[_Child]:
    """Gives the child once it is ready, or `stop` is set."""
    child = _Child(name, command, env)
    try:
        while child.url is None and not stop.wait(_POLL_SECONDS):
            child.require_running()
        yield child
    finally:
        child.process.terminate()
        child.process.wait()


def run(arguments: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise CommitdError("lance-commitd runs on Linux only; use the container")
    serve = [_program(arguments.daemon), "serve"]
    serve += ["--warehouse", arguments.warehouse, "--listen", arguments.listen]
    env = {"LANCE_COMMITD_LOG_LEVEL": "warn", **os.environ}
    # A child runs another program right after the fork, and never calls Lance.
    warnings.filterwarnings("ignore", "lance is not fork-safe")
    stop = _signals.stop_event()
    with _running("daemon", serve, env, stop) as daemon:
        if daemon.url is None:
            return 0
        # -P keeps a file in the current folder from standing in for a library.
        work = [sys.executable, "-P", "-m", "lance_commit", "worker"]
        work += ["--url", daemon.url, "--listen", arguments.worker_listen]
        with _running("worker", work, env, stop) as worker:
            if worker.url is not None:
                print(_LINES_TO_PASTE.format(daemon=daemon.url, worker=worker.url), flush=True)
            while not stop.wait(_POLL_SECONDS):
                daemon.require_running()
                worker.require_running()
    return 0
