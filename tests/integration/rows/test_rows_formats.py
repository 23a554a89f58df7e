"""Bodies and results in each format, and queries as curl sends them."""

import datetime
import decimal
import gzip
import http.client
import io
import json
import random
import uuid

import lance
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.worker import ARROW, arrow_stream

JSON, LINES = {"Content-Type": "application/json"}, {"Content-Type": "application/x-ndjson"}
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}
SCHEMA = pa.schema([("id", pa.int32()), ("text", pa.string()), ("v", pa.list_(pa.float32(), 2))])
ROWS = [{"id": 1, "text": "zoë", "v": [0.5, 1.0]}, {"id": 2, "text": None, "v": [2.0, 0.0]}]
DIGITS = "12345678901234567890.123456789"
# A type, a value in JSON, and the same in Python.
VALUES = {
    "big": (pa.uint64(), 2**64 - 1, 2**64 - 1),
    "float": (pa.float64(), "-Infinity", -np.inf),
    "vector": (pa.list_(pa.float32(), 2), [0.5, "Infinity"], [0.5, np.inf]),
    "decimal": (pa.decimal128(30, 9), DIGITS, decimal.Decimal(DIGITS)),
    "bytes": (pa.binary(), "AP8=", b"\0\xff"),
    "day": (pa.date32(), "2024-05-06", datetime.date(2024, 5, 6)),
    "time": (pa.time32("s"), "01:02:03", datetime.time(1, 2, 3)),
    "naive": (pa.timestamp("s"), "2024-05-06T07:08:09", datetime.datetime(2024, 5, 6, 7, 8, 9)),
    "zoned": (
        pa.timestamp("ms", "UTC"),
        "2024-05-06T07:08:09.123Z",
        datetime.datetime(2024, 5, 6, 7, 8, 9, 123000, datetime.UTC),
    ),
    "span": (pa.duration("s"), 90, datetime.timedelta(seconds=90)),
    "uuid": (pa.uuid(), str(uuid.UUID(int=7)), uuid.UUID(int=7)),
    "label": (pa.dictionary(pa.int8(), pa.string()), "NaN", "NaN"),
    "doc": (pa.json_(), {"a": [1, "x"]}, '{"a":[1,"x"]}'),
    "map": (pa.map_(pa.string(), pa.binary()), [{"key": "k", "value": "AA=="}], [("k", b"\0")]),
    "nested": (
        pa.list_(pa.struct([("b", pa.binary())])),
        [{"b": "AA=="}, None],
        [{"b": b"\0"}, None],
    ),
}


def parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows).encode()


