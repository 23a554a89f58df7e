"""`lance-commit ingest`, on files as people save them."""

import datetime as dt
import fcntl
import gzip
import json
import os
import pty
import struct
import subprocess
import sys
import termios
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lance_commit import cli
from lance_commit.ingesting import _csv, _json_lines
from support.daemon import REPOSITORY

pytestmark = pytest.mark.stores("disk")

SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("name", pa.string()),
        ("price", pa.float64()),
        ("day", pa.date32()),
    ]
)
ROWS = [
    {"id": 1, "name": "Zoë", "price": 1234.5, "day": dt.date(2024, 1, 31)},
    {"id": 2, "name": "NA", "price": None, "day": dt.date(2024, 2, 1)},
]
CSV = "id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,NA,,2024-02-01\n"
JSONL = "".join(json.dumps(row, default=str, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def ingest(daemon, name, tmp_path, capsys, monkeypatch):
    """Writes the files and loads them. Gives what the command printed."""
    monkeypatch.chdir(tmp_path)

    def run(files, *options, status=0):
        for file, content in files.items():
            if isinstance(content, pa.Table):
                pq.write_table(content, file, row_group_size=2)
            else:
                data = content if isinstance(content, bytes) else content.encode()
                (tmp_path / file).write_bytes(data)
        code = cli.main(["ingest", name, *files, "--url", daemon.url, *options])
        printed = capsys.readouterr()
        assert code == status, printed
        return printed.err if status else printed.out

    return run


SAME_ROWS = {
    "clean": ({"a.csv": CSV},),
    "Excel's UTF-8": ({"A.CSV": "\ufeff" + CSV.replace("\n", "\r\n")},),
    "old Mac lines": ({"a.csv": CSV.replace("\n", "\r").rstrip()},),
    "tabs": ({"a.tsv": CSV.replace(",", "\t")},),
    "a line that names the separator": ({"a.csv": "sep=:\n" + CSV.replace(",", ":")},),
    "empty rows and columns": ({"a.csv": ",,,,\n\n" + CSV.replace("\n", ",\n,,,,\n\n")},),
    "a title": ({"a.csv": "Prices, 2024\n\n" + CSV}, "--skip-rows", "1"),
    "padding": ({"a.csv": CSV.replace("id,", " id , ").replace(",20", ", 20")},),
    "typed with spaces": ({"a.csv": CSV.replace(",", ", ").replace("\n", "\n  \n")},),
    "pandas' index": ({"a.csv": ",".join(["", *CSV.splitlines(True)])}, "--skip-column", ""),
    "a missing value spelled out": ({"a.csv": CSV.replace(",,", ",#N/A,")},),
    "UTF-16": ({"a.csv": CSV.encode("utf-16")}, "--encoding", "utf-16"),
    "a German Excel": (
        {"a.csv": "id;name;price;day\n1;Zoë;1.234,5;31.01.2024\n2;NA;;1.2.2024".encode("cp1252")},
        *("--encoding", "cp1252", "--decimal-point", ",", "--thousands", "."),
        *("--date-format", "%d.%m.%Y"),
    ),
    "gzip": ({"a.csv.gz": gzip.compress(CSV.encode())},),
    "another ending": ({"a.txt": CSV}, "--format", "csv"),
    "JSON lines": ({"a.jsonl": JSONL}, "--type", "day=date32"),
    "JSON from Windows": (
        {"a.json": "\ufeff" + JSONL.replace("\n", "\r\n\r\n")},
        "--type=day=date32",
    ),
    "Parquet": ({"a.parquet": pa.Table.from_pylist(ROWS)},),
    "two formats": (
        {"a.csv": CSV.partition("2,NA")[0], "b.parquet": pa.Table.from_pylist(ROWS[1:])},
    ),
}


@pytest.mark.parametrize("exists", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("case", SAME_ROWS)
def test_each_form_gives_the_same_rows_in_one_commit(ingest, db, name, case, exists):
    if exists:
        db.create_table(name, schema=SCHEMA)
    assert "2 rows" in ingest(*SAME_ROWS[case], "--message", case)
    table = db.open_table(name)
    assert table.to_table().to_pylist() == ROWS
    assert table.schema.types == SCHEMA.types
    assert (table.version, next(table.history())["message"]) == (1 + exists, case)


FOR_ANY_TABLE = [
    ({"a.csv": CSV.encode("cp1252")}, "a.csv: it is not utf-8 text; give --encoding"),
    ({"a.csv": CSV.encode("utf-16-le")}, "--encoding"),
    ({"a.csv": "Prices\n" + CSV}, "--skip-rows"),
    ({"a.csv": "Prices,,,\n" + CSV}, "--skip-rows"),
    ({"a.csv": CSV + "\n3,x\n"}, "a.csv, row 5: '3,x' has 2 values, and the header has 4"),
    ({"a.csv": CSV + CSV}, "row 4: it repeats the header"),
    ({"a.csv": 'id,name\n1,"open\n2,b\n3,c\n'}, "row 2: a quote is not closed"),
    ({"a.csv": 'id,name\n1,"open\n2,"b"\n3,c\n'}, "row 2: a quote is not closed"),
    ({"a.csv": "id,name,name\n1,a,b\n"}, 'two columns are called "name"'),
    ({"a.csv": "id;price\n1;1,5\n"}, "--decimal-point"),
    ({"a.csv": "id;price\n1;1.234\n2;17\n"}, "may be over a thousand"),
    ({"a.csv": 'id\n"1,234"\n'}, "--thousands"),
    ({"a.csv": "id,day\n1,01/02/2024\n"}, "--date-format"),
    ({"a.csv": "id,day\n1,1 Feb 2024\n"}, "--date-format"),
    ({"a.csv": CSV + "  \n \nTotal,,1234.5,\n"}, "row 6"),
    ({"a.csv": 'id, name\n1, "a"\n'}, "remove the space before the opening quote"),
    ({"a.jsonl": '{"id": 1, "price": NaN}'}, 'line 1, column "price": NaN is not JSON'),
    ({"a.csv": ""}, "a.csv: it is empty"),
    ({"a.csv": CSV, "b.csv": "id\n3\n"}, "b.csv: it lacks the column"),
    ({"a.csv": CSV, "./a.csv": CSV}, "given twice"),
    ({"a.xlsx": b"PK"}, "give --format"),
    ({"a.csv.gz": gzip.compress(CSV.encode())[:-12]}, "a.csv.gz: Truncated"),
    ({"a.parquet": CSV}, "a.parquet: Parquet magic bytes not found"),
    ({"a.json": json.dumps([{"id": 1}])}, "line 1: expected one JSON object on each line"),
    ({"a.jsonl": JSONL + '\n{"id": 3, "na'}, "a.jsonl, line 4:"),
    ({"a.jsonl": '{"id": 1}{"id": 2}\n'}, "line 1: expected one JSON object"),
    ({"a.jsonl": JSONL + '{"id": "x"}\n'}, 'line 3, column "id": it changed from number to string'),
    ({"a.jsonl": '{"id": 1, "id": 2}\n'}, 'line 1, column "id": it was specified twice'),
]
FOR_AN_EXISTING_TABLE = [
    (
        {"a.csv": CSV + '\n3,"a\nb",1,\nx,,,'},
        """a.csv, row 6, column "id": 'x' cannot be read as""",
    ),
    ({"a.csv": CSV, "b.csv": CSV + ",x,,"}, 'b.csv, row 4, column "id": it cannot be null'),
    ({"a.csv": "id\n1.000\n"}, 'row 2, column "id"'),
    ({"a.csv": "id\n0x10\n"}, 'row 2, column "id"'),
    ({"a.csv": "id\n1.23E+11\n"}, 'row 2, column "id"'),
    ({"a.csv": "id\n9223372036854775808\n"}, 'row 2, column "id"'),
    ({"a.csv": "id,price\n1,1e999\n"}, 'row 2, column "price"'),
    ({"a.csv": "id,day\n1,2024-02-30\n"}, 'row 2, column "day"'),
    ({"a.csv": "id,day\n1,2024-02-03 12:00:00\n"}, 'row 2, column "day"'),
    ({"a.csv": "id,cost\n1,2\n"}, 'the table has no column "cost"'),
    ({"a.csv": "name\nx\n"}, '"id"'),
    ({"a.jsonl": '{"id": 1}\n\n{"id": 1.5}\n'}, 'a.jsonl, line 3, column "id"'),
    ({"a.jsonl": '{"id": 1, "day": 19000}'}, 'line 1, column "day": a number is not read as'),
    ({"a.jsonl": '{"id": 1, "name": 1.10}'}, 'line 1, column "name"'),
    ({"a.parquet": pa.table({"id": [1, 2, 3, 4.5]})}, 'a.parquet, row 4, column "id"'),
]


@pytest.mark.parametrize(("files", "says"), FOR_ANY_TABLE + FOR_AN_EXISTING_TABLE)
def test_a_bad_file_names_the_cause_and_adds_nothing(ingest, db, name, objects, files, says):
    table = db.create_table(name, schema=SCHEMA)
    before = objects(table)
    assert says in ingest(files, status=1)
    assert objects(table) == before


@pytest.mark.parametrize(
    ("files", "says"),
    [*FOR_ANY_TABLE, ({"a.jsonl": f'{{"h": [1, {2**64 - 1}]}}'}, f"{2**64 - 1} would be rounded")],
)
def test_a_bad_file_creates_no_table(ingest, db, name, files, says):
    assert says in ingest(files, status=1)
    assert name not in db.list_tables()


def test_a_new_column_gets_a_type_only_if_that_changes_no_value(ingest, db, name):
    moment = dt.datetime(2024, 1, 1, 12)
    columns = {
        "zip": (["007", "12"], ["007", "12"]),
        "phone": (["+4930123", "+33123"], ["+4930123", "+33123"]),
        "long": (["1" * 30, "1"], ["1" * 30, "1"]),
        "exact": ([str(2**53 + 1), "0.5"], [str(2**53 + 1), "0.5"]),
        "mixed": (["1", "2.5e3"], [1.0, 2500.0]),
        "truth": (["TRUE", "false"], [True, False]),
        "local": (["2024-01-01 12:00", "NULL"], [moment, None]),
        "zoned": (["2024-01-01T14:00:00+02:00", ""], [moment.replace(tzinfo=dt.UTC), None]),
        "empty": (['""', ""], ["", None]),
    }
    lines = zip(*([column, *texts] for column, (texts, _) in columns.items()), strict=True)
    assert "zip: string" in ingest({"a.csv": "\n".join(map(",".join, lines))})
    found = db.open_table(name).to_table().to_pydict()
    assert found == {column: values for column, (_, values) in columns.items()}


def test_a_new_table_takes_the_given_types_and_time_zone(ingest, db, name):
    files = {"a.csv": 'v,at\n"[1, 2]",2024-01-01 12:00\n'}
    ingest(files, "--type", "v=float32[2]", "--timezone", "Europe/Paris")
    found = db.open_table(name).to_table()
    assert found.schema.field("v").type == pa.list_(pa.float32(), 2)
    assert found.to_pylist() == [{"v": [1, 2], "at": dt.datetime(2024, 1, 1, 11, tzinfo=dt.UTC)}]


def test_types_and_row_numbers_hold_across_chunks(ingest, db, name, monkeypatch):
    monkeypatch.setattr(_csv, "ROW_BYTES_MAX", 64)
    monkeypatch.setattr(_json_lines, "_CHUNK_CHARACTERS", 64)
    files = {"a.csv": "n,late\n" + "1,\n" * 200 + "0.5,x\n"}
    files["b.jsonl"] = '{"n": 1}\n' * 200 + '{"late": "2024-01-01T00:00:00"}\n'
    ingest(files)
    assert db.open_table(name).to_table().to_pydict() == {
        "n": [1] * 200 + [0.5] + [1] * 200 + [None],
        "late": [None] * 200 + ["x"] + [None] * 200 + ["2024-01-01T00:00:00"],
    }
    assert 'row 402, column "n"' in ingest({"a.csv": "n\n" + "1\n\n" * 200 + "x\n"}, status=1)
    assert "row 402," in ingest({"a.csv": "n,late\n" + "1,\n \n" * 200 + "x,\n"}, status=1)
    assert "line 201" in ingest({"b.jsonl": '{"n": 1}\n' * 200 + '{"n": true}\n'}, status=1)
    assert "a row is over" in ingest({"a.csv": "late\n" + "x" * 300 + "\n"}, status=1)
    assert db.open_table(name).count_rows() == 402


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_text_takes_the_tables_types(ingest, db, name, form):
    bbox = {"ARROW:extension:name": "example.bbox"}
    paris = pa.timestamp("ms", "Europe/Paris")
    columns = [
        (pa.field("box", pa.list_(pa.float32(), 2), metadata=bbox), [0.5, 1], [0.5, 1]),
        (pa.field("count", pa.int8()), 3.0, 3),
        (pa.field("hash", pa.uint64()), 2**64 - 1, 2**64 - 1),
        (pa.field("cost", pa.decimal128(9, 2)), 0.1, Decimal("0.10")),
        (pa.field("at", paris), "2024-07-01 14:00:00.250000", "2024-07-01 14:00:00.250000+02:00"),
        (pa.field("clock", pa.time32("s")), "23:59:58", dt.time(23, 59, 58)),
        (pa.field("kind", pa.dictionary(pa.int8(), pa.string())), "a", "a"),
        (pa.field("Is new", pa.bool_()), "Yes", True),
        (pa.field("tags", pa.map_(pa.string(), pa.int32())), {"k": 1}, [("k", 1)]),
        (pa.field("place", pa.struct([("x", pa.int32())])), {"x": 1}, {"x": 1}),
        (pa.field("extra", pa.json_()), {"a": [1, "b"]}, '{"a":[1,"b"]}'),
    ]
    schema = pa.schema(field for field, _, _ in columns)
    table = db.create_table(name, schema=schema, data_storage_version="2.3")
    row = {field.name: value for field, value, _ in columns}
    cells = [v if isinstance(v, str) else json.dumps(v).replace('"', '""') for v in row.values()]
    header = ",".join(row).replace("Is new", "IS_NEW")
    files = {
        f"a.{form}": json.dumps(row)
        if form == "jsonl"
        else f'{header}\n"' + '","'.join(cells) + '"'
    }
    assert "give --timezone" in ingest(files, status=1)
    ingest(files, "--timezone", "Europe/Paris")
    (found,) = table.to_table().to_pylist()
    assert found | {"at": str(found["at"])} == {field.name: value for field, _, value in columns}


@pytest.mark.parametrize(
    "file", [{"a.csv": f"id,cost\n1,{2**128 + 1}"}, {"a.jsonl": '\n{"id": 1, "cost": 1e30}'}]
)
def test_a_decimal_does_not_wrap_around(ingest, db, name, file):
    db.create_table(name, schema=pa.schema({"id": pa.int8(), "cost": pa.decimal128(38, 18)}))
    assert '2, column "cost"' in ingest(file, status=1)


def test_the_daemon_judges_an_extension_in_parquet(ingest, db, name):
    def boxes(kind):
        field = pa.field("box", pa.list_(pa.float32(), 2), metadata={"ARROW:extension:name": kind})
        return pa.table({"box": [[0, 1]]}, pa.schema([field]))

    ingest({"a.parquet": boxes("example.bbox")})
    assert "example.rgba" in ingest({"a.parquet": boxes("example.rgba")}, status=1)
    ingest({"a.parquet": boxes("example.bbox")})
    assert db.open_table(name).count_rows() == 2


@pytest.mark.parametrize("file", [{"a.csv": "id\n2\n"}, {"a.jsonl": '{"id": 2}'}])
def test_a_tracked_column_that_the_file_lacks_is_unassigned(ingest, db, name, file):
    table = db.create_table(name, {"id": [1], "label": ["x"]}, track={"label": "assigned"})
    ingest(file)
    assert table.to_table(["id"], filter="NOT is_assigned(label)").to_pydict() == {"id": [2]}


def test_a_unique_key_refuses_a_file_that_is_loaded_again(ingest, db, client, name):
    table = db.create_table(name, schema=SCHEMA)
    client.put(f"/v1/table/{name}/policy", {"unique_key": ["id"]}).ok()
    ingest({"a.csv": CSV})
    assert "key" in ingest({"a.csv": CSV}, status=1)
    assert table.to_table().to_pylist() == ROWS


def test_a_pipe_is_read_and_a_terminal_gets_a_progress_bar(db, daemon, name):
    # The bar waits for a second before it shows, so tqdm's clock is made to run fast.
    script = "import itertools, sys, tqdm.std; tqdm.std.time = itertools.count().__next__; "
    script += "from lance_commit.cli import main; sys.exit(main())"
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [
        sys.executable,
        "-c",
        script,
        "ingest",
        name,
        "-",
        "--format=csv",
        "--url",
        daemon.url,
    ]
    subprocess.run(
        command, input=CSV.encode(), stderr=theirs, cwd=REPOSITORY / "api/python", check=True
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert f"{name}: 100%".encode() in terminal.read(1 << 16)
    assert db.open_table(name).to_table().to_pylist() == ROWS
