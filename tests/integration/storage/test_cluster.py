"""Several daemons behind deploy/haproxy.cfg, and a store that fails."""

import contextlib
import itertools
import os
import random
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pytest

from support import proxy as faults
from support.client import Client
from support.daemon import environment
from support.minio import free_port
from support.proxy import FaultProxy
from support.writers import LONG_FORM, PATIENCE_S, Writers, ids, insist, row

CONFIGURATION = Path(__file__).parents[3] / "deploy" / "haproxy.cfg"


@contextlib.contextmanager
def haproxy(daemons):
    program = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "haproxy is missing; tests/run.sh installs it"
    address = f"127.0.0.1:{free_port()}"
    env = {f"COMMITD_DAEMON_{i}": f"127.0.0.1:{d.port}" for i, d in enumerate(daemons, 1)}
    env["COMMITD_PROXY_LISTEN"] = address
    with subprocess.Popen([program, "-db", "-q", "-f", CONFIGURATION], env=env) as process:
        try:
            client = Client(f"http://{address}")
            insist(lambda: client.get("/healthz")).ok()
            yield f"http://{address}"
        finally:
            process.kill()


def three_daemons(start_daemon, *args, env=None):
    first = start_daemon(*args, env=env)
    return [first] + [start_daemon(*args, warehouse=first.warehouse, env=env) for _ in range(2)]


@pytest.mark.stores("disk")
def test_haproxy_sends_each_table_to_one_daemon_and_fails_over(start_daemon):
    daemons = three_daemons(start_daemon, "--log-level", "debug")
    names = [f"t{i:02}" for i in range(30)]
    with haproxy(daemons) as url:
        client = Client(url)
        for name in names:
            client.get(f"/v1/table/a${name}/snapshot").refused("table_not_found")
            client.get(f"/v1/table/%61%24{name}/history", limit=1).refused("table_not_found")
        logs = [daemon.log() for daemon in daemons]
        assert all(sum(f"{name}/" in log for log in logs) == 1 for name in names)
        assert all(any(f"{name}/" in log for name in names) for log in logs)

        daemons[0].kill()
        daemons[1].kill()
        for name in names:
            Client(url).get(f"/v1/table/a${name}/snapshot").refused("table_not_found")


@pytest.mark.stores("s3")
def test_a_busy_daemon_lets_another_have_its_turn(start_daemon, s3):
    with FaultProxy(s3.endpoint, latency=0.02) as proxy:
        env = s3.through(proxy.endpoint).env
        busy = start_daemon(env=env)
        other = start_daemon(warehouse=busy.warehouse, env=env)
        table = busy.table()
        table.create(row(-1))
        with Writers(table, [busy.url] * 8) as writers:
            writers.wait_for_more(8)
            for number in -2, -3:
                body = {"operation": "append", "files": [table.write_file(row(number))]}
                other.client.post(table.route("commit"), body).ok()
        for daemon in busy, other:
            daemon.stop()
    assert writers.check() == {-1: 1, -2: 1, -3: 1}
    assert not [path for path in table.warehouse.list("_catalog/tables") if "/turn-" in path]


@pytest.mark.stores("disk")
def test_a_turn_that_a_dead_daemon_left_expires(table):
    uid = table.create(row(0))["table_uid"]
    turn = f"_catalog/tables/{uid}/turn-cbf29ce484222325"
    table.warehouse.write(turn, b"dead")
    table.append(row(1))
    assert ids(table) == [0, 1]
    assert not table.warehouse.exists(turn)


