"""The calls that a pylance user expects, other engines, threads and asyncio."""

import asyncio
import datetime
import inspect
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import datafusion
import duckdb
import lance
import lancedb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as pds
import pytest
from lance.dataset import MergeInsertBuilder
from lance.sampler import ShardedFragmentSampler

import lance_commit
import lance_commit.aio
from lance_commit import InvalidInputError, Scanner
from lance_commit.scanner import ScanOptions
from lance_commit.writing._draft import CommitOptions
from support.daemon import REPOSITORY
from support.layouts import ROWS, ids, mixed_table, part, rows

pytestmark = pytest.mark.stores("disk")


def public(kind):
    return [name for name in vars(kind) if not name.startswith("_")]


def parameters(method):
    found = inspect.signature(method).parameters.values()
    return {p.name for p in found if p.kind != p.VAR_KEYWORD and p.kind != p.VAR_POSITIONAL}


def test_each_call_and_argument_of_pylance_is_matched_or_documented():
    page = (REPOSITORY / "docs/python-client.md").read_text()
    section = page.partition("\n## Differences from pylance\n")[2].partition("\n## ")[0]
    listed, missing = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", section)))), []
    for theirs, ours in [
        (lance.LanceDataset, lance_commit.Table),
        (MergeInsertBuilder, lance_commit.MergeInsertBuilder),
    ]:
        for name in public(theirs):
            if not hasattr(ours, name):
                missing += [name] if name not in listed else []
            elif name in ("create_index", "create_scalar_index", "replace_schema", "join"):
                continue  # they pass all arguments on to pylance, or refuse the call
            elif inspect.isfunction(getattr(theirs, name)):
                taken = parameters(getattr(ours, name)) | listed
                scans = name in ("scanner", "to_table", "to_batches", "to_pandas")
                taken |= (ScanOptions if scans else CommitOptions).__annotations__.keys()
                missing += [f"{name}({p})" for p in parameters(getattr(theirs, name)) - taken]
    assert not missing, " ".join(missing)


def test_rows_by_position(create, stable):
    table = mixed_table(create, enable_stable_row_ids=stable)
    table.delete("id IN (0, 13, 14)")
    table.update({"price": "price"}, "id = 22")
    order = ids(table)
    positions = [46, 0, 12, 12, 11, 30]
    assert len(table) == ROWS - 3
    assert table.take(positions).to_pylist() == rows(order[i] for i in positions)
    assert table.take(np.array([1]), {"twice": "id * 2"}).to_pylist() == [{"twice": 4}]
    assert table.take([]).schema == table.schema
    assert table.slice(10, 14)["id"].to_pylist() == order[10:14]
    assert sorted(table.sample(len(table))["id"].to_pylist()) == sorted(order)
    drawn = table.sample(9, ["id"], randomize_order=False)["id"].to_pylist()
    assert drawn == [i for i in order if i in drawn]
    for wrong in ([47], [-1], [1.5]):
        with pytest.raises(InvalidInputError):
            table.take(wrong)
    table.truncate_table()
    assert table
    assert len(table) == 0


def test_frames_and_blobs(create, stable):
    data = pa.table({"id": [0, 1, 2], "blob": lance.blob_array([b"a", None, b"c"])})
    table = create(data, enable_stable_row_ids=stable)
    table.update({"id": "id"}, "id = 0")
    assert [file and file.read() for file in table.to_pandas()["blob"]] == [None, b"c", b"a"]
    frame = table.to_pandas(filter="id != 1", blob_mode="bytes", limit=5, split_blocks=True)
    assert frame.to_dict("list") == {"id": [2, 0], "blob": [b"c", b"a"]}
    assert table.to_polars(["id"])["id"].to_list() == [1, 2, 0]
    row_id = table.to_table(["_rowid"], "id = 0")[0].to_pylist()
    for way in ({"indices": [2]}, {"ids": row_id}):
        assert table.take_blobs("blob", **way)[0].read() == b"a"


