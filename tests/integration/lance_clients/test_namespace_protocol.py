"""Every call of the Lance Namespace protocol, through its generated client and through Lance's."""

import datetime
import functools
import inspect
import json
import re
import uuid

import lance_namespace
import lance_namespace_urllib3_client as generated
import pyarrow as pa
import pytest
from lance_namespace.errors import ErrorCode, LanceNamespaceError

from lives.rows import rows
from lives.with_pylance import small
from support.contract import route_table
from support.daemon import REPOSITORY
from support.manifests import stage, take_back
from support.warehouse import DiskWarehouse

APIS = [api for name, api in vars(generated).items() if name.endswith("Api")]
OPERATIONS = {
    name.removeprefix("_").removesuffix("_serialize"): (
        api,
        *re.search(r"method='(\w+)',\s+resource_path='(.*?)'", inspect.getsource(f)).groups(),
    )
    for api in APIS
    for name, f in vars(api).items()
    if name.endswith("_serialize")
}


class RefusedError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{ErrorCode(code).name}: {message}")


def refused(code, says=""):
    return pytest.raises(RefusedError, match=f"(?s)^{code}: .*{says}")


def request_model(operation, fields):
    name = "list_tables" if operation == "list_all_tables" else operation
    return getattr(generated, name.title().replace("_", "") + "Request").from_dict(fields)


def plain(reply):
    value = reply.to_dict() if hasattr(reply, "to_dict") else reply
    return {k: v for k, v in value.items() if k != "context"} if isinstance(value, dict) else value


def generated_caller(url):
    client = generated.ApiClient(generated.Configuration(host=url))

    def call(operation, **fields):
        method = getattr(OPERATIONS[operation][0](client), operation)
        parameters = inspect.signature(method).parameters
        arguments = {key: value for key, value in fields.items() if key in parameters}
        if "id" in parameters:
            arguments["id"] = "$".join(fields["id"]) or "$"
        if f"{operation}_request" in parameters:
            arguments[f"{operation}_request"] = request_model(operation, fields)
        if "request_body" in parameters:
            arguments["request_body"] = fields["metadata"]
            return {"metadata": method(**arguments)}
        try:
            return plain(method(**arguments))
        except generated.ApiException as error:
            body = generated.ErrorResponse.from_json(error.body)
            raise RefusedError(body.code, body.error) from None

    return call


def lance_caller(url):
    namespace = lance_namespace.connect("rest", {"uri": url})

    def call(operation, **fields):
        try:
            reply = plain(getattr(namespace, operation)(request_model(operation, fields)))
            return reply["count"] if operation == "count_table_rows" else reply
        except LanceNamespaceError as error:
            raise RefusedError(error.code, str(error)) from None

    return call


@pytest.fixture(params=[generated_caller, lance_caller], ids=["generated", "lance"])
def call(request, daemon):
    return request.param(daemon.url)


@pytest.fixture
def on(call, table):
    """Calls about `table`, which has 20 rows in 2 fragments, less one deleted: version 2."""
    table.write_dataset(rows(0, 20), max_rows_per_file=10).delete("id = 3")
    return lambda operation, **fields: call(operation, id=[table.id], **fields)


def pages(call, operation, key, **fields):
    found, token = [], None
    for _ in range(20):
        reply = call(operation, **fields, **({"page_token": token} if token else {}))
        found.append(reply[key])
        token = reply.get("page_token")
        if not token:
            return found
    raise AssertionError("the pages do not end")


def test_every_operation_has_a_route_and_a_line_in_the_manual():
    routes = {(route["method"], route["path"]) for route in route_table()}
    assert {(method, path) for _, method, path in OPERATIONS.values()} <= routes
    manual = (REPOSITORY / "docs/lance-clients.md").read_text()
    names = {name.title().replace("_", "") for name in OPERATIONS}
    assert {name for name in names if f"`{name}`" not in manual} == set()


@pytest.mark.stores("disk")
def test_what_needs_an_engine_or_spans_tables_says_what_to_do_instead(client):
    manual = (REPOSITORY / "docs/lance-clients.md").read_text()
    listed = "".join(line for line in manual.splitlines() if "| Unsupported" in line)
    names = [name for name in OPERATIONS if f"`{name.title().replace('_', '')}`" in listed]
    assert len(names) == 17
    for name in names:
        path = OPERATIONS[name][2].replace("{id}", "t")
        error = client.post(path, b"\xff any body").refused("unsupported_operation", 406, "; ")
        assert generated.ErrorResponse.from_dict(error).code == ErrorCode.UNSUPPORTED


