"""Unmodified clients, through the worker."""

import asyncio
import json
import subprocess
from pathlib import Path

import lance_namespace
import lance_namespace_urllib3_client as generated
import lancedb
import pyarrow as pa
import pytest
from lancedb.index import FTS

from lives import over_http
from support.worker import arrow_stream

VECTORS = pa.table(
    {
        "id": [1, 2, 3],
        "text": ["red fox", "red hen", "blue jay"],
        "vector": pa.array([[1, 0], [0, 1], [1, 1]], pa.list_(pa.float32(), 2)),
    }
)


def ids(data):
    return sorted(data["id"].to_pylist())


def test_lancedb_sees_what_it_sees_on_a_directory(worker, name, tmp_path):
    local = over_http.life(lancedb.connect(tmp_path), name)
    for ours, theirs in zip(over_http.life(worker.lancedb(), name), local, strict=True):
        assert ours == theirs


def test_lancedb_for_node_sees_what_it_sees_on_a_directory(worker, node, name, tmp_path):
    def life(uri, **options):
        script = Path(__file__).parents[1] / "lives/over_http.cjs"
        argument = json.dumps({"uri": uri, "options": options, "name": name})
        done = subprocess.run([node, script, argument], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return list(map(json.loads, done.stdout.splitlines()))

    db = worker.lancedb()  # a table in a namespace must not upset the root's list
    db.create_namespace([name + "_team"])
    db.create_table("inner", [{"id": 1}], namespace_path=[name + "_team"])
    ours = life("db://tests", apiKey="none", hostOverride=worker.url)
    assert ours == life(str(tmp_path))
    assert ours[-1] == ["dropped", False]


def test_lancedb_with_asyncio(worker, name):
    async def work():
        db = await lancedb.connect_async("db://tests", api_key="none", host_override=worker.url)
        table = await db.create_table(name, VECTORS)
        await asyncio.gather(*(table.add([{"id": i, "text": "grey"}]) for i in range(4, 24)))
        await table.create_index("text", config=FTS())
        hybrid = table.query().nearest_to([1.0, 1.0]).nearest_to_text("fox").limit(2)
        return await table.count_rows(), ids(await hybrid.to_arrow())

    assert asyncio.run(work()) == (23, [1, 3])


def test_lancedb_with_namespaces_renames_and_branches(worker, name):
    db = worker.lancedb()
    db.create_namespace([name])
    db.create_table("first", VECTORS, namespace_path=[name])
    db.rename_table("first", "second", [name], [name])
    assert db.list_tables([name]).tables == ["second"]
    db.rename_table("second", name, [name])
    table = db.open_table(name)
    branch = table.branches.create("dev")
    branch.add(VECTORS)
    branch.delete("id = 1")
    assert (table.count_rows(), branch.count_rows()) == (3, 4)
    assert list(table.branches.list()) == ["dev"]


def test_lancedb_gets_lists_of_more_than_a_page(worker, direct, name):
    table = direct.create_table(name, VECTORS)
    table.tags.create("first")
    tags = Path(table.location) / "_refs/tags"
    for i in range(1100):
        (tags / f"tag{i}.json").write_bytes((tags / "first.json").read_bytes())
    assert len(worker.lancedb().open_table(name).tags.list()) == 1101


def test_lancedb_on_a_table_with_semantic_types_and_a_tracked_field(worker, direct, name):
    ours = direct.create_table(name, VECTORS, semantic_types=True, track={"vector": "assigned"})
    ours.set_output_encoding("text", "utf8_view")
    table = worker.lancedb().open_table(name)
    table.add([{"id": 4, "text": "no vector"}, {"id": 5, "text": "nor here"}])
    for at, kind in enumerate([pa.large_string(), pa.dictionary(pa.int8(), pa.string())]):
        rows = pa.table({"id": [6 + at], "text": pa.array(["red layout"], kind)})
        worker.post(name, "insert", rows).ok()
    table.merge_insert("id").when_matched_update_all().execute([{"id": 4, "vector": [5, 5]}])
    table.update("id = 5 AND NOT is_assigned(vector)", {"text": "still none"})
    table.delete("id = 7 AND NOT is_assigned(vector)")
    table.create_index("text", config=FTS())

    missing = table.search().where("NOT is_assigned(vector)").to_arrow().sort_by("id")
    assert missing["text"].to_pylist() == ["still none", "red layout"]
    assert table.count_rows("is_assigned(vector)") == 4
    assert ids(table.search([5, 5]).where("is_assigned(vector)").limit(1).to_arrow()) == [4]
    assert ids(table.search("red").where("is_assigned(vector)").to_arrow()) == [1, 2]
    table.add_columns({"twice": "id * 2"})
    table.drop_columns(["twice"])
    table.tags.create("done", table.version)
    table.restore(2)
    assert (table.stats()["num_rows"], len(table.list_versions())) == (3, ours.version)


def test_lancedb_reads_a_table_with_a_map(worker, direct, name):
    labels = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64()))
    direct.create_table(name, pa.table({"id": [1], "labels": labels}))
    table = worker.lancedb().open_table(name)
    table.add([{"id": 2}])
    assert table.search().to_arrow()["labels"].to_pylist() == [[("a", 1)], None]


