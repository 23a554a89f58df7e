"""Waiting appends have their files and their table read while an earlier version is written."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support.daemon import wait_until
from support.proxy import Fault, FaultProxy
from support.table import fragment_json
from support.writers import ids, row


@pytest.mark.stores("s3")
@pytest.mark.parametrize("mended", [False, True], ids=["sound", "mended"])
def test_footers_are_read_once_and_no_refusal_rests_on_an_early_reading(start_daemon, s3, mended):
    first_read, manifest_write = threading.Event(), threading.Event()
    reads = []

    def decide(request):
        name = request.target.rpartition("/")[2]
        if request.method == "GET" and name in names:
            reads.append(name)
            return Fault(gate=first_read, passes=True)
        writes_manifest = request.method == "PUT" and name.endswith(".manifest")
        return Fault(gate=manifest_write, passes=True) if writes_manifest else None

    with FaultProxy(s3.endpoint) as proxy, ThreadPoolExecutor(4) as pool:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.create(row(0))
        names = [table.write_file(row(number)) for number in range(1, 5)]
        last = f"{table.path}/data/{names[-1]}"
        content = table.warehouse.read(last)
        if mended:
            table.warehouse.write(last, b"unfinished")
        proxy.decide = decide

        replies = [pool.submit(table.commit, "append", files=names[:1])]
        wait_until(lambda: reads, "the first append is under way")
        replies += [pool.submit(table.commit, "append", files=[name]) for name in names[1:]]
        wait_until(lambda: daemon.metric("queue_depth") == 3, "the others wait")
        first_read.set()
        wait_until(lambda: len(reads) == 4, "their files are read before the manifest is written")
        table.warehouse.write(last, content)
        manifest_write.set()
        assert [reply.result().ok()["version"] for reply in replies] == [2, 3, 3, 3]
        daemon.stop()
    assert ids(table) == [0, 1, 2, 3, 4]
    assert mended or len(reads) == 4


def listings(requests):
    return [each for each in requests if "prefix=" in each.target and "_versions" in each.target]


@pytest.fixture
def other(start_daemon):
    return start_daemon()


@pytest.fixture
def gated(start_daemon, s3):
    """A table whose first append waits at its footer, and then at its manifest."""
    stages = {"GET": threading.Event(), "PUT": threading.Event()}
    seen, files = [], []

    def decide(request):
        seen.append(request)
        is_first = request.target.endswith((files[0], ".manifest"))
        is_gated = is_first and request.method in stages
        return Fault(gate=stages[request.method], passes=True) if is_gated else None

    with FaultProxy(s3.endpoint) as proxy, ThreadPoolExecutor(3) as pool:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.create(row(0))
        files += [table.write_file(row(number)) for number in range(1, 4)]
        proxy.decide = decide
        first = pool.submit(table.commit, "append", files=files[:1])
        wait_until(lambda: listings(seen), "the first append is under way")

        def queue(number):
            reply = pool.submit(table.commit, "append", files=[files[number - 1]])
            wait_until(lambda: daemon.metric("queue_depth") == number - 1, "it waits")
            return reply

        def read_ahead():
            stages["GET"].set()
            wait_until(lambda: len(listings(seen)) == 2, "the table is tested during the write")

        def write():
            stages["PUT"].set()
            assert first.result().ok()["version"] == 2

        try:
            yield SimpleNamespace(table=table, queue=queue, read_ahead=read_ahead, write=write)
        finally:
            for gate in stages.values():
                gate.set()
        daemon.stop()


@pytest.mark.stores("s3")
@pytest.mark.parametrize("arrives", ["before the early test", "after it"])
def test_a_rule_binds_each_append_that_arrives_after_it(other, gated, arrives):
    table = gated.table

    def forbid_appends():
        other.client.put(table.route("policy"), {"unique_key": ["id"]}).ok()

    if arrives == "before the early test":
        forbid_appends()
        bound = gated.queue(2)
        gated.read_ahead()
    else:
        gated.queue(2)
        gated.read_ahead()
        forbid_appends()
        bound = gated.queue(3)
    gated.write()
    bound.result().refused("policy_violation")
    assert ids(table) == [0, 1]


@pytest.mark.stores("s3")
def test_many_writers_lose_nothing_while_their_groups_overlap(start_daemon, s3):
    writers, turns = 80, 5
    with FaultProxy(s3.endpoint, latency=0.02) as proxy, ThreadPoolExecutor(writers) as pool:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table = daemon.table()
        table.create(row(0))
        rows = {"id": range(1, writers * turns + 1)}
        fragments = [fragment_json(f) for f in table.write_fragments(rows, max_rows_per_file=1)]
        bad = range(100, len(fragments), 150)
        for place in bad:
            fragments[place]["physical_rows"] = 2
        replies = list(pool.map(lambda each: table.commit("append", fragments=[each]), fragments))
        daemon.stop()
    assert [place for place, reply in enumerate(replies) if reply.status != 200] == [*bad]
    assert ids(table) == [number for number in range(writers * turns + 1) if number - 1 not in bad]
    assert table.open().version < writers * turns / 4