def test_namespaces(call):
    top = [f"n{uuid.uuid4().hex[:8]}"]
    with refused("NAMESPACE_NOT_FOUND"):
        call("create_namespace", id=[*top, "a"])
    assert call("create_namespace", id=top, properties={"k": "v"}) == {"properties": {"k": "v"}}
    with refused("NAMESPACE_ALREADY_EXISTS"):
        call("create_namespace", id=top)
    assert call("create_namespace", id=top, mode="exist_ok") == {"properties": {"k": "v"}}
    for name in ("b", "a", "a-1"):
        call("create_namespace", id=[*top, name])
    call("namespace_exists", id=[*top, "a"])
    assert top[0] in call("list_namespaces", id=[])["namespaces"]
    found = pages(call, "list_namespaces", "namespaces", id=top, limit=2)
    assert found == [["a-1", "a"], ["b"]]
    assert call("describe_namespace", id=top) == {"properties": {"k": "v"}}

    call("declare_table", id=[*top, "a", "t"])
    with refused("NAMESPACE_NOT_EMPTY"):
        call("drop_namespace", id=[*top, "a"])
    call("create_namespace", id=[*top, "a"], mode="Overwrite")
    assert call("list_tables", id=[*top, "a"]) == {"tables": []}
    call("drop_namespace", id=[*top, "a"])
    with refused("NAMESPACE_NOT_EMPTY"):
        call("drop_namespace", id=top)
    assert call("drop_namespace", id=top, behavior="cascade") == {"properties": {"k": "v"}}
    for operation in ("namespace_exists", "describe_namespace", "list_tables", "drop_namespace"):
        with refused("NAMESPACE_NOT_FOUND"):
            call(operation, id=top)
    call("drop_namespace", id=top, mode="SKIP")
    call("create_namespace", id=top)
    assert call("list_namespaces", id=top) == {"namespaces": []}


def test_the_names_of_a_table(call, daemon):
    space = f"n{uuid.uuid4().hex[:8]}"
    table, first, second = daemon.table("a", space), [space, "a"], [space, "b"]
    declared = call("declare_table", id=first, properties={"k": "v"})
    assert (declared["location"], declared["managed_versioning"]) == (table.location, True)
    assert call("describe_table", id=first, check_declared=True)["is_only_declared"]
    assert call("list_table_versions", id=first) == {"versions": []}
    assert call("list_tables", id=[space], include_declared=False) == {"tables": []}
    with refused("TABLE_ALREADY_EXISTS"):
        call("declare_table", id=first)
    table.create(small(0, 3))

    call("rename_table", id=first, new_table_name="b")
    with refused("TABLE_NOT_FOUND"):
        call("table_exists", id=first)
    assert call("describe_table", id=second)["properties"] == {"k": "v"}
    gone = call("deregister_table", id=second)
    assert gone == {"id": second, "location": table.location, "properties": {"k": "v"}}
    assert call("register_table", id=second, location=table.path)["location"] == table.location
    call("table_exists", id=second)
    assert call("list_tables", id=[space]) == {"tables": ["b"]}
    assert call("drop_table", id=second)["location"] == table.location
    assert table.objects() == []
    with refused("TABLE_NOT_FOUND"):
        call("drop_table", id=second)


def test_describe_and_stats(on, table):
    described = on("describe_table", load_detailed_metadata=True, with_table_uri=True)
    assert (described["table"], described["namespace"], described["version"]) == (table.id, [], 2)
    assert described["table_uri"].removeprefix("file://") == table.location
    assert "://" in described["table_uri"]
    assert described["stats"] == {"num_deleted_rows": 1, "num_fragments": 2}
    assert not described["is_only_declared"]
    options = described.get("storage_options", {})
    assert bool(options) == (table.warehouse.kind == "s3")
    assert not any(word in key for key in options for word in ("secret", "key", "token"))
    assert "schema" not in on("describe_table", load_detailed_metadata=False)
    assert on("describe_table", version=1)["stats"]["num_deleted_rows"] == 0
    with refused("TABLE_VERSION_NOT_FOUND"):
        on("table_exists", version=3)

    sizes = [file.file_size_bytes for f in table.open().get_fragments() for file in f.data_files()]
    lengths = {"min": 9, "max": 10, "mean": 9, "p25": 9, "p50": 10, "p75": 10, "p99": 10}
    assert on("get_table_stats") == {
        "total_bytes": sum(sizes),
        "num_rows": 19,
        "num_indices": 0,
        "fragment_stats": {"num_fragments": 2, "num_small_fragments": 2, "lengths": lengths},
    }
    assert (on("count_table_rows"), on("count_table_rows", version=1)) == (19, 20)
    with refused("UNSUPPORTED", "query engine"):
        on("count_table_rows", predicate="id > 1")


