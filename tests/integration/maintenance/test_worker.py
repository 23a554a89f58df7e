"""The worker's upkeep, against a real daemon."""

import contextlib
import itertools
import logging
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import lance_commit
from lance_commit import cli as commands
from lance_commit.worker import upkeep
from lance_commit.worker.upkeep import _pauses
from lance_commit.writing import _indices, _segments
from support.daemon import wait_until
from support.layouts import by_id, mixed_table, part
from support.maintenance import assert_sound

on_disk = pytest.mark.stores("disk")


@pytest.fixture
def own(start_daemon):
    """A worker tends every table of its daemon, so no daemon can be shared."""
    return start_daemon()


@pytest.fixture
def db(own):
    with lance_commit.connect(own.url, storage_options=own.warehouse.storage_options) as db:
        yield db


def run_worker(db, *options, stop=None):
    arguments = commands._parser().parse_args(["worker", "--interval", "0.05", *options])
    return upkeep.run(db, arguments, stop or threading.Event())


@contextlib.contextmanager
def worker_threads(db, count):
    stop = threading.Event()
    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(run_worker, db, stop=stop) for _ in range(count)]
        try:
            yield
        finally:
            stop.set()
        assert [each.result() for each in running] == [0] * count


def set_upkeep(daemon, name, upkeep):
    daemon.client.put(f"/v1/table/{name}/policy", {"upkeep": upkeep}).ok()


def health(daemon, name):
    return daemon.client.get(f"/v1/table/{name}/health", history=False).ok()


def events(daemon, name, **query):
    return daemon.client.get("/v1/audit", table=name, limit=1000, **query).ok()["events"]


def numbered(ids, turn=0):
    vectors = pa.array([[float(i), float(turn)] for i in ids], pa.list_(pa.float32(), 2))
    text = [f"word{i} turn{turn}" for i in ids]
    return pa.table({"id": list(ids), "turn": [turn] * len(text), "text": text, "vector": vectors})


def upsert(table, data):
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(data)


def test_it_tends_plain_semantic_and_tracked_tables(own, db):
    plain = db.create_table("team$plain", numbered(range(40)), max_rows_per_file=4)
    worn = db.create_table("worn", numbered(range(40)))
    worn.delete("id < 5")
    mixed = mixed_table(lambda data: db.create_table("mixed", data))
    set_upkeep(own, "mixed", {"small_fragments": 4})
    tracked = db.create_table("tracked", numbered([0]), track={"text": "assigned"})
    for i in range(1, 9):
        tracked.append(numbered([i]).drop_columns(["text"] if i % 2 else []))
    off = db.create_table("off", numbered(range(40)), max_rows_per_file=4)
    set_upkeep(own, "off", "off")
    tables = plain, worn, mixed, tracked, off
    before = list(map(by_id, tables))

    assert run_worker(db, "--once") == 0

    assert list(map(by_id, tables)) == before
    assert [health(own, table.name)["fragments"] for table in tables] == [1, 1, 1, 1, 10]
    assert health(own, "worn")["deleted_rows"] == 0
    assert tracked.to_table(["id"], "is_assigned(text)")["id"].to_pylist() == [0, 2, 4, 6, 8]
    (event,) = wait_until(lambda: events(own, plain.name, action="rewrite"), "it is audited")
    assert "upkeep: rewrote 10 fragments as 1" in event.values()


@on_disk
@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
def test_indices_catch_up_and_their_segments_are_merged(own, db, stable):
    table = db.create_table("t", numbered(range(300)), enable_stable_row_ids=stable)
    table.create_scalar_index("id", "BTREE")
    table.create_scalar_index("text", "INVERTED")
    table.create_index("vector", "IVF_FLAT", num_partitions=2)
    set_upkeep(own, "t", {"idle": "0s", "target_rows": 400})
    table.delete("id = 7")
    table.append(numbered([7, *range(300, 600)], 1))
    assert health(own, "t")["due"] == ["index"]

    assert run_worker(db, "--once") == 0

    found = health(own, "t")
    assert [(index["segments"], index["unindexed_rows"]) for index in found["indices"]] == [
        (1, 0)
    ] * 3
    assert table.to_table(["turn"], "id in (7, 8, 599)", order_by=["id"])[0].to_pylist() == [
        1,
        0,
        1,
    ]
    for word, count in ("word7", 1), ("turn0", 299), ("turn1", 301):
        assert table.to_table(["id"], full_text_query=word).num_rows == count
    nearest = {"column": "vector", "q": [7.0, 1.0], "k": 3, "nprobes": 2}
    assert sorted(table.to_table(["id"], nearest=nearest)["id"].to_pylist()) == [6, 7, 8]
    assert_sound(own.table("t"))


