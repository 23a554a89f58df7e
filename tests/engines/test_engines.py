"""Which engines commit through the daemon, as docs/engines.md says. run.sh runs this."""

import copy
import os
import pickle
import socket
import tempfile
from importlib.resources import files

import lance
import lance_namespace
import pyarrow as pa
import pytest

from support.client import Client
from support.daemon import Daemon, run_cli
from support.warehouse import DiskWarehouse

os.environ |= {"DO_NOT_TRACK": "1", "RAY_USAGE_STATS_ENABLED": "0"}
THROUGH, AROUND = "through", "around"


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "n": pa.array(ids, pa.int64())})


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use run.sh"
    folder = tmp_path_factory.mktemp("engines")
    tokens = ["--token-file", folder / "tokens.json"]
    secret = run_cli("token", "create", "engine", *tokens, "--grant", "admin").stdout.strip()
    with Daemon(DiskWarehouse(folder / "warehouse"), *tokens) as running:
        running.secret, running.client = secret, Client(running.url, secret)
        running.properties = {"uri": running.url, "header.x-api-key": secret}
        yield running


@pytest.fixture
def table(daemon):
    """Two fragments, at version 2. `named` has the arguments that name it in a catalog."""
    made = daemon.table()
    made.create(rows(1))
    made.append(rows(2))
    made.named = {
        "table_id": [made.id],
        "namespace_impl": "rest",
        "namespace_properties": daemon.properties,
    }
    return made


def ways(table):
    """How the versions after the fixture's came about. Only the daemon records an author."""
    versions = table.history()["versions"][:-2]
    return {THROUGH if version["caller"] else AROUND for version in versions}


def ids(table):
    return [row["id"] for row in table.rows("id")]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))])
def test_a_copied_pylance_dataset(daemon, table, clone):
    catalog = lance_namespace.connect("rest", daemon.properties)
    clone(lance.dataset(namespace_client=catalog, table_id=[table.id])).delete("id = 1")
    assert (ids(table), ways(table)) == ([2], {AROUND})


@pytest.mark.parametrize(
    "write",
    [
        lambda dl, df, named: dl.write_lance(df, mode="append", **named).collect(),
        lambda dl, df, named: dl.write_lance(df, mode="overwrite", **named).collect(),
        lambda dl, _, named: dl.compact_files(**named),
        lambda dl, _, named: dl.create_scalar_index(column="id", index_type="BTREE", **named),
        lambda dl, _, named: dl.merge_columns(transform={"twice": "2 * n"}, **named),
    ],
    ids=["append", "overwrite", "compact", "index", "add columns"],
)
def test_daft_writes(table, write):
    import daft
    import daft_lance

    write(daft_lance, daft.from_arrow(rows(3)), table.named)
    assert ways(table) == {THROUGH}
    assert sorted(daft_lance.read_lance(**table.named).to_pydict()["id"]) == ids(table)


def test_daft_is_held_to_the_policy(daemon, table):
    import daft
    import daft_lance

    daemon.client.put(table.route("policy"), {"deny_operations": ["overwrite"]}).ok()
    with pytest.raises(Exception, match="Commit result for version 3 is unknown"):
        daft_lance.write_lance(daft.from_arrow(rows(3)), mode="overwrite", **table.named).collect()
    assert ids(table) == [1, 2]


@pytest.fixture(scope="module")
def ray():
    import ray

    with tempfile.TemporaryDirectory(prefix="ray") as short_path:
        ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            _node_ip_address="127.0.0.1",
            _temp_dir=short_path,
        )
        yield ray
        ray.shutdown()


@pytest.mark.skipif(lance.__version__ >= "15", reason="lance-ray 0.5 needs an older pylance")
def test_lance_ray(daemon, table, ray):
    import lance_ray

    daemon.client.put(table.route("policy"), {"deny_operations": ["append"]}).ok()
    lance_ray.write_lance(ray.data.from_arrow(rows(3)), mode="append", **table.named)
    assert (ids(table), ways(table)) == ([1, 2, 3], {AROUND})
    assert lance_ray.read_lance(**table.named).count() == 3


def test_lance_commit_on_ray_in_its_place(daemon, table, ray):
    import lance_commit.ray

    handle = lance_commit.connect(daemon.url, daemon.secret).open_table(table.id)
    lance_commit.ray.distribute(handle).append(ray.data.from_arrow(rows(3)))
    assert (ids(table), ways(table)) == ([1, 2, 3], {THROUGH})


def attach(duck, daemon, namespace, name):
    options = f"TYPE LANCE, ENDPOINT '{daemon.url}', API_KEY '{daemon.secret}'"
    duck.sql(f"ATTACH '{namespace}' AS {name} ({options})")


@pytest.fixture
def duck(daemon):
    import duckdb

    extension = files("duckdb_extension_lance") / "extensions/v1.5.5/lance.duckdb_extension"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.load_extension(str(extension))  # DuckDB checks its signature
        attach(connection, daemon, "$", "lake")
        yield connection


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("INSERT INTO {} VALUES (3, 3)", [1, 2, 3]),
        ("DELETE FROM {} WHERE id = 1", [2]),
        ("UPDATE {} SET id = 3 WHERE id = 1", [2, 3]),
    ],
)
def test_duckdbs_lance_extension(table, duck, statement, left):
    assert duck.sql(f"SELECT count(*) FROM lake.main.{table.id}").fetchall() == [(2,)]
    duck.sql(statement.format(f"lake.main.{table.id}"))
    assert (ids(table), ways(table)) == (left, {AROUND})


def test_duckdbs_lance_extension_needs_the_path_of_a_table_in_a_namespace(daemon, duck):
    table = daemon.table("t", namespace="team")
    table.create(rows(1))
    attach(duck, daemon, "team", "team")
    with pytest.raises(Exception, match='there is no table "t"'):
        duck.sql("SELECT * FROM team.main.t")
    assert duck.sql(f"SELECT id FROM '{table.location}'").fetchall() == [(1,)]


def test_duckdb_with_lance_commit_in_its_place(daemon, table):
    import duckdb

    import lance_commit

    events = lance_commit.connect(daemon.url, daemon.secret).open_table(table.id)
    events.append(duckdb.sql("SELECT id + 2 AS id, n FROM events").to_arrow_reader())
    assert (ids(table), ways(table)) == ([1, 2, 3, 4], {THROUGH})