@pytest.mark.stores("disk")
def test_a_schema_is_described_as_lances_own_catalog_does(table, tmp_path):
    types = [pa.float16(), pa.large_string(), pa.binary(3), pa.decimal128(9, -2), pa.date32()]
    types += [pa.decimal256(50, 3), pa.timestamp("ms", "+05:30"), pa.time64("ns"), pa.null()]
    types += [pa.timestamp("us"), pa.timestamp("s"), pa.duration("us"), pa.duration("ns")]
    types += [pa.dictionary(pa.int8(), pa.string()), pa.map_(pa.string(), pa.bool_())]
    types += [pa.large_list(pa.struct([("a", pa.uint8())])), pa.list_(pa.list_(pa.int8(), 2), 3)]
    fields = [*rows(0, 1).schema, *(pa.field(f"c{i}", each) for i, each in enumerate(types))]
    table.write_dataset(pa.schema(fields, {"k": "v"}).empty_table())
    DiskWarehouse(tmp_path).upload(table.location, "t.lance")
    request = generated.DescribeTableRequest(id=["t"], load_detailed_metadata=True)
    theirs = lance_namespace.connect("dir", {"root": str(tmp_path)}).describe_table(request)
    ours = table.client.post(table.route("describe")).ok()["schema"]
    assert ours["fields"] == plain(theirs)["schema"]["fields"]
    assert ours["metadata"] == {"k": "v"}


def test_versions(on, table):
    table.write_dataset(rows(20, 21), mode="append")
    body = stage(table, take_back(table, 3), 3)
    created = on("create_table_version", **body)["version"]
    assert created["manifest_path"] == body["manifest_path"][:-37]
    assert on("describe_table_version")["version"]["manifest_size"] == created["manifest_size"]
    assert on("restore_table", version=1) == {"transaction_id": "4"}
    assert table.rows() == table.rows(version=1)

    def numbers(**query):
        found = pages(on, "list_table_versions", "versions", **query)
        return [[version["version"] for version in page] for page in found]

    assert numbers(limit=3) == [[1, 2, 3], [4]]
    assert numbers(limit=1, descending=True) == [[4], [3], [2], [1]]
    first = on("describe_table_version", version=1)["version"]
    assert first["manifest_path"].endswith(f"{table.id}.lance/_versions/{2**64 - 2}.manifest")
    age = datetime.datetime.now().timestamp() - first["timestamp_millis"] / 1000
    assert -5 < age < 3600

    on("create_table_tag", tag="keep", version=2)
    for end, cause in ((-1, "newest"), (5, "newest"), (4, 'tag "keep"')):
        with refused("INVALID_INPUT", cause):
            on("batch_delete_table_versions", ranges=[{"start_version": 0, "end_version": end}])
    ranges = [{"start_version": 0, "end_version": 2}, {"start_version": 3, "end_version": 4}]
    assert on("batch_delete_table_versions", ranges=ranges) == {"deleted_count": 2}
    assert numbers() == [[2, 4]]
    with refused("TABLE_VERSION_NOT_FOUND"):
        on("describe_table_version", version=3)


def test_transactions(on, call, table):
    transaction = table.open().read_transaction(2)
    for name in ("2", transaction.uuid):
        described = call("describe_transaction", id=[table.id, name])
        assert described["status"] == "Succeeded"
        expected = {"uuid": transaction.uuid, "version": "2", "operation": "delete"}
        assert described["properties"].items() >= expected.items()
    for name in ("3", str(uuid.uuid4())):
        with refused("TRANSACTION_NOT_FOUND"):
            call("describe_transaction", id=[table.id, name])


