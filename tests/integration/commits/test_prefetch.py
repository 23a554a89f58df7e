"""The files of waiting appends are read while the version before theirs is written."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.daemon import wait_until
from support.proxy import Fault, FaultProxy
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