def test_lancedb_shows_a_refusal_with_the_daemons_text(worker, name):
    table = worker.lancedb().create_table(name, VECTORS)
    worker.client.put(f"/v1/table/{name}/policy", {"required_fields": ["text"]}).ok()
    with pytest.raises(Exception, match=r"400.*policy_violation") as refusal:
        table.drop_columns(["text"])
    daemons = worker.daemon.client.post(f"/v1/table/{name}/drop_columns", {"columns": ["text"]})
    assert json.dumps(daemons.json["error"]) in str(refusal.value)
    with pytest.raises(Exception, match="does not offer plans"):
        table.search().explain_plan()


def test_an_add_whose_input_fails_half_way_commits_nothing(worker, name):
    def batches():
        yield from VECTORS.to_batches()
        raise RuntimeError("the source broke")

    table = worker.lancedb().create_table(name, VECTORS)
    with pytest.raises(Exception, match="the source broke"):
        table.add(pa.RecordBatchReader.from_batches(VECTORS.schema, batches()))
    table.add(VECTORS)  # it would share a lane with the broken one, and come after it
    assert table.count_rows() == 6


def test_the_generated_namespace_client(worker, name):
    with generated.ApiClient(generated.Configuration(host=worker.url)) as client:
        api, rows = generated.TableApi(client), arrow_stream(VECTORS)
        api.create_namespace = generated.NamespaceApi(client).create_namespace
        api.create_namespace(name, generated.CreateNamespaceRequest())
        table = f"{name}$t"
        assert api.create_table(f"{name}.t", rows, delimiter=".", mode="ExistOk").version == 1
        assert api.insert_into_table(table, rows, mode="Overwrite").num_inserted_rows == 3
        merged = api.merge_insert_into_table(table, ["id"], rows, when_matched_update_all=True)
        assert (merged.num_updated_rows, merged.num_inserted_rows) == (3, 0)
        update = generated.UpdateTableRequest(predicate="id = 3", updates=[["text", "'red jay'"]])
        assert api.update_table(table, update).updated_rows == 1
        api.delete_from_table(table, generated.DeleteFromTableRequest(predicate="id = 2"))
        assert api.count_table_rows(table, generated.CountTableRowsRequest(predicate="id > 1")) == 1
        added = {"new_columns": [{"name": "n", "expression": "id * 2"}]}
        api.alter_table_add_columns(table, added)
        cast = {"alterations": [{"path": "n", "data_type": {"type": "float32"}}]}
        api.alter_table_alter_columns(table, cast)
        api.create_table_scalar_index(table, {"column": "text", "index_type": "FTS"})

        def query(**keys):
            found = api.query_table(table, {"k": 5, "vector": {}, **keys})
            return pa.ipc.open_file(found).read_all()

        near = query(vector={"single_vector": [1, 1]}, k=1, columns={"column_names": ["n"]})
        assert near.to_pylist() == [{"n": 6.0, "_distance": 0.0}]
        assert ids(query(full_text_query={"string_query": {"query": "red"}})) == [1, 3]
        match = {"structured_query": {"query": {"match": {"terms": "jay"}}}}
        assert ids(query(full_text_query=match)) == [3]
        assert api.describe_table(table, generated.DescribeTableRequest()).location


def test_queries_that_lance_pushes_down(worker, name):
    db = lancedb.connect_namespace(
        "rest",
        {"uri": worker.url},
        namespace_client_pushdown_operations=["QueryTable"],
    )
    table = db.create_table(name, VECTORS)
    table.add(VECTORS.slice(2))  # this stages a manifest, which the worker passes on
    before = worker.metric('requests_total{route="query",status="200"}')
    assert ids(table.search().where("id > 2").limit(2).to_arrow()) == [3, 3]
    assert ids(table.search().where("text LIKE 'red%'").select(["id"]).to_arrow()) == [1, 2]
    assert worker.metric('requests_total{route="query",status="200"}') == before + 2

    request = lance_namespace.QueryTableRequest(id=[name], k=1, vector={"single_vector": [0, 1]})
    found = lance_namespace.connect("rest", {"uri": worker.url}).query_table(request)
    assert ids(pa.ipc.open_file(getattr(found, "data", found)).read_all()) == [2]