def test_tags_are_shared_with_lance(on, table):
    table.open().tags.create("theirs", 2)
    table.open().tags.replace_metadata("theirs", {"k": "v"})
    on("create_table_tag", tag="yours", version=1)
    with refused("TABLE_TAG_ALREADY_EXISTS"):
        on("create_table_tag", tag="theirs", version=1)
    with refused("TABLE_VERSION_NOT_FOUND"):
        on("create_table_tag", tag="late", version=3)
    for name, says in (("../x", "letters"), ("ö", "ASCII")):
        with refused("INVALID_INPUT", says):
            on("create_table_tag", tag=name, version=1)
    on("update_table_tag", tag="theirs", version=1)
    assert table.open().tags.list()["theirs"]["metadata"] == {"k": "v"}
    assert table.open("yours").version == table.open("theirs").version == 1
    assert on("get_table_tag_version", tag="theirs") == {"version": 1}
    assert on("describe_table", tag="theirs")["version"] == 1
    found = pages(on, "list_table_tags", "tags", limit=1)
    assert [list(page) for page in found] == [["theirs"], ["yours"]]
    on("delete_table_tag", tag="theirs")
    for operation in ("delete_table_tag", "get_table_tag_version", "update_table_tag"):
        with refused("TABLE_TAG_NOT_FOUND"):
            on(operation, tag="theirs", version=1)


def test_branches_are_shared_with_lance(on, table):
    table.open().create_scalar_index("id", "BTREE")
    on("create_table_branch", name="dev")
    dev = table.open().checkout_version(("dev", None))
    assert dev.to_table() == table.open().to_table()
    dev.insert(rows(20, 22))
    on("create_table_branch", name="dev/data", from_branch="dev")
    on("create_table_branch", name="old", from_version=1)
    with refused("TABLE_BRANCH_ALREADY_EXISTS"):
        on("create_table_branch", name="dev")
    with refused("TABLE_BRANCH_NOT_FOUND"):
        on("create_table_branch", name="new", from_branch="none")
    found = pages(on, "list_table_branches", "branches", limit=2)
    assert [sorted(page) for page in found] == [["dev", "dev/data"], ["old"]]
    assert found[0]["dev/data"].items() >= {"parentBranch": "dev", "parentVersion": 4}.items()
    assert on("count_table_rows", branch="dev/data") == 21

    # Lance's cleanup keeps what the branches need only if it can follow their descent.
    table.write_dataset(rows(0, 1), mode="overwrite").cleanup_old_versions(
        datetime.timedelta(0), delete_unverified=True
    )
    nested = table.open().checkout_version(("dev/data", None))
    assert nested.to_table(filter="id > 1").num_rows == 19
    with refused("INVALID_INPUT", 'branch "dev/data"'):
        on("delete_table_branch", name="dev")
    with refused("INVALID_INPUT", 'branch "old"'):
        on("batch_delete_table_versions", ranges=[{"start_version": 1, "end_version": 2}])
    on("delete_table_branch", name="dev/data")
    assert table.open().checkout_version(("dev", None)).to_table().num_rows == 21
    on("delete_table_branch", name="dev")
    assert sorted(table.open().branches.list()) == ["old"]
    assert not any(path.startswith("tree/dev") for path in table.objects())
    with refused("TABLE_BRANCH_NOT_FOUND"):
        on("list_table_versions", branch="dev")
    on("create_table_branch", name="dev")
    assert on("count_table_rows", branch="dev") == 1


def test_indices(on, table):
    dataset = table.open()
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_scalar_index("point.x", "BITMAP", name="by x")
    dataset.insert(rows(20, 22))
    (by_x,), (by_id,) = pages(on, "list_table_indices", "indexes", limit=1)
    theirs = next(index for index in dataset.describe_indices() if index.name == "id_idx")
    assert (by_x["index_name"], by_x["columns"]) == ("by x", ["point.x"])
    assert (by_id["index_type"], by_id["type_url"]) == (theirs.index_type, theirs.type_url)
    assert by_id["index_uuid"] == theirs.segments[0].uuid
    assert by_id["size_bytes"] == theirs.total_size_bytes
    stats = on("describe_table_index_stats", index_name="by x")
    assert (stats["num_indexed_rows"], stats["num_unindexed_rows"]) == (19, 2)
    on("drop_table_index", index_name="by x")
    assert [index.name for index in table.open().describe_indices()] == ["id_idx"]
    for operation in ("drop_table_index", "describe_table_index_stats"):
        with refused("TABLE_INDEX_NOT_FOUND"):
            on(operation, index_name="by x")