@on_disk
def test_an_index_over_several_layouts_catches_up_and_is_then_left_alone(own, db):
    table = mixed_table(lambda data: db.create_table("t", data))
    table.create_scalar_index("name", "BTREE")
    for layout in range(3):
        table.append(part(range(100 + 10 * layout, 110 + 10 * layout), layout))
    set_upkeep(own, "t", {"idle": "0s", "target_rows": 10})

    assert run_worker(db, "--once") == 0

    assert [health(own, "t")[key] for key in ("due", "unindexed_rows")] == [[], 0]
    wanted = [1, 11, 21, 102, 112, 121]
    names = ", ".join(f"'name {i}'" for i in wanted)
    assert sorted(table.to_table(["id"], f"name in ({names})")["id"].to_pylist()) == wanted


@on_disk
def test_no_row_is_rewritten_more_than_a_few_times(own, db):
    table, rewritten = db.create_table("t", numbered([0])), 0
    set_upkeep(own, "t", {"small_fragments": 3, "idle": "1d"})
    for i in range(1, 27):
        table.append(numbered([i]))
        while jobs := health(own, "t")["compactions"]:
            rewritten += sum(job["rows"] for job in jobs)
            table.compact(groups=[job["fragment_ids"] for job in jobs])
    # Three tiers hold 27 rows. Joining everything at each third fragment would rewrite 195.
    assert rewritten <= 3 * 27
    assert health(own, "t")["fragments"] <= 2 * 3


@on_disk
def test_a_failing_table_waits_and_blocks_no_other(own, db, caplog):
    for name, rows in ("broken", 20), ("sound", 10):
        db.create_table(name, numbered(range(rows)), max_rows_per_file=1)
    file = next(Path(own.table("broken").location, "data").iterdir())
    content = file.read_bytes()
    file.unlink()

    assert run_worker(db, "--once", "--jobs", "1") == 1
    assert [health(own, name)["fragments"] for name in ("broken", "sound")] == [20, 1]

    caplog.clear()
    with caplog.at_level(logging.WARNING), worker_threads(db, 1):
        wait_until(lambda: "waits 2 s" in caplog.text, "it has failed twice")
        file.write_bytes(content)
        wait_until(lambda: health(own, "broken")["fragments"] == 1, "it is tried again")
    first, second = [r for r in caplog.records if "broken: upkeep failed" in r.getMessage()][:2]
    assert second.created - first.created >= 1


@on_disk
def test_an_index_that_fails_does_not_stop_compaction(own, db, caplog, monkeypatch):
    def fail(*_):
        raise OSError("no room for the index")

    monkeypatch.setattr(_segments, "add", fail)
    monkeypatch.setattr(_pauses, "_SECONDS_MIN", 600)
    table = db.create_table("t", numbered([0]))
    table.create_scalar_index("id", "BTREE")
    table.append(numbered([1]))
    set_upkeep(own, "t", {"unindexed_rows": 1, "idle": "1d"})
    with worker_threads(db, 1):
        wait_until(
            lambda: "t: indexing failed, and waits 600 s: no room" in caplog.text, "it fails"
        )
        table.append(numbered(range(2, 10)), max_rows_per_file=1)
        wait_until(lambda: health(own, "t")["fragments"] == 1, "it is compacted")