def test_fragments_are_read_apart(create):
    table = mixed_table(create, track={"name": "assigned"})
    table.delete("id = 11")
    table.invalidate("name", "id % 10 < 5")
    fragments = pickle.loads(pickle.dumps(table.get_fragments()))
    snapshot = table.checkout_version()
    table.compact()
    assert pa.concat_tables(f.to_table() for f in fragments) == snapshot.to_table()
    second = fragments[1]
    assert (len(second), second.physical_rows, second.num_deletions) == (9, 10, 1)
    assert second.count_rows("is_assigned(name)") == 5
    assert second.take([1, 0])["id"].to_pylist() == [12, 10]
    assert ids(second, nearest={"column": "vector", "q": [0, 1], "k": 2}, prefilter=True) == [
        10,
        12,
    ]
    assert ids(snapshot, "is_assigned(name)", fragments=[4, 1], offset=4, limit=2) == [49, 15]
    assert ids(snapshot, fragments=[3, 0], offset=9, limit=2) == [39, 0]
    assert ids(snapshot, fragments=[]) == []
    assert snapshot.get_fragment(99) is None
    with pytest.raises(InvalidInputError, match="no fragment 99"):
        snapshot.scanner(fragments=[99])
    sizes = [len(batch) for batch in snapshot.to_batches(batch_size=16, strict_batch_size=True)]
    assert sizes == [16, 16, 16, 1]
    shards = [ShardedFragmentSampler(rank, 2)(snapshot, columns=["id"]) for rank in range(2)]
    assert sorted(i for shard in shards for b in shard for i in b["id"].to_pylist()) == ids(
        snapshot
    )


def test_statistics(mixed):
    mixed.create_scalar_index("price", "BTREE")
    mixed.delete("id < 3")
    mixed.append(part([50], layout=1))
    stats = mixed.stats
    assert stats.dataset_stats(5) == {
        "num_deleted_rows": 3,
        "num_fragments": 6,
        "num_small_files": 1,
    }
    index = stats.index_stats("price_idx")
    assert (index["num_indexed_rows"], index["num_unindexed_rows"]) == (47, 1)
    assert stats.data_stats().fields[0].bytes_on_disk > 0
    with pytest.raises(lance_commit.NotFoundError):
        stats.index_stats("other")


def test_tags_and_branches(create):
    table = create({"id": [1]})
    table.tags.create("first")
    table.append({"id": [2]})
    trial = table.create_branch("trial", "first")
    trial.append({"id": [3]})
    trial.tags.create("tried")
    assert (ids(table), ids(trial)) == ([1, 2], [1, 3])
    assert (
        ids(table.checkout_version("tried")) == ids(table.checkout_version(("trial", 2))) == [1, 3]
    )
    assert ids(trial.checkout_version("first")) == [1]
    table.tags.update("first", 2)
    assert table.tags.get_version("first") == 2
    assert table.tags.list()["tried"]["branch"] == "trial"
    assert table.tags.list().keys() == lance.dataset(table.location).tags.list().keys()
    assert table.branches.list()["trial"]["parent_version"] == 1
    with pytest.raises(lance_commit.AlreadyExistsError):
        table.tags.create("first")
    table.tags.delete("tried")
    table.branches.delete("trial")
    assert (list(table.tags.list()), table.branches.list()) == (["first"], {})


