"""The tutorial and the guides, run as they are written."""

import contextlib
import functools
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import lance
import pyarrow as pa

import lance_commit
from support.client import Client
from support.contract import openapi
from support.daemon import BINARY, REPOSITORY, Daemon, assert_no_sanitizer_report, environment
from support.minio import free_port
from support.warehouse import DiskWarehouse
from support.writers import insist


def page(name):
    return (REPOSITORY / f"docs/{name}.md").read_text()


@contextlib.contextmanager
def left_running(command, env, log):
    with log.open("w") as output:
        process = subprocess.Popen(
            ["bash", "-c", f"exec {command}"], env=env, stdout=output, stderr=output
        )
    try:
        yield
    finally:
        process.send_signal(signal.SIGTERM)
        code = process.wait()
    assert_no_sanitizer_report(log.read_text())
    assert code == 0, log.read_text()


def test_the_tutorial_prints_what_it_says(tmp_path, monkeypatch):
    address, worker = (f"127.0.0.1:{free_port()}" for _ in range(2))
    text = page("tutorial").replace("127.0.0.1:2333", address).replace("127.0.0.1:2334", worker)
    text = text.replace("\nlance-commit ", f"\n{sys.executable} -m lance_commit ")
    env = environment({"LANCE_COMMITD_LISTEN": address, "LANCE_COMMITD_URL": f"http://{address}"})
    env["PATH"] = os.pathsep.join([str(BINARY.parent), env["PATH"]])
    env["PYTHONPATH"] = str(Path(lance_commit.__file__).parents[1])
    monkeypatch.chdir(tmp_path)
    steps = re.findall(r"^```(sh|python)\n(.*?)^```\n(?:```text\n(.*?)^```)?", text, re.M | re.S)
    session = {}
    with contextlib.ExitStack() as running:
        for number, (language, code, expected) in enumerate(steps):
            if " serve " in code or "--listen" in code:
                running.enter_context(left_running(code, env, tmp_path / f"{number}.log"))
                client = Client(f"http://{worker if worker in code else address}")
                insist(functools.partial(client.get, "/readyz")).ok()
                continue
            if language == "sh":
                printed = subprocess.check_output(["bash", "-euc", code], env=env, text=True)
            else:
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    exec(code, session)
                printed = output.getvalue()
            assert re.sub(r"\d{4}-\S+Z", "2026-03-01T12:00:00Z", printed) == expected, code
    assert "docs" in session


def test_the_first_commit_over_http_works_as_shown(tmp_path):
    commands = re.search(r"```sh\n(.*?)```", page("http-api"), re.S)[1]
    with Daemon(DiskWarehouse(tmp_path / "warehouse")) as daemon:
        script = commands.replace("http://127.0.0.1:2333", daemon.url)
        script = script.replace("python - ", f"{sys.executable} - ")
        env = environment({"no_proxy": "127.0.0.1"})
        shown = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    for line, promise in zip(shown.splitlines(), re.findall(r"# (.*)", commands), strict=True):
        assert promise in line
    rows = lance.dataset(tmp_path / "warehouse/boxes.lance").to_table().to_pylist()
    assert rows == [{"box": [0, 0, 1, 1]}]


def test_the_first_policy_is_accepted(disk_daemon):
    policy = json.loads(re.search(r"```json\n(.*?)```", page("production"), re.S)[1])
    disk_daemon.client.put("/v1/namespace/$/policy", policy, dry_run=True).ok()


def test_moving_back_gives_tables_that_lance_can_write(disk_daemon, tmp_path):
    db, more = lance_commit.connect(disk_daemon.url), pa.table({"id": [2]})
    tracked = db.create_table(disk_daemon.table().id, {"id": [1]}, track={"id": "assigned"})
    tracked.untrack("id")
    semantic = db.create_table(disk_daemon.table().id, {"id": [1]}, semantic_types=True)
    semantic.export(str(tmp_path / "copy.lance"))
    for location in (tracked.location, tmp_path / "copy.lance"):
        assert lance.write_dataset(more, location, mode="append").count_rows() == 2


def test_every_reason_and_python_error_is_explained():
    reasons = openapi()["components"]["schemas"]["Error"]["properties"]["reason"]["enum"]
    alike = ("not_found", "_exists", "namespace_not_empty", "method_not_allowed")
    names = [reason for reason in reasons if not reason.endswith(alike)]
    names += [name for name in lance_commit.__all__ if name.endswith(("Error", "Warning"))]
    assert [name for name in names if f"`{name}`" not in page("errors")] == []