@on_disk
def test_compaction_keeps_a_vector_indexs_model_and_a_merge_unites_two(own, db):
    def models():
        segments = own.table("t").open().stats.index_stats("vector_idx")["indices"]
        return [sorted(segment["centroids"]) for segment in segments]

    table = db.create_table("t", numbered(range(300)))
    table.create_index("vector", "IVF_FLAT", num_partitions=2)
    (model,) = models()
    table.append(numbered(range(300, 320)), max_rows_per_file=10)
    table.compact(groups=[[1, 2]])
    assert models() == [model, model]

    table.append(numbered(range(320, 600)))
    dataset = own.table("t").open()
    apart = dataset.create_index_uncommitted(
        "vector", "IVF_FLAT", "vector_idx", replace=True, num_partitions=3, fragment_ids=[4]
    )
    own.table("t").commit(
        "create_index", read_version=dataset.version, new_indices=[_indices._from_index(apart)]
    ).ok()
    set_upkeep(own, "t", {"idle": "0s"})
    assert run_worker(db, "--once") == 0

    assert models() == [model]
    nearest = {"column": "vector", "q": [0.0, 0.0], "k": 1000, "nprobes": 2}
    assert sorted(table.to_table(["id"], nearest=nearest)["id"].to_pylist()) == list(range(600))


@on_disk
def test_a_merge_of_segments_lands_after_a_compaction_has_added_one(own, db, monkeypatch):
    table = db.create_table("t", numbered([0]))
    table.create_scalar_index("id", "BTREE")
    table.append(numbered([1]))
    table.optimize_indices()
    table.append(numbered([2, 3]), max_rows_per_file=1)
    stale = table._current()
    table.compact(groups=[[2, 3]])

    with monkeypatch.context() as patch:
        patch.setattr(table._endpoint, "version", lambda: stale)
        uuids = [segment["uuid"] for segment in stale.info["indices"]]
        _segments.merge(table._endpoint, "id_idx", uuids, {"conflict_retries": 0})

    assert health(own, "t")["indices"] == [{"name": "id_idx", "segments": 2, "unindexed_rows": 0}]
    assert sorted(table.to_table(["id"], "id >= 0")["id"].to_pylist()) == [0, 1, 2, 3]


@on_disk
def test_several_workers_do_each_job_once(own, db):
    names = [f"t{i}" for i in range(6)]
    for name in names:
        db.create_table(name, numbered(range(8)), max_rows_per_file=1)
    with worker_threads(db, 3):
        wait_until(lambda: own.client.get("/v1/upkeep").ok()["total"] == 0, "all are done")
    assert own.metric('commits_total{operation="rewrite"}') == len(names)
    assert own.metric('refusals_total{reason="conflict"}') == 0


@on_disk
def test_a_killed_worker_loses_no_row_of_a_busy_table(own, db):
    table = db.create_table("t", numbered(range(50)))
    set_upkeep(own, "t", {"small_fragments": 3, "target_rows": 320})
    expected, turns, chance = dict.fromkeys(range(50), 0), itertools.count(1), random.Random(1)

    def write(count):
        for turn in itertools.islice(turns, count):
            ids = [*chance.sample(range(50), 2), 100 + turn]
            upsert(table, numbered(ids, turn))
            expected.update(dict.fromkeys(ids, turn))

    def rewrites():
        return own.metric('commits_total{operation="rewrite"}')

    command = [sys.executable, "-m", "lance_commit", "worker", "--url", own.url, "--interval", ".1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for ending, code in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0):
        write(6)
        before = rewrites()
        with subprocess.Popen(command, env=environment) as worker:
            try:
                wait_until(lambda n=before: rewrites() > n, "it has started")
                wait_until(lambda n=before: write(2) or rewrites() > n + 3, "it keeps compacting")
                write(3)
                worker.send_signal(ending)
                assert worker.wait(60) == code
            finally:
                worker.kill()
        # Spares the test the ten seconds in which a killed worker's lease would lapse.
        lease = Path(own.warehouse.location, "_catalog/tables", table._endpoint.uid, "upkeep")
        lease.unlink(missing_ok=True)

    assert [(row["id"], row["turn"]) for row in by_id(table)] == sorted(expected.items())
    assert_sound(own.table("t"))


@on_disk
def test_a_worker_whose_token_is_refused_says_so(start_daemon, cli, tmp_path):
    cli("token", "create", "w", "--grant", "write", "--token-file", tmp_path / "tokens")
    daemon = start_daemon("--token-file", tmp_path / "tokens")
    with pytest.raises(lance_commit.AuthenticationError):
        run_worker(lance_commit.connect(daemon.url))
