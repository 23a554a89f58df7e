"""`lance-commit up`, and the README's first example on it."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import lancedb

import lance_commit
from support.daemon import BINARY, PATIENCE_SECONDS, wait_until
from support.first_example import check_first_example
from support.up import Up
from support.worker import worker_environment

UP = [sys.executable, "-m", "lance_commit", "up", "--daemon", BINARY]


def up(warehouse, **options):
    return Up([*UP, warehouse], env=worker_environment(), **options)


def children(running):
    pid = running.process.pid
    daemon, worker = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return daemon, worker


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_first_example_and_the_printed_lines_work_and_ctrl_c_stops_both(tmp_path, capsys):
    def run_python(text):
        exec(text, {})
        return capsys.readouterr().out

    with up(tmp_path / "new/warehouse") as running:
        check_first_example(running.daemon_url, running.worker_url, run_python)
        pasted = [line for line in running.printed.splitlines() if line.startswith("db = ")]
        assert len(pasted) == 2
        for line in pasted:
            names = {"lancedb": lancedb, "lance_commit": lance_commit}
            exec(line, names)
            names["db"].drop_table(names["db"].create_table("pasted", [{"id": 1}]).name)
        pids = children(running)
        assert running.interrupt() == 0
        assert all(map(has_ended, pids))
    assert list(tmp_path.glob("new/warehouse/*.lance"))


def test_the_daemon_is_stopped_when_the_worker_dies(tmp_path):
    with up(tmp_path, stderr=subprocess.PIPE) as running:
        daemon, worker = children(running)
        os.kill(worker, signal.SIGKILL)
        assert running.process.wait(PATIENCE_SECONDS) == 1
        assert has_ended(daemon)
        log = running.process.stderr.read()
        assert "the worker was ended by signal 9" in log and "Warning" not in log


def test_nothing_outlives_the_command_when_it_is_killed(tmp_path):
    with up(tmp_path) as running:
        pids = children(running)
        running.process.kill()
        wait_until(lambda: all(map(has_ended, pids)), "both have stopped", 2 * PATIENCE_SECONDS)


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [*UP, tmp_path, "--listen", address, "--worker-listen", "127.0.0.1:0"]
        done = subprocess.run(
            command, env=worker_environment(), capture_output=True, text=True, check=False
        )
    assert (done.returncode, done.stdout) == (1, "")
    assert address in done.stderr and "give --listen" in done.stderr
