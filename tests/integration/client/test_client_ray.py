"""Runs ray_scenario.py where Ray can reach nothing but loopback, and can leave no process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_writes_and_backfill_on_ray(program, tmp_path):
    unshare = [program("unshare"), *ISOLATED]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        give_up = pytest.fail if os.environ.get("COMMITD_REQUIRE_ALL") else pytest.skip
        give_up("this user may not make a network namespace")
    scenario = [sys.executable, Path(__file__).with_name("ray_scenario.py"), tmp_path]
    done = subprocess.run(
        [*unshare, "sh", "-c", '"$0" link set lo up && "$@"', program("ip"), *scenario],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "RAY_USAGE_STATS_ENABLED": "0"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    assert "passed on disk" in done.stdout
    assert "passed on s3" in done.stdout
