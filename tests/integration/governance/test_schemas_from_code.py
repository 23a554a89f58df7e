"""lance_commit.schemas: definitions from a pyarrow schema, a LanceDB model or a Parquet file."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lancedb.pydantic import LanceModel, Vector

from lance_commit import InvalidInputError, schemas
from support.daemon import REPOSITORY


class Event(LanceModel):
    id: int
    note: str | None
    vector: Vector(4)


def test_each_kind_of_source_makes_the_table_that_it_describes(start_disk_daemon, cli, tmp_path):
    daemon, folder = start_disk_daemon(), tmp_path / "schemas"
    arrow = pa.schema({"at": pa.timestamp("us", "UTC"), "meta": pa.struct({"a": pa.int8()})})
    numbered = pa.schema(
        [pa.field("n", pa.int32(), metadata={"PARQUET:field_id": "7"})], {"pandas": "{}"}
    )
    pq.write_table(numbered.empty_table(), tmp_path / "rows.parquet")
    for name, source in [("arrow", arrow), ("model", Event), ("file", tmp_path / "rows.parquet")]:
        schemas.write(folder, f"team${name}", source, data_storage_version="2.1")
    assert cli("apply", folder, "--url", daemon.url).returncode == 0
    assert cli("plan", folder, "--url", daemon.url).returncode == 0
    expected = {
        "arrow": arrow,
        "model": Event.to_arrow_schema(),
        "file": pa.schema({"n": pa.int32()}),
    }
    for name, schema in expected.items():
        assert daemon.table(f"team${name}").open().schema.equals(schema, check_metadata=True)

    table = daemon.table("team$arrow")
    table.append(pa.table({"at": [None], "meta": [{"a": 1}]}, arrow))
    arrow = arrow.set(1, pa.field("info", pa.struct({"b": pa.int8()})))
    schemas.write(folder, table.id, arrow, rename={"meta.a": "b", "meta": "info"})
    assert cli("apply", folder, "--url", daemon.url).returncode == 0
    assert table.rows() == [{"at": None, "info": {"b": 1}}]


def test_mistakes_are_named(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    for call, says in [
        (lambda: schemas.definition(tmp_path / "rows.csv"), "as Parquet"),
        (lambda: schemas.definition({"id": "int64"}), "expected a pyarrow schema"),
        (lambda: schemas.definition(Event, rename={"a": "typo"}), 'no field "typo"'),
        (lambda: schemas.write(tmp_path, "..$t", Event), "not the id of a table"),
    ]:
        with pytest.raises(InvalidInputError, match=says):
            call()


def test_the_command(tmp_path):
    (tmp_path / "models.py").write_text("import pyarrow as pa\nEVENT = pa.schema({'key': 'int64'})")
    command = [sys.executable, "-m", "lance_commit.schemas", "models:EVENT", "--rename", "id=key"]
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY / "api/python")}
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables)
    field = {"name": "key", "type": "int64", "nullable": True, "renamed_from": "id"}
    assert json.loads(printed) == {"schema": {"fields": [field]}}