def test_calls_in_pylances_words_give_its_results(create, tmp_path):
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    data = pa.table({"id": [1, 2], "n": [1, 2]}, pa.schema([key, ("n", pa.int64())]))

    def program(t):
        yield t.update_config({"a": "1", "b": "2"}), t.update_config({"a": None}), t.config()
        yield t.update_metadata({"k": "v"}), t.update_metadata({"l": "w"}, replace=True), t.metadata
        yield t.update_schema_metadata({"owner": "us"}), t.schema_metadata
        yield t.update({"n": "n + 1"}, "id = 1", conflict_retries=3)["num_rows_updated"]
        merge = t.merge_insert().when_matched_update_all().conflict_retries(2).use_index(False)
        yield merge.retry_timeout(datetime.timedelta(seconds=5)).execute(data)["num_updated_rows"]
        t.alter_columns({"path": "n", "name": "m", "data_type": pa.int8()})
        t.add_columns(
            lance.batch_udf(pa.schema([("f", pa.int64())]))(
                lambda b: pa.record_batch({"f": b["id"]})
            )
        )
        t.optimize.compact_files()
        yield (
            t.head(5, columns=["id", "m", "f"]).sort_by("id").to_pylist(),
            t.schema.field("m").type,
        )
        yield t.has_index, t.has_stable_row_ids, t.data_storage_version
        first = t.versions(limit=2)
        yield [v["version"] for v in first], first[0]["timestamp"].tzinfo

    assert list(program(create(data))) == list(program(lance.write_dataset(data, tmp_path)))


def test_retries_can_be_turned_off(create, before_commit):
    table = create({"n": [0]})
    before_commit(lambda: table.update({"n": "n + 1"}))
    with pytest.raises(lance_commit.ConflictError):
        table.update({"n": "n + 1"}, conflict_retries=0)


def test_hybrid_search(create):
    texts = ["red fox", "blue whale", "red red apple", "green frog", "red wine list"]
    vectors = pa.array([[i, 0] for i in range(5)], pa.list_(pa.float32(), 2))
    table = create(pa.table({"id": range(5), "text": texts, "v": vectors}))
    table.create_index("text", "INVERTED")
    query = {"nearest": {"column": "v", "q": [0.9, 0], "k": 2}, "full_text_query": "red"}
    found = table.to_table(["id"], limit=3, **query).to_pydict()
    # By vector: 1, 0. By text: 2, 0.
    assert found["id"] == [0, 1, 2]
    assert found["_relevance_score"] == pytest.approx([2 / 62, 1 / 61, 1 / 61])
    assert [score is None for score in found["_score"]] == [False, True, False]
    assert ids(table, "id > 0", prefilter=True, **query) == [2, 1]
    assert ids(table, offset=1, limit=1, **query) == [1]


def test_duckdb_and_polars_push_columns_and_filters_down(mixed, monkeypatch):
    delivered, to_batches = [], Scanner.to_batches

    def watched(scanner):
        for batch in to_batches(scanner):
            delivered.append(batch.shape)
            yield batch

    monkeypatch.setattr(Scanner, "to_batches", watched)
    assert duckdb.sql("SELECT name FROM mixed WHERE id = 21").fetchall() == [("name 21",)]
    lazy = pl.scan_pyarrow_dataset(mixed).filter(pl.col("id") == 21).select("name")
    assert lazy.collect()["name"].to_list() == ["name 21"]
    assert [count for count, _ in delivered] == [1, 1]
    assert max(width for _, width in delivered) <= 2


def test_duckdb_finds_the_rows_that_it_finds_in_a_copy(create):
    moments = pa.array([0, 1500, None, -7], pa.timestamp("ms"))
    data = pa.table(
        {
            "id": range(4),
            "x": pa.array([0.1, float("nan"), None, -0.0], pa.float32()),
            "u": pa.array([0, 2**64 - 1, 5, None], pa.uint64()),
            "s": ["a", None, "it's", "b"],
            "at": moments,
            "zoned": moments.cast(pa.timestamp("ms", "Asia/Tokyo")),
            "d": pa.array([1, 2, 3, None], pa.int8()).cast(pa.decimal128(9, 2)),
            "n": [{"k": 1}, None, {"k": None}, {"k": 2}],
            "a b": [1, 2, 3, 4],
        }
    )
    with duckdb.connect() as db:
        db.register("ours", create(data))
        db.from_arrow(data).create("copied")
        for where in [
            *("x > 0.05", "x = 'nan'", "x < 'nan'", "x = 0", "x != 0.1::float", "x >= 0", "x < 0"),
            *("u > 4", "u = 18446744073709551615", "s NOT IN ('a', 'z')", "s IN ('a', 'it''s')"),
            *("\"at\" > '1970-01-01 00:00:01.2'", "zoned < '1970-01-01 00:00:00+00'", "d >= 2.005"),
            *("n.k = 1", "n.k IS NULL", "s IS NULL OR id = 0", '"a b" = 2', "s LIKE 'i%'", "true"),
            "id IN (SELECT id + 1 FROM copied WHERE s < 'c')",
        ]:
            found, expected = (
                db.sql(f"SELECT id FROM {name} WHERE {where} ORDER BY id").fetchall()
                for name in ("ours", "copied")
            )
            assert found == expected, where
        assert db.sql("SELECT count(*) FROM ours").fetchall() == [(4,)]


