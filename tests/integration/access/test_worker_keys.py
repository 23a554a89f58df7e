"""The worker's server with the keys that the daemon vends to its callers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.worker import Worker


@pytest.mark.stores("s3")
def test_a_worker_needs_no_keys_of_its_own(start_vending):
    useless = {"AWS_ACCESS_KEY_ID": "nobody", "AWS_SECRET_ACCESS_KEY": "nothing"}
    with Worker(start_vending(), env=useless) as worker, ThreadPoolExecutor(24) as pool:
        worker.post("t", "create", [{"id": 0}]).ok()

        def insert(i):
            return worker.post("t", "insert", [{"id": i}], {"Idempotency-Key": str(i)}).ok()

        # On S3 groups overlap, so a request and its repeat can be in two commits at once.
        replies = list(pool.map(insert, [i for i in range(1, 40) for _ in range(3)]))
        assert sum("replayed" not in reply for reply in replies) == 39
        assert sorted(row["id"] for row in worker.rows("t")) == list(range(40))