@pytest.mark.stores("s3")
def test_soak(start_daemon, s3):
    """Three daemons and plain Lance share a table, on a failing store, while daemons are killed."""
    commits, between_kills, scale = (10_000, 250, 5) if LONG_FORM else (300, 50, 1)
    chance = random.Random(5)
    troubles = [faults.DROP_REPLY, faults.DROP_REQUEST, faults.ERROR, faults.ERROR_AFTER]
    troubles += [faults.SLOW_DOWN]
    met = []
    withhold, withheld = threading.Event(), threading.Event()

    def decide(request):
        is_commit = request.method == "PUT" and request.target.endswith(".manifest")
        if is_commit and withhold.is_set() and "lance-commitd" in request.head:
            withhold.clear()
            withheld.set()
            return faults.TIME_OUT_AFTER
        if chance.random() > (0.3 if is_commit else 0.02):
            return None
        met.append(chance.choice(troubles))
        return met[-1]

    def kill_all_before_the_answer(daemons):
        withheld.clear()
        withhold.set()
        assert withheld.wait(PATIENCE_S)
        time.sleep(0.03 * scale)  # for the manifest to land
        for daemon in daemons:
            daemon.restart()

    finished = threading.Event()
    acknowledged = []

    def write_with_plain_lance(location, options):
        for number in itertools.count(-2, -1):
            if finished.is_set() and acknowledged:
                return
            with contextlib.suppress(OSError):  # it lost too often, or cannot tell
                lance.write_dataset(row(number), location, mode="append", storage_options=options)
                acknowledged.append(number)
            time.sleep(0.2 * scale)

    with FaultProxy(s3.endpoint, latency=0.01 * scale) as proxy:
        failing = s3.through(proxy.endpoint)
        daemons = three_daemons(start_daemon, env=failing.env)
        table = daemons[0].table()
        table.create(row(-1))
        proxy.decide = decide
        with haproxy(daemons) as url, ThreadPoolExecutor(1) as pool:
            plain = pool.submit(write_with_plain_lance, table.location, failing.storage_options)
            # Some clients go round HAProxy, so that the daemons compete all the time.
            urls = [url] * 26 * scale + [daemon.url for daemon in daemons] * 2
            try:
                with Writers(table, urls) as writers:
                    victims = itertools.cycle([None, *daemons])
                    while len(writers.answers) < commits:
                        writers.wait_for_more(between_kills)
                        if victim := next(victims):
                            victim.restart()
                        else:
                            kill_all_before_the_answer(daemons)
            finally:
                finished.set()
            plain.result()
        proxy.record()
        for daemon in daemons:
            daemon.stop()

    others = writers.check()
    assert set(others.values()) == {1}
    assert set(acknowledged) <= set(others)
    replayed = sum("replayed" in answer for answer in writers.answers.values())
    assert replayed > 0 or not LONG_FORM
    print(f"{len(writers.answers)} commits ({replayed} replayed), {len(acknowledged)} by Lance,")
    print(f"{table.open().version} versions, {len(met)} faults")


def resident_mib(daemon):
    return int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[1]) * 4096 / 2**20


@pytest.mark.stores("s3")
@pytest.mark.parametrize("fault", [faults.TIME_OUT, faults.DROP_REQUEST], ids=["silent", "reset"])
def test_an_outage_gives_503_and_ends_by_itself(start_daemon, s3, fault):
    with FaultProxy(s3.endpoint) as proxy, ThreadPoolExecutor(64) as pool:
        # The sanitizer would otherwise hold on to freed memory.
        sanitizer = environment()["ASAN_OPTIONS"] + ":quarantine_size_mb=1"
        env = s3.through(proxy.endpoint).env | {"ASAN_OPTIONS": sanitizer}
        daemon = start_daemon("--storage-timeout", "1s", "--max-workers", "2", env=env)
        table = daemon.table()
        table.write_dataset(row(0))
        name = table.write_file(row(1))

        def commit():
            return table.commit("append", files=[name], key="k")

        def flood(count):
            calls = [commit, lambda: daemon.client.get(table.route("snapshot"))] * (count // 2)
            for reply in pool.map(lambda call: call(), calls):
                assert reply.refused("unavailable", 503)["retryable"]

        proxy.decide = lambda _: fault
        started = time.monotonic()
        flood(64)
        # One deadline after another would take 16 s at the least.
        assert time.monotonic() - started < 10
        flood(200)
        before = resident_mib(daemon)
        flood(5000 if LONG_FORM else 500)
        assert resident_mib(daemon) - before < 16
        daemon.client.get("/healthz").ok()

        proxy.record()
        insist(commit).ok()
        assert ids(table) == [0, 1]
        daemon.stop()
