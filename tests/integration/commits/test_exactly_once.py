"""A commit lands once and stays, across retries, crashes, cleanups and other daemons."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from support.daemon import wait_until
from support.disk_faults import DiskFault, DiskFaults
from support.proxy import Fault, FaultProxy
from support.writers import LONG_FORM, Writers, ids, row

# The calls on a client's file: it is opened and read, and later opened and synced.
SECOND_OPEN, SYNC = 3, 4


def append(daemon, table, name, key=None, **keys):
    body = {"operation": "append", "files": [name], **keys}
    return daemon.client.post(table.route("commit"), body, {"Idempotency-Key": key} if key else {})


def assert_replays(reply, first):
    assert reply.ok() == first | {"replayed": True}


def move_on_and_clean_up(table, *numbers):
    """What plain Lance does behind the daemon's back."""
    for number in numbers:
        table.write_dataset(row(number), mode="append")
    removed = table.open().cleanup_old_versions(older_than=timedelta(0))
    assert removed.old_versions > 0


@pytest.fixture
def started(start_daemon):
    """A daemon of its own, and a table with row 0."""
    daemon = start_daemon()
    table = daemon.table()
    table.create(row(0))
    return daemon, table


def test_a_key_gets_the_first_answer_and_serves_one_request(daemon, table):
    table.create(row(0))
    append(daemon, table, "absent.lance", "k").refused("file_mismatch")  # is not remembered
    name = table.write_file(row(1))
    first = append(daemon, table, name, "k").ok()
    table.append(row(2))
    assert_replays(append(daemon, table, name, "k"), first)
    append(daemon, table, table.write_file(row(3)), "k").refused("idempotency_key_reused", 400)
    assert ids(table) == [0, 1, 2]


def test_replay_after_a_crash(started):
    daemon, table = started
    name = table.write_file(row(1))
    first = append(daemon, table, name, "k").ok()
    table.append(row(2))
    daemon.restart()
    assert_replays(append(daemon, table, name, "k"), first)
    append(daemon, table, name, "k", message="other").refused("idempotency_key_reused")
    assert ids(table) == [0, 1, 2]


def test_replay_after_cleanup(started):
    daemon, table = started
    name = table.write_file(row(1))
    first = append(daemon, table, name, "k").ok()
    daemon.stop()
    move_on_and_clean_up(table, 2, 3)
    daemon.start()
    assert_replays(append(daemon, table, name, "k"), first)
    append(daemon, table, name, "k", message="other").refused("idempotency_key_reused")
    assert ids(table) == [0, 1, 2, 3]


def test_a_crash_and_then_cleanup_never_repeat_a_commit(started):
    """Nothing but the key could tell that a second restore is a repeat."""
    daemon, table = started
    table.append(row(1))
    first = table.commit("restore", version=1, key="k").ok()
    reserved = table.commit("reserve_fragments", num_fragments=1, key="r").ok()
    daemon.kill()
    move_on_and_clean_up(table, 2, 3)
    daemon.start()
    for reply, answer in [
        (table.commit("restore", version=1, key="k"), first),
        (table.commit("reserve_fragments", num_fragments=1, key="r"), reserved),
    ]:
        if reply.status == 200:
            assert_replays(reply, answer)
        else:
            assert not reply.refused("outcome_unknown", 503)["retryable"]
    assert (table.open().version, ids(table)) == (6, [0, 2, 3])


def test_keys_hold_across_daemons(started, start_daemon):
    daemon, table = started
    daemons = [daemon, start_daemon(warehouse=daemon.warehouse)]
    with ThreadPoolExecutor(4) as pool:
        for number in range(1, 11):
            name = table.write_file(row(number))
            sent = [pool.submit(append, each, table, name, str(number)) for each in daemons * 2]
            answers = [reply.result().ok() for reply in sent]
            assert {answer["version"] for answer in answers} == {number + 1}
            assert sum(not answer.get("replayed") for answer in answers) == 1
    append(daemons[1], table, table.write_file(row(99)), "1").refused("idempotency_key_reused")
    assert ids(table) == list(range(11))


