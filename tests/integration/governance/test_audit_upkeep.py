"""Retention of the audit log, and following it from a cursor."""

import json
import subprocess

import pytest

from support.client import has_input
from support.daemon import BINARY, PATIENCE_SECONDS, environment, wait_until


def note(daemon, name):
    """A policy change is stored before it is answered."""
    daemon.client.put(f"/v1/namespace/{name}/policy", {}).ok()


def noted(daemon):
    events = daemon.client.get("/v1/audit", action="set_policy", after=0, limit=1000).ok()["events"]
    return [event["object"] for event in events]


def test_an_idle_daemon_goes_on_at_the_end_of_a_trimmed_log(start_daemon, warehouse, cli):
    idle, busy = start_daemon(), start_daemon()
    note(idle, "first")
    for number in range(70):
        note(busy, f"n{number}")
    assert len(noted(busy)) == 71

    command = ["cleanup", warehouse.location, "--audit-older-than"]
    assert "has no table" in cli(*command, "1h", "--delete", env=warehouse.env).stderr
    assert "71 audit segments" in cli(*command, "0s", env=warehouse.env).stdout
    assert len(noted(busy)) == 71
    assert cli(*command, "0s", "--delete", env=warehouse.env).returncode == 0
    assert len(warehouse.list("_catalog/audit")) == 1

    note(idle, "last")
    assert noted(busy) == noted(idle) == ["last"]
    events = busy.client.get("/v1/audit").ok()["events"]
    assert [event["action"] for event in events] == ["set_policy", "trim_audit"]


def test_a_daemon_trims_the_log_by_its_setting(start_disk_daemon):
    daemon = start_disk_daemon("--audit-retention", "2s", "--cleanup-interval", "100ms")
    note(daemon, "old")
    assert noted(daemon) == ["old"]
    wait_until(lambda: noted(daemon) == [], "the event is removed")
    note(daemon, "new")
    assert noted(daemon) == ["new"]


@pytest.mark.parametrize("seen", [1, 2])
def test_following_resumes_from_a_cursor(start_disk_daemon, seen):
    daemon = start_disk_daemon()

    def follow(after, count):
        command = [BINARY, "audit", "--follow", "--json", "--after", after, "--url", daemon.url]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, bufsize=0) as cli:
            try:
                return [
                    has_input(cli.stdout, PATIENCE_SECONDS) and json.loads(cli.stdout.readline())
                    for _ in range(count)
                ]
            finally:
                cli.kill()

    for name in "abc":
        note(daemon, name)
    first = follow("0", seen)
    assert [event["object"] for event in first + follow(first[-1]["cursor"], 3 - seen)] == [*"abc"]
