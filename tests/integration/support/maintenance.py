"""Runs `verify` and `cleanup` on a test's table."""

import json
import os
import time
from pathlib import Path

from support.daemon import run_cli

EVERYTHING = ("--older-than", "0s", "--grace", "0s")


def verify(table, *args):
    """The JSON report, after checking that the exit code agrees with it."""
    done = run_cli("verify", table.location, "--json", *args, env=table.warehouse.env)
    report = json.loads(done.stdout)
    assert done.returncode == ["sound", "damaged", "unknown"].index(report["verdict"])
    return report


def assert_sound(table):
    report = verify(table)
    assert report["findings"] == []
    return report


def cleanup(table, *args, env=None):
    """The JSON report, which has `error` if the table was refused."""
    where = (table.location, "--warehouse", table.warehouse.location)
    done = run_cli("cleanup", *where, "--json", *args, env=env or table.warehouse.env)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == ("error" in report)
    return report


def sweep(table, *args, env=None):
    report = cleanup(table, "--delete", *(args or EVERYTHING), env=env)
    assert "error" not in report, report
    return report


def versions(table, branch=None):
    folder = f"{table.path}/tree/{branch}" if branch else table.path
    names = [Path(path).name for path in table.warehouse.list(f"{folder}/_versions")]
    return sorted(2**64 - 1 - int(name[:20]) for name in names if name.endswith(".manifest"))


def age(table, days, *paths):
    """Backdates some of a table's objects, or all. On disk only."""
    then = time.time() - days * 86400
    for path in paths or table.objects():
        os.utime(f"{table.location}/{path}", (then, then))