def test_other_libraries_take_a_table_as_data(create, tmp_path):
    table = create({"id": [1, 2]})
    expected = table.to_table()
    with pytest.raises(OSError, match=r"give it table.scanner\(\).to_reader"):
        lance.write_dataset(table, tmp_path / "copy")
    assert datafusion.SessionContext().from_arrow(table).to_arrow_table() == expected
    assert pl.DataFrame(table).to_arrow() == pa.table(table) == expected
    assert lancedb.connect(tmp_path).create_table("t", table).to_arrow() == expected
    for name in public(pds.Dataset):
        assert inspect.getattr_static(table, name) is not vars(pds.Dataset)[name], name


def test_a_handle_is_read_while_it_builds_an_index(create):
    table, reading = (
        create({"id": np.random.default_rng(1).permutation(300_000)}),
        threading.Event(),
    )
    table.count_rows("id = 5")
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(lambda: reading.wait() and table.create_index("id", "BTREE"))
        while not build.done():
            assert len(table.to_table(limit=1)) == 1
            reading.set()
        assert build.result().version == 2


def test_a_thread_that_waits_for_one_table_holds_up_no_other(create, monkeypatch):
    slow, quick = create({"id": [1]}), create({"id": [2]})
    waiting, done = threading.Event(), threading.Event()
    ask = lance_commit.protocol._http.Client.ask

    def held(client, path, *arguments):
        if path.endswith(f"{slow.name}/view"):
            waiting.set()
            assert done.wait(30)
        return ask(client, path, *arguments)

    monkeypatch.setattr(lance_commit.protocol._http.Client, "ask", held)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ids, slow)
        assert waiting.wait(30)
        assert ids(quick) == [2]
        done.set()
        assert first.result() == [1]


def test_asyncio(daemon):
    async def parts(released):
        yield {"id": [100]}
        await released.wait()  # only a loop that is free can get there
        yield {"id": [101]}

    async def main():
        async with await lance_commit.aio.connect(daemon.url) as db:
            table, released = await db.create_table(daemon.table().id, {"id": [0]}), asyncio.Event()
            streaming = asyncio.create_task(table.append(parts(released)))
            await asyncio.gather(*(table.append({"id": [i]}) for i in range(1, 9)))
            released.set()
            assert (await streaming).rows_inserted == 2
            await table.merge_insert("id").when_matched_delete().execute({"id": [0]})
            found = [i async for batch in table.to_batches(["id"]) for i in batch["id"].to_pylist()]
            assert sorted(found) == [*range(1, 9), 100, 101]
            assert await (await table.checkout_version(1)).count_rows() == 1
            with pytest.raises(InvalidInputError, match="nmae"):
                await table.to_table(["nmae"])

    asyncio.run(main())


def test_asyncio_copies_more_streams_than_it_has_threads(daemon):
    async def main():
        db = await lance_commit.aio.connect(daemon.url, threads=1)
        source, copy = [await db.create_table(daemon.table().id, {"id": [0]}) for _ in range(2)]
        copies = [copy.insert(source.to_batches()) for _ in range(3)]
        await asyncio.wait_for(asyncio.gather(*copies), 60)
        assert await copy.count_rows() == 4
        await db.close()

    asyncio.run(main())