@pytest.mark.parametrize("v2_paths", [True, False])
@pytest.mark.parametrize("first", ["read", "commit"])
def test_a_stale_cache_finds_the_true_head_after_cleanup(daemon, table, first, v2_paths):
    table.write_dataset(row(0), enable_v2_manifest_paths=v2_paths)
    table.append(row(1))
    move_on_and_clean_up(table, 2, 3, 4)  # frees the number that the daemon would use next
    if first == "read":
        assert table.version == 5
    assert table.append(row(5))["version"] == 6
    assert ids(table) == list(range(6))


def test_a_stale_cache_notices_a_table_made_anew(daemon, table):
    table.create(row(0))
    table.append(row(1))
    for path in table.objects():
        table.warehouse.delete(f"{table.path}/{path}")
    table.write_dataset(row(10))
    table.write_dataset(row(11), mode="append")
    assert table.append(row(12))["version"] == 3
    assert ids(table) == [10, 11, 12]


def assert_not_lost(table, reply):
    if reply.status == 200:
        assert ids(table) == [0, 1, 2, 3]
    else:
        reply.refused("outcome_unknown")


@pytest.mark.stores("s3")
def test_a_delayed_write_that_lands_behind_the_head_is_not_acknowledged_on_s3(start_daemon, s3):
    held, gate = threading.Event(), threading.Event()

    def hold_the_manifest(request):
        if request.method == "PUT" and request.target.endswith(".manifest"):
            held.set()
            return Fault(gate=gate, passes=True)
        return None

    with FaultProxy(s3.endpoint) as proxy, ThreadPoolExecutor(1) as pool:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.create(row(0))
        proxy.decide = hold_the_manifest
        reply = pool.submit(append, daemon, table, table.write_file(row(1)), "k")
        wait_until(held.is_set, "the manifest is held")
        move_on_and_clean_up(table, 2, 3)
        gate.set()
        assert_not_lost(table, reply.result())
        daemon.stop()


@pytest.mark.parametrize("later", [[2, 3], [2, 3, 4]], ids=["adjacent", "apart"])
def test_a_version_stranded_behind_the_head_does_not_vouch_for_its_key(started, later):
    """As when a write timed out, and landed after others had taken and freed its number."""
    daemon, table = started
    daemon.stop()
    checkpoints = {path: table.warehouse.read(path) for path in table.warehouse.list("_catalog")}
    name = table.write_file(row(1))
    append(daemon.start(), table, name, "k").ok()
    daemon.stop()
    second = f"{table.path}/_versions/{2**64 - 1 - 2}.manifest"
    stranded = {path: table.warehouse.read(path) for path in [second, f"{table.path}/data/{name}"]}
    table.warehouse.delete(second)
    table.warehouse.delete("_catalog")
    move_on_and_clean_up(table, *later)
    time.sleep(1.1 if table.warehouse.kind == "s3" else 0.02)  # the grain of the store's clock
    for path, content in (checkpoints | stranded).items():
        table.warehouse.write(path, content)

    assert "replayed" not in append(daemon.start(), table, name, "k").ok()
    assert ids(table) == [0, 1, *later]


@pytest.fixture
def traced(start_disk_daemon, binary, tmp_path):
    """A daemon on a file system that we watch, a table with row 0, and the watcher."""
    disk = DiskFaults(binary, tmp_path)
    daemon = start_disk_daemon(env=disk.env)
    table = daemon.table()
    table.create(row(0))
    return daemon, table, disk


