"""Unmodified clients see the same through the daemon as without it."""

import itertools
import json
import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lancedb
import pyarrow as pa
import pytest

from lives import with_lancedb, with_pylance
from lives.by_chance import by_chance
from lives.with_pylance import small
from support.daemon import Daemon
from support.manifests import publish, take_back
from support.namespace import ManagedDataset, PlainDataset, connect_lancedb, credentials

WRITERS = 16
COMMITS_PER_WRITER = int(os.environ.get("COMMITD_COMMITS_PER_WRITER", "1"))
SEEDS = int(os.environ.get("COMMITD_CLIENT_SEEDS", "2"))
row_ids = pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable"])


@pytest.fixture(scope="module")
def daemon(store, new_warehouse):
    """Its own, because it counts commits."""
    with Daemon(new_warehouse(store)) as started:
        yield started


@pytest.fixture
def keys_in_environment(daemon, monkeypatch):
    """LanceDB discards its own storage options when a catalog sends any."""
    for key, value in (credentials(daemon.warehouse) or {}).items():
        monkeypatch.setenv("AWS_" + key.removeprefix("aws_").upper(), value)


def counted(daemon, metric):
    found = re.findall(
        rf'^lance_commitd_{metric}{{\w+="(\w+)"}} (\d+)$', daemon.client.get("/metrics").text, re.M
    )
    return {label: int(count) for label, count in found}


def refusals(daemon):
    """Losing a race is no refusal."""
    return counted(daemon, "refusals_total") | {"conflict": 0}


def commits(daemon):
    return sum(counted(daemon, "commits_total").values())


def assert_same_life(daemon, through, without):
    refused, committed, steps = refusals(daemon), commits(daemon), 0
    for (step, got), (_, expected) in zip(through, without, strict=True):
        assert got == expected, step
        steps += 1
    assert refusals(daemon) == refused
    assert commits(daemon) - committed > steps // 2 > 0


def assert_nothing_went_around(daemon, table_id):
    """A version that the client wrote by itself would be audited as such."""
    table = daemon.table(table_id)
    table.commit("update_config", config={"checked": "yes"}).ok()
    assert daemon.client.get("/v1/audit", table=table_id, outcome="outside").ok()["events"] == []


def patiently(change, argument):
    """On a loaded machine Lance gives up after 30 seconds of lost races, with nothing committed."""
    for _ in range(4):
        try:
            return change(argument)
        except (OSError, RuntimeError) as error:
            if "Too many concurrent writers" not in str(error):
                raise
    return change(argument)


def live(daemon, tmp_path, life, **options):
    managed = ManagedDataset(daemon)
    plain = PlainDataset(tmp_path / "plain.lance")
    assert_same_life(daemon, life(managed, **options), life(plain, **options))
    assert_nothing_went_around(daemon, managed.table.id)


@row_ids
@pytest.mark.parametrize(
    "life", ["whole_life", "branches", "blobs", "stale_handles", "distributed", "base_paths"]
)
def test_pylance(daemon, tmp_path, life, stable):
    live(daemon, tmp_path, getattr(with_pylance, life), enable_stable_row_ids=stable)