@pytest.mark.stores("disk")
def test_vector_indices_have_the_types_that_lance_gives_them(daemon):
    metrics = {"IVF_FLAT": "l2", "IVF_PQ": "dot", "IVF_SQ": "cosine", "IVF_RQ": "l2"}
    metrics |= {"IVF_HNSW_FLAT": "l2", "IVF_HNSW_PQ": "l2", "IVF_HNSW_SQ": "cosine"}
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(range(1, 2049), pa.float32()), 8)
    table = daemon.table()
    dataset = table.write_dataset(pa.table(dict.fromkeys(metrics, vectors)))
    for kind, metric in metrics.items():
        options = {"num_sub_vectors": 1, "num_bits": 8} if kind.endswith("PQ") else {}
        dataset.create_index(kind, kind, name=kind, metric=metric, num_partitions=1, **options)
    listed = daemon.client.post(table.route("index/list"), {}).ok()["indexes"]
    theirs = {index.name: index.index_type for index in dataset.describe_indices()}
    assert {index["index_name"]: index["index_type"] for index in listed} == theirs
    for kind, metric in metrics.items():
        stats = daemon.client.post(table.route(f"index/{kind}/stats"), {}).ok()
        assert (stats["index_type"], stats["distance_type"]) == (kind, metric)


def test_schema_calls(on, table):
    changes = [{"path": "point.x", "rename": "a.b"}, {"path": "n", "rename": "m"}]
    assert on("alter_table_alter_columns", alterations=changes) == {"version": 3}
    assert on("alter_table_drop_columns", columns=["doc", "vector", "tags"])["version"] == 4
    assert table.rows()[1] == {"id": 1, "m": 1, "text": "river river", "point": {"a.b": 1, "y": -1}}
    with refused("TABLE_COLUMN_NOT_FOUND", "doc"):
        on("alter_table_drop_columns", columns=["doc"])
    with refused("UNSUPPORTED", "rewrites data"):
        on("alter_table_alter_columns", alterations=[{"path": "m", "data_type": {"type": "int64"}}])
    with pytest.raises(RefusedError, match="null"):
        on("alter_table_alter_columns", alterations=[{"path": "m", "nullable": False}])

    # Lance's own client does not have this call yet.
    by_field = functools.partial(
        generated_caller(table.client.url), "update_field_metadata", id=[table.id]
    )
    by_field(updates=[{"path": "m", "metadata": {"a": "1", "b": "2"}}])
    update = {"path": "m", "metadata": {"a": None, "c": "3"}}
    assert by_field(updates=[update])["fields"] == {"m": {"b": "2", "c": "3"}}
    assert table.open().schema.field("m").metadata == {b"b": b"2", b"c": b"3"}
    on("update_table_schema_metadata", metadata={"old": "1"})
    assert on("update_table_schema_metadata", metadata={"new": "2"}) == {"metadata": {"new": "2"}}
    assert table.open().schema_metadata == {"new": "2"}


def test_all_tables(start_daemon):
    call = generated_caller(start_daemon().url)
    names = ["a$b$t", "a$t", "a0", "z$t"]
    for name in names:
        call("declare_table", id=name.split("$"))
    assert pages(call, "list_all_tables", "tables", limit=1) == [[name] for name in names]
    assert call("list_all_tables", delimiter=".")["tables"] == ["a.b.t", "a.t", "a0", "z.t"]


@pytest.mark.stores("disk")
@pytest.mark.parametrize(
    ("route", "body", "says"),
    [
        ("rename", {"new_name": "x"}, 'unknown key "new_name"'),
        ("rename", {"new_table_name": "a/b"}, "holds one of"),
        ("rename", {"new_table_name": "_catalog"}, "the catalog's own folder"),
        ("describe", {"id": ["other"]}, "differs from the route's id"),
        ("describe", {"tag": "a", "version": 1}, "give it alone"),
        ("describe", {"branch": "a/../b"}, "branch name"),
        ("declare", {"properties": {"k": 1}}, "properties.k: expected a string"),
        ("register", {"location": "x", "mode": "Replace"}, "one of Create, Overwrite"),
        ("version/delete", {"ranges": [{"start_version": 2, "end_version": 1}]}, "ends before"),
        ("version/list?page_token=x", None, "page_token"),
        ("drop_columns", {"columns": []}, "is empty"),
        ("schema_metadata/update", {"metadata": {"k": "v"}}, "expected a string"),
    ],
)
def test_bad_requests_are_explained(table, route, body, says):
    table.client.post(table.route(route), json.dumps(body)).refused("invalid_input", 400, says)