def test_a_delayed_write_that_lands_behind_the_head_is_not_acknowledged_on_disk(traced):
    daemon, table, disk = traced
    disk.arm(f"{table.location}/_transactions", DiskFault.STALL, 1)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(append, daemon, table, table.write_file(row(1)), "k")
        wait_until(lambda: disk.fired, "the disk stalls")
        move_on_and_clean_up(table, 2, 3)
        disk.clear()
        assert_not_lost(table, reply.result())


def test_all_is_durable_before_the_manifest_and_the_manifest_before_the_answer(traced):
    daemon, table, disk = traced
    name = table.write_file(row(1))
    disk.arm(table.location)
    append(daemon, table, name).ok()
    trace = disk.trace
    [link] = [i for i, line in enumerate(trace) if line.startswith("linkat /_versions/")]
    assert {f"fdatasync /data/{name}", "fsync /data", "fsync /_transactions"} <= set(trace[:link])
    manifest = next(line for line in trace if line.startswith("writev /_versions/")).split()[1]
    calls = [line.split()[0] for line in trace[:link] if line.split()[1] == manifest]
    assert calls == ["writev", "fdatasync"]
    assert "fsync /_versions" in trace[link:]


@pytest.mark.parametrize("old_system", [False, True], ids=["together", "one by one"])
def test_no_file_of_many_is_committed_unless_its_own_sync_succeeded(
    start_disk_daemon, binary, tmp_path, old_system
):
    disk = DiskFaults(binary, tmp_path, old_system)
    table = start_disk_daemon(env=disk.env).table()
    table.create(row(0))
    names = [table.write_file(row(number)) for number in range(1, 41)]
    for name in names[0], names[17], names[-1]:
        disk.arm(f"{table.location}/data/{name}", DiskFault.ERROR, SYNC)
        reply = table.commit("append", files=names)
        assert disk.trace[SYNC - 1] == "fdatasync "
        assert reply.status == 503
        assert f"{name}: cannot sync the file" in reply.text
    assert ids(table) == [0]

    disk.arm(table.location)
    table.commit("append", files=names).ok()
    trace = disk.trace
    link = next(
        i for i, line in enumerate(trace) if line.startswith(("linkat /_v", "renameat2 /_v"))
    )
    assert {f"fdatasync /data/{name}" for name in names} <= set(trace[:link])
    assert ids(table) == [*range(41)]


def queue_behind_a_stall(traced, pool, names):
    """Appends each file. The first stalls as it is opened, and all the others wait in the queue."""
    daemon, table, disk = traced
    disk.arm(f"{table.location}/data", DiskFault.STALL, 1)
    replies = [pool.submit(append, daemon, table, names[0])]
    wait_until(lambda: disk.fired, "the disk stalls")
    replies += [pool.submit(append, daemon, table, name) for name in names[1:]]
    wait_until(lambda: daemon.metric("queue_depth") == len(names) - 1, "the others wait")
    return replies


@pytest.mark.parametrize("call", [SECOND_OPEN, SYNC], ids=["open", "sync"])
def test_a_file_that_cannot_be_synced_leaves_the_rest_of_its_group_to_commit(traced, call):
    _, table, disk = traced
    names = [table.write_file(row(number)) for number in range(1, 5)]
    with ThreadPoolExecutor(len(names)) as pool:
        replies = queue_behind_a_stall(traced, pool, names)
        disk.arm(f"{table.location}/data/{names[2]}", DiskFault.ERROR, call)
        replies = [reply.result() for reply in replies]
    assert [reply.json.get("version") for reply in replies] == [2, 3, None, 3]
    assert replies[2].status == 503
    assert names[2] in replies[2].text
    assert ids(table) == [0, 1, 2, 4]
    assert len(table.warehouse.list(f"{table.path}/_transactions")) == 3


def test_a_file_that_is_deleted_after_it_was_read_is_not_committed(traced):
    daemon, table, disk = traced
    name = table.write_file(row(1))
    disk.arm(f"{table.location}/data/{name}", DiskFault.STALL, SECOND_OPEN)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(append, daemon, table, name)
        wait_until(lambda: disk.fired, "the disk stalls")
        table.warehouse.delete(f"{table.path}/data/{name}")
        disk.clear()
        reply.result().refused("file_mismatch", says="there is no file at")
    assert ids(table) == [0]