@pytest.mark.stores("disk")
@pytest.mark.parametrize(
    ("life", "options"),
    [
        ("deferred_remap", {}),
        ("settings", {}),
        ("settings", {"enable_stable_row_ids": True}),
        ("branches", {"enable_v2_manifest_paths": False}),
        ("branches", {"data_storage_version": "legacy"}),
        ("stale_handles", {"data_storage_version": "2.0"}),
        ("distributed", {"data_storage_version": "2.0"}),
        ("whole_life", {"data_storage_version": "2.1"}),
        *[
            ("every_type", {"data_storage_version": v})
            for v in ("legacy", "2.0", "2.1", "2.2", "2.3")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(map(str, value.values())),
)
def test_pylance_with_options(daemon, tmp_path, life, options):
    live(daemon, tmp_path, getattr(with_pylance, life), **options)


@pytest.mark.stores("disk")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_pylance_by_chance(daemon, tmp_path, seed):
    live(daemon, tmp_path, by_chance, seed=seed, steps=25, enable_stable_row_ids=seed % 2 == 1)


@row_ids
@pytest.mark.filterwarnings("ignore:optimize")
@pytest.mark.usefixtures("keys_in_environment")
def test_lancedb(daemon, tmp_path, stable):
    name = daemon.table().id
    through = with_lancedb.whole_life(connect_lancedb(daemon), name, stable)
    plain = lancedb.connect(tmp_path)
    assert_same_life(daemon, through, with_lancedb.whole_life(plain, name, stable))
    assert_nothing_went_around(daemon, name)


@row_ids
@pytest.mark.usefixtures("keys_in_environment")
def test_lancedb_for_node(daemon, tmp_path, node, stable):
    name = daemon.table().id

    def life(uri, rest, secrets):
        settings = {
            "uri": uri,
            "rest": rest,
            "name": name,
            "stable": stable,
            "storageOptions": secrets or {},
        }
        script = Path(__file__).parents[1] / "lives/with_node.cjs"
        done = subprocess.run(
            [node, script, json.dumps(settings)],
            capture_output=True,
            text=True,
            check=False,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
        yield from map(json.loads, done.stdout.splitlines())

    through = life(daemon.url, True, credentials(daemon.warehouse))
    assert_same_life(daemon, through, life(str(tmp_path), False, None))
    assert daemon.table(name).snapshot()["stable_row_ids"] == stable
    assert_nothing_went_around(daemon, name)


@row_ids
@pytest.mark.parametrize("library", ["pylance", "lancedb"])
@pytest.mark.usefixtures("keys_in_environment")
def test_sixteen_writers_at_once(daemon, library, stable):
    managed = ManagedDataset(daemon)
    managed.write(small(0, WRITERS), enable_stable_row_ids=stable)
    db, refused = connect_lancedb(daemon), refusals(daemon)
    together = threading.Barrier(WRITERS, timeout=120)

    def write(writer):
        table = managed.open() if library == "pylance" else db.open_table(managed.table.id)
        add = table.insert if library == "pylance" else table.add
        together.wait()
        for turn in range(1, COMMITS_PER_WRITER + 1):
            patiently(add, small(turn * WRITERS + writer, turn * WRITERS + writer + 1))
        if writer % 4 == 0:
            patiently(table.delete, f"id = {writer}")
        if writer % 4 == 1:
            merge = table.merge_insert("id").when_matched_update_all()
            patiently(
                merge.execute, small(writer, writer + 1).set_column(2, "text", pa.array(["mine"]))
            )

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))
    expected = [
        row | ({"text": "mine"} if row["id"] < WRITERS and row["id"] % 4 == 1 else {})
        for row in small(0, WRITERS * (COMMITS_PER_WRITER + 1)).to_pylist()
        if row["id"] >= WRITERS or row["id"] % 4 != 0
    ]
    assert managed.table.rows("id") == expected
    assert refusals(daemon) == refused


def test_a_stream_of_appends_does_not_starve_a_lance_client(daemon):
    managed = ManagedDataset(daemon)
    dataset, table = managed.write(small(0, 1)), managed.table
    content = daemon.warehouse.read(f"{table.path}/data/{table.write_file(small(-1, 0))}")
    numbers, flowing, done = itertools.count(), threading.Event(), threading.Event()

    def stream():
        appended = 0
        while not done.is_set() and appended < 5000:
            name = f"{next(numbers)}.lance"
            daemon.warehouse.write(f"{table.path}/data/{name}", content)
            table.commit("append", files=[name]).ok()
            appended += 1
            flowing.set()
        return appended

    with ThreadPoolExecutor(4) as pool:
        streams = [pool.submit(stream) for _ in range(4)]
        try:
            assert flowing.wait(120)
            for i in range(1, 4):
                dataset.insert(small(i, i + 1))
            assert not any(each.done() for each in streams)
        finally:
            done.set()
    appended = sum(each.result() for each in streams)
    assert [row["id"] for row in table.rows("id")] == [-1] * appended + [0, 1, 2, 3]


@pytest.mark.stores("disk")
def test_a_slow_client_is_waited_for_longer_each_time(daemon):
    table = daemon.table()
    table.create(small(0, 1))
    table.open().insert(small(1, 2))
    stale = take_back(table, 2)
    table.append(small(2, 3))
    for seconds in (1, 2):
        fragments = table.write_fragments(small(3, 4))
        lost_at = time.monotonic()
        publish(table, stale, 2).refused("conflict")
        table.commit("append", fragments=fragments).ok()
        assert time.monotonic() - lost_at >= seconds


@pytest.mark.stores("disk")
@pytest.mark.parametrize("name", ["v0_15_0_v2_no_files", "v0_20_0_old_btree_bitmap_indices"])
def test_old_tables_take_commits(daemon, corpus, name):
    managed = ManagedDataset(daemon)
    daemon.warehouse.upload(corpus / f"{name}.lance", managed.table.path)
    dataset = managed.open()
    before = dataset.to_table()
    dataset.insert(before)
    assert managed.open().version == dataset.version
    assert managed.open().to_table() == pa.concat_tables([before, before])


@pytest.mark.parametrize("name", ["données 日本", "a+b=c (1)", "_x.y-z"])
def test_names_that_need_escaping(daemon, name):
    managed = ManagedDataset(daemon, f"{name}${name}")
    managed.write(small(0, 2)).insert(small(2, 3))
    branch = managed.open().create_branch("truth/x")
    branch.delete("id = 0")
    assert (managed.open().count_rows(), branch.count_rows()) == (3, 2)
    listed = daemon.client.post(managed.table.route("branches/list")).ok()
    assert list(listed["branches"]) == ["truth/x"]


@pytest.mark.usefixtures("keys_in_environment")
def test_an_existing_lancedb_directory_is_served_as_it_is(warehouse, start_daemon):
    plain = lancedb.connect(warehouse.location, storage_options=warehouse.storage_options)
    plain.create_table("before", small(0, 2))
    db = connect_lancedb(start_daemon())
    assert db.list_tables().tables == ["before"]
    assert db.list_namespaces().namespaces == []
    db.open_table("before").add(small(2, 3))
    assert plain.open_table("before").count_rows() == 3


def test_a_writer_of_a_dropped_table_cannot_commit_to_its_successor(daemon):
    managed = ManagedDataset(daemon)
    stale = managed.write(small(0, 1))
    daemon.client.post(managed.table.route("drop")).ok()
    successor = managed.write(small(5, 6))
    assert successor.uri != stale.uri
    with pytest.raises(OSError):
        stale.insert(small(1, 2))
    assert managed.open().to_table() == small(5, 6)