def arrow_file(table):
    with pa.ipc.new_file(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


@pytest.fixture
def stored(direct, name):
    return direct.create_table(name, schema=SCHEMA)


def test_each_format_gives_the_same_rows(worker, stored):
    table = pa.Table.from_pylist(ROWS, SCHEMA)
    bodies = [
        (JSON, json.dumps(ROWS, indent=2)),
        (JSON, b"\xef\xbb\xbf" + json.dumps(ROWS).encode()),
        (JSON | {"Content-Encoding": "gzip"}, gzip.compress(json.dumps(ROWS).encode())),
        (LINES, lines(ROWS, "\r\n\r\n")),
        (LINES, lines(ROWS).strip()),
        (PARQUET, parquet(pa.Table.from_pylist(ROWS))),  # with int64 and lists of doubles
        (ARROW, arrow_stream(table, compression="zstd")),
        (ARROW, arrow_stream(table, use_legacy_format=True)),
        (ARROW, arrow_file(table)),
    ]
    for headers, body in bodies:
        assert worker.post(stored.name, "insert", body, headers).ok()["num_inserted_rows"] == 2
    assert stored.to_table().to_pylist() == ROWS * len(bodies)
    written = polars.DataFrame({"id": polars.Series([7], dtype=polars.Int32)}).write_ipc(None)
    worker.post(stored.name, "insert", written.getvalue(), ARROW).ok()
    assert worker.post(stored.name, "insert", []).ok()["version"] == len(bodies) + 2


def test_values_go_through_json_and_back(worker, direct, name):
    table = direct.create_table(name, schema=pa.schema((k, v[0]) for k, v in VALUES.items()))
    sent = [{key: value[1] for key, value in VALUES.items()}, dict.fromkeys(VALUES)]
    worker.post(name, "insert", sent).ok()
    assert table.to_table().to_pylist()[0] == {key: value[2] for key, value in VALUES.items()}
    assert worker.rows(name) == sent
    worker.post(name, "insert", f'{{"decimal": {DIGITS}, "float": 0.1, "big": 2.0}}', JSON).ok()
    last = worker.rows(name, columns=["decimal", "float", "big"], offset=2)
    assert last == [{"decimal": DIGITS, "float": 0.1, "big": 2}]


@pytest.mark.parametrize(
    ("headers", "body", "says"),
    [
        (JSON, '[{"id": 1}, {"id": 2}, {"id": 1.5}]', 'row 2: field "id"'),
        (LINES, '{"id": 1}\n{"id": 3000000000}\n', 'row 1: field "id"'),
        (JSON, '[{"v": [1, 2]}, {"v": [1]}]', 'row 1: field "v"'),
        (JSON, '[{"id": 1, "other": 2}]', "other"),
        (JSON, '[{"id": 1, "id": 2}]', 'the key "id" twice'),
        (JSON, '[{"v": [1e999, 1]}]', "too large"),
        (JSON, '{"id": 1}\n{"id": 2}', "application/x-ndjson"),
        (JSON, "[1]", "a row is an object"),
        (JSON, "[{}]", "no columns"),
        (JSON, "[" * 100_000, "not valid JSON"),
        (JSON, b'[{"text": "\xe9"}]', "utf-8"),
        (JSON, '[{"text": "\\ud800"}]', 'field "text"'),
        (LINES, '{"id": 1}\n{"id": 2', "line 2 is not valid JSON"),
        (JSON, "", "empty"),
        (PARQUET, "id,text\n1,a\n", "not valid Parquet"),
        (PARQUET, parquet(pa.table({"id": [0.5]})), 'field "id"'),
        (ARROW, "[]", "not valid Arrow"),
        (ARROW, arrow_stream(pa.Table.from_pylist(ROWS, SCHEMA))[:-20], "not valid Arrow"),
        (ARROW, arrow_stream(pa.Table.from_pylist(ROWS, SCHEMA)) * 2, "follow the end"),
        (ARROW, arrow_stream(pa.table({"text": ["ab"]})).replace(b"ab", b"\xff\xff"), "UTF8"),
        ({"Content-Type": "text/csv"}, "id\n1\n", "Content-Type, not text/csv"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_is_refused_with_its_cause(worker, stored, headers, body, says):
    reply = worker.post(stored.name, "insert", body, headers)
    assert reply.status in (400, 415), reply
    assert says in reply.json["error"]
    assert stored.version == 1


def test_damaged_arrow_is_refused_or_read(worker, stored):
    draw = random.Random(1)
    whole = arrow_stream(pa.Table.from_pylist(ROWS, SCHEMA), compression="lz4")
    for _ in range(300):
        body = bytearray(whole)
        body[draw.randrange(len(body))] = draw.choice([0, 1, 127, 255])
        reply = worker.post(stored.name, "insert", bytes(body), ARROW)
        assert reply.status in (200, 400, 406, 413), reply
    stored.to_table().validate(full=True)


def test_leaving_a_column_out_of_some_rows_is_refused_where_it_is_not_null(worker, direct, name):
    table = direct.create_table(name, {"id": [1], "a": [1], "b": [1]}, track={"b": "assigned"})
    worker.post(name, "insert", [{"id": 2, "a": 2}, {"id": 3}]).ok()
    worker.post(name, "insert", [{"id": 4, "b": 4}, {"id": 5}]).refused("invalid_input", says='"b"')
    ragged = [{"id": 1}, {"id": 2, "a": 5}]
    upsert = worker.post(name, "merge_insert", ragged, on="id", when_matched_update_all=True)
    upsert.refused("invalid_input", says='"a"')
    assert table.to_table(["id"], "NOT is_assigned(b)")["id"].to_pylist() == [2, 3]


def test_a_compressed_batch_that_is_too_large_for_memory(worker, direct, name):
    count = 300_000
    table = pa.table(
        {
            "id": pa.array(np.arange(count), mask=np.arange(count) % 7 == 0),
            "text": pa.array(np.arange(count)).cast(pa.string()),
            "label": pa.array(np.arange(count) % 3).cast(pa.string()).dictionary_encode(),
            "v": pa.FixedSizeListArray.from_arrays(np.arange(count * 32, dtype="f4") % 1000, 32),
            "price": pa.array(np.arange(count, dtype="i4")).cast(pa.decimal128(12, 2)),
        }
    )
    worker.post(name, "create", arrow_stream(table, compression="lz4"), ARROW).ok()
    plain = table.schema.set(2, pa.field("label", pa.string()))
    assert direct.open_table(name).to_table().cast(plain).equals(table.cast(plain))
    result = pa.ipc.open_file(worker.post(name, "query", {}).body).read_all()
    assert result.equals(table.cast(plain))


def test_many_lines_whose_columns_show_late(worker, direct, name):
    rows = [{"id": i, "text": "x" * 1000, "point": {"x": 1}} for i in range(5000)]
    rows.append({"id": 0.5, "late": True, "point": {"y": "far"}})
    worker.post(name, "create", lines(rows), LINES).ok()
    table = direct.open_table(name)
    assert table.take([1, 5000], ["id", "late", "point"]).to_pylist() == [
        {"id": 1.0, "late": None, "point": {"x": 1, "y": None}},
        {"id": 0.5, "late": True, "point": {"x": None, "y": "far"}},
    ]
    assert len(worker.rows(name)) == 5001


def test_the_forms_of_a_result(worker, stored):
    stored.append(ROWS)
    query = {"vector": [2, 0], "k": 1, "columns": {"next": "id + 1"}}
    expected = [{"next": 3, "_distance": 0.0}]
    assert worker.post(stored.name, "query", query, {"Accept": "application/json"}).ok() == expected
    assert [worker.post(stored.name, "query", query, format="ndjson").ok()] == expected
    stream = worker.post(stored.name, "query", query, format="stream").body
    assert pa.ipc.open_stream(stream).read_all().to_pylist() == expected
    assert worker.rows(stored.name, filter="id > 5") == worker.rows(stored.name, version=1) == []
    descending = [{"column_name": "id", "ascending": False}]
    assert worker.rows(stored.name, order_by=descending) == ROWS[::-1]


def test_a_result_that_fails_half_way_does_not_look_complete(worker, direct, name):
    table = direct.create_table(name, {"text": ["1"] * 400_000})
    table.append({"text": ["x"]})
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        worker.post(name, "query", {"columns": {"n": "CAST(text AS BIGINT)"}}, format="ndjson")


@pytest.mark.parametrize(
    ("action", "body", "says"),
    [
        (
            "update",
            {"updates": [["id", "1"]], "where": "id = 1"},
            "where: the worker does not know",
        ),
        ("update", {"updates": [["id", "1"]], "predicate": ""}, "empty"),
        ("update", {"updates": [["id"]]}, "updates[0]"),
        ("update", {"updates": [["id", "'x'"]]}, "x"),
        ("delete", {}, "predicate"),
        ("delete", {"predicate": "id = 1 text = 'x'"}, "text"),
        ("delete", {"predicate": "id / 0 = 1"}, "zero"),
        ("delete", {"predicate": "id IN (SELECT id FROM other)"}, "not supported"),
        ("count_rows", {"predicate": "EXISTS (SELECT * FROM 'rows.csv')"}, "not supported"),
        ("query", {"filter": "read_csv('rows.csv') IS NULL"}, "read_csv"),
        ("query", {"filter": "id" + "::int" * 2000 + " > 0"}, "limit of 256"),
        ("query", {"columns": {"a": "id" + " BETWEEN 1 AND 2" * 2000}}, "limit of 256"),
        ("delete", {"predicate": "id" + " IS NULL" * 2000}, "limit of 256"),
        ("query", {"filter": " OR ".join(["id = 1"] * 5002)}, "limit of 5,000"),
        ("query", {"columns": {"a": "id / 0"}}, "zero"),
        ("query", {"k": -1}, "k: expected a whole number"),
        ("query", {"k": 2**40, "vector": [1, 2]}, "at most 1,000,000"),
        ("query", {"vector": [1, 2, 3]}, "no columns hold vectors of 3"),
        ("query", {"vector": [1, "x"]}, "finite numbers"),
        ("query", {"vector": [1, 2], "distance_type": "far"}, "far"),
        ("query", {"full_text_query": {"query": {"near": {}}}}, "near"),
        (
            "create_index",
            {"column": "v", "index_type": "IVF_PQ", "ivf_centroids_file": "x"},
            "know",
        ),
        (
            "create_index",
            {"column": "text", "index_type": "FTS", "base_tokenizer": "jieba/.."},
            "name",
        ),
        ("create_index", {"column": "id", "index_type": "NOTHING"}, "NOTHING"),
        (
            "alter_columns",
            {"alterations": [{"path": "id", "data_type": {"type": "x"}}]},
            "data_type",
        ),
        ("add_columns", {"new_columns": [{"name": "a", "expression": "nothing"}]}, "nothing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_refused_with_its_cause(worker, stored, action, body, says):
    stored.append(ROWS)
    assert says in worker.post(stored.name, action, body).refused("invalid_input", 400)["error"]
    assert stored.version == 2


def test_sql_just_within_the_limits(worker, stored):
    stored.append(ROWS)
    for sql in [
        "id" + "::int" * 126 + " > 1",
        " OR ".join(f"id = {i}" for i in range(2, 5003)),
        f"id IN ({', '.join(map(str, range(2, 5000)))})",
        "text IS NULL OR text IN ({})".format(", ".join(["'a+b'"] * 500)),
    ]:
        assert worker.post(stored.name, "count_rows", {"predicate": sql}).ok() == 1


def test_a_blob_cannot_name_one_of_the_workers_files(worker, name, tmp_path):
    (secret := tmp_path / "secret").write_bytes(b"not for callers")
    schema = pa.schema([lance.blob_field("blob")])
    worker.post(name, "create", pa.table([lance.blob_array([b"inline"])], schema=schema)).ok()
    outside = pa.table([lance.blob_array([secret.as_uri()])], schema=schema)
    for table, action in [(name, "insert"), (f"{name}_new", "create")]:
        worker.post(table, action, outside).refused("invalid_input", 400)
    worker.post(name, "insert", [{"blob": "AAEC"}]).ok()
    assert [row["blob"]["size"] for row in worker.rows(name)] == [6, 3]