def test_a_dry_run_and_a_refused_commit_sync_nothing(traced):
    daemon, table, disk = traced
    body = {"operation": "append", "files": [table.write_file(row(1))]}
    disk.arm(table.location)
    daemon.client.post(table.route("commit") + "?dry_run=true", body).ok()
    append(daemon, table, table.write_file({"id": ["text"]})).refused("type_mismatch")
    assert sum(line.startswith("pread /data/") for line in disk.trace) == 2
    assert not [line for line in disk.trace if "sync" in line]


def test_a_replay_waits_until_the_commit_is_durable(traced):
    daemon, table, disk = traced
    disk.arm(f"{table.location}/_versions")
    append(daemon, table, table.write_file(row(1))).ok()
    last_call = disk.trace.index("fsync ")
    name = table.write_file(row(2))
    for call in range(last_call - 2, last_call + 3):
        disk.arm(f"{table.location}/_versions", DiskFault.FULL, call)
        reply = append(daemon, table, name, "k")
        if reply.json.get("reason") == "outcome_unknown":
            break
    assert ids(table) == [0, 1, 2]
    assert append(daemon, table, name, "k").status == 503  # it can be seen, but not synced
    disk.clear()
    assert append(daemon, table, name, "k").ok()["replayed"]


def test_sigterm_finishes_what_is_queued(traced):
    daemon, table, disk = traced
    names = [table.write_file(row(number)) for number in range(1, 9)]
    with ThreadPoolExecutor(len(names)) as pool:
        replies = queue_behind_a_stall(traced, pool, names)
        daemon.signal(signal.SIGTERM)
        time.sleep(0.1)
        disk.clear()
        assert [reply.result().status for reply in replies] == [200] * len(names)
    daemon.stop()
    assert ids(table) == list(range(9))


def test_64_clients_append_while_the_daemon_is_killed_again_and_again(start_daemon):
    daemon = start_daemon()
    table = daemon.table()
    table.create(row(-1))
    chance = random.Random(2)
    with Writers(table, [daemon.url] * 64) as writers:
        for _ in range(50 if daemon.warehouse.kind == "disk" or LONG_FORM else 8):
            writers.wait_for_more(1)
            time.sleep(chance.uniform(0, 0.03))
            writers.may_send.clear()
            daemon.restart()
            writers.may_send.set()
    assert writers.check() == {-1: 1}


def test_commits_that_wait_for_one_table_hold_no_worker(start_disk_daemon, binary, tmp_path):
    """Through either door. One worker commits, and the other must stay free."""
    disk = DiskFaults(binary, tmp_path)
    daemon = start_disk_daemon("--max-workers", "2", env=disk.env)
    slow, other = daemon.table(), daemon.table()
    slow.create(row(0))
    other.create(row(0))
    disk.arm(f"{slow.location}/data", DiskFault.STALL, 1)
    name = slow.write_file(row(1))
    staged = f"_versions/{2**64 - 1 - 9}.manifest-staged"
    slow.warehouse.write(f"{slow.path}/{staged}", b"no manifest")
    stage = {"version": 9, "manifest_path": f"{slow.location}/{staged}"}
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(append, daemon, slow, name)
        wait_until(lambda: disk.fired, "the disk stalls")
        waiting = [
            pool.submit(daemon.client.post, slow.route(route), body)
            for route, body in [("version/create", stage), ("restore", {"version": 1})] * 4
        ]
        wait_until(lambda: daemon.metric("queue_depth") == len(waiting), "all are queued")
        assert other.version == 1
        disk.clear()
        first.result().ok()
        assert [reply.result().status for reply in waiting] == [400, 200] * 4
