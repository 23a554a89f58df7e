"""Ordinary work with LanceDB, of the kinds that it offers both on a directory and over HTTP."""

import datetime
import decimal
import math

import lancedb
import pyarrow as pa
from lancedb.index import FTS, Bitmap, BTree, HnswSq, IvfFlat, IvfPq, LabelList
from lancedb.query import BoostQuery, MatchQuery, MultiMatchQuery, PhraseQuery

WORDS = ["apple", "river", "stone", "cloud", "ember", "grove", "plume"]
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("n", pa.int32()),
        ("text", pa.string()),
        ("title", pa.large_string()),
        ("tags", pa.list_(pa.string())),
        ("vector", pa.list_(pa.float32(), 8)),
    ]
)
KINDS = pa.table(
    {
        "id": [1, 2],
        "at": pa.array([datetime.datetime(2024, 5, 6), None], pa.timestamp("ns", "Europe/Paris")),
        "day": [datetime.date(2024, 5, 6), None],
        "time": pa.array([datetime.time(1, 2), None], pa.time32("s")),
        "price": pa.array([decimal.Decimal("1.25"), None], pa.decimal128(9, 2)),
        "bytes": [b"\0\xff", None],
        "label": pa.array(["a", "b"]).dictionary_encode(),
        "point": [{"x": 1.5, "tags": ["a"]}, None],
        "doc": pa.array(['{"a":1}', None], pa.json_()),
        "Mixed Case": [True, None],
    }
)


def vector(i):
    return [math.sin(i * 8.1 + j * j) for j in range(8)]


def rows(start, stop, n=None):
    return [
        {
            "id": i,
            "n": i % 5 if n is None else n,
            "text": " ".join(WORDS[(i + j * (i // 7)) % 7] for j in range(1 + i % 4)),
            "title": WORDS[i % 3],
            "tags": WORDS[: i % 3],
            "vector": vector(i),
        }
        for i in range(start, stop)
    ]


def seen(data, order="id"):
    """The columns' names and types, and the rows."""
    data = data.sort_by(order) if order else data
    rounded = [
        {k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()}
        for row in data.to_pylist()
    ]
    return [(field.name, str(field.type)) for field in data.schema], rounded


def refused(call):
    try:
        call()
    except Exception:  # the two modes have their own kinds
        return True
    return False


def writes(table):
    yield "add", table.add(rows(300, 320)).version
    yield "add some columns", table.add([{"id": 320, "text": "apple"}]).version
    yield (
        "add a stream",
        table.add(pa.Table.from_pylist(rows(321, 330), SCHEMA).to_reader(4)).version,
    )
    yield "add a null id", refused(lambda: table.add([{"id": None, "n": 1}]))

    def counts(builder, data):
        done = builder.execute(data)
        return done.num_inserted_rows, done.num_updated_rows, done.num_deleted_rows

    def upsert(**condition):
        builder = table.merge_insert("id").when_matched_update_all(**condition)
        return builder.when_not_matched_insert_all()

    yield "upsert", counts(upsert(), rows(325, 335, n=7))
    yield "upsert if", counts(upsert(where="target.n < source.n"), rows(0, 10, n=2))
    inserting = table.merge_insert("id").when_not_matched_insert_all()
    yield "insert if absent", counts(inserting, rows(333, 338))
    replacing = upsert().when_not_matched_by_source_delete("id >= 330")
    yield "replace a range", counts(replacing, rows(332, 336, n=9))
    yield "upsert some columns", counts(upsert(), [{"id": 5, "n": 50}])
    yield "update", table.update("id < 3", {"title": "it's", "n": None}).rows_updated
    yield "update by SQL", table.update("n = 4", values_sql={"n": "n + id"}).rows_updated
    yield "delete", table.delete("id % 50 = 49").num_deleted_rows
    yield "count", (table.count_rows(), table.count_rows("n > 3"))
    yield "rows", seen(table.search().to_arrow())


def searches(table):
    def near(query=None):
        return table.search(query or vector(7)).select(["id", "_distance"]).limit(5)

    def text(query, **options):
        found = table.search(query, query_type="fts", **options).select(["id", "_score"])
        return found.limit(1000)

    for step, query in {
        "filter": table.search().where("n = 3 AND text LIKE '%ember%'").select(["id", "text"]),
        "window": table.search().where("id BETWEEN 100 AND 130").offset(3).limit(4),
        "expressions": table.search().select({"id": "id", "b": "n * 2", "a": "upper(title)"}),
        "vector": near(),
        "all columns": table.search(vector(7)).limit(2),
        "cosine": near().distance_type("cosine").bypass_vector_index(),
        "prefilter": near().where("n = 1"),
        "postfilter": near().where("n = 1", prefilter=False),
        "offset": near().offset(2),
        "range": near().distance_range(0.001, 1.0),
        "text": text("ember", fts_columns="text"),
        "any text": text("apple"),
        "text and filter": text("ember river", fts_columns="text").where("n = 1"),
        "phrase": text(PhraseQuery("apple river", "text")),
        "quoted phrase": text('"apple river"', fts_columns="text"),
        "fuzzy": text(MatchQuery("embar", "text", fuzziness=1)),
        "boolean": text(MatchQuery("ember", "text") & MatchQuery("apple", "title")),
        "boost": text(BoostQuery(MatchQuery("ember", "text"), MatchQuery("stone", "text"))),
        "columns": text(MultiMatchQuery("apple", ["text", "title"], boosts=[1.0, 2.0])),
    }.items():
        yield step, seen(query.to_arrow())
    several = near([vector(7), vector(9)]).to_arrow()
    yield (
        "several vectors",
        sorted((row["query_index"], row["id"]) for row in several.to_pylist()),
    )
    hybrid = table.search(query_type="hybrid", fts_columns="text").vector(vector(7)).text("ember")
    found = hybrid.where("id < 40").select(["id"]).limit(50).to_arrow()
    yield "hybrid", sorted(found["id"].to_pylist())
    yield "take", seen(table.take_offsets([20, 21]).select(["id"]).to_arrow())
    yield "a bad filter", refused(table.search().where("nothing = 1").to_arrow)


def indices(table):
    table.create_index("id", config=BTree())
    table.create_index("n", config=Bitmap(), name="by_n")
    table.create_index("tags", config=LabelList())
    table.create_index("text", config=FTS(with_position=True))
    table.create_index("title", config=FTS())
    for config in (
        IvfPq(num_partitions=1, num_sub_vectors=2, num_bits=4, max_iterations=2),
        HnswSq(num_partitions=1, distance_type="cosine"),
        IvfFlat(num_partitions=2),
    ):
        table.create_index("vector", config=config, replace=True)
        stats = table.index_stats("vector_idx")
        yield "vector index", (stats.index_type, stats.distance_type, stats.num_unindexed_rows)
    yield "indices", sorted((i.name, i.index_type, i.columns) for i in table.list_indices())
    table.wait_for_index(["id_idx", "text_idx"])
    table.drop_index("by_n")
    yield "index statistics", (table.index_stats("by_n"), table.index_stats("text_idx").index_type)
    yield "an index again", refused(lambda: table.create_index("id", config=BTree(), replace=False))


def columns(table):
    table.add_columns({"twice": "id * 2"})
    table.add_columns(pa.field("empty", pa.timestamp("ms", "UTC")))
    table.alter_columns({"path": "twice", "data_type": pa.int32()})
    table.alter_columns({"path": "twice", "rename": "double"})
    table.drop_columns(["tags"])
    yield "columns", seen(table.search().to_arrow())
    yield "schema", [(field.name, str(field.type), field.nullable) for field in table.schema]


def history(table):
    before = table.version
    table.tags.create("before", before)
    table.add(pa.table({"other": [1]}), mode="overwrite")
    yield "overwritten", seen(table.search().to_arrow(), None)
    yield "tags", {tag: before - about["version"] for tag, about in table.tags.list().items()}
    numbers = [each["version"] for each in table.list_versions()]
    yield "versions", numbers == list(range(1, before + 2))
    table.checkout("before")
    yield "an old version", (table.count_rows(), seen(table.search().where("id < 4").to_arrow()))
    table.restore()
    table.tags.update("before", 1)
    yield "restored", (table.version - before, table.count_rows(), table.tags.get_version("before"))
    table.tags.delete("before")
    yield "statistics", table.stats()["num_rows"]


def life(db: lancedb.DBConnection, name: str):
    """Gives each step's name, and what the client then sees."""
    table = db.create_table(name, rows(0, 300), SCHEMA)
    yield "a taken name", refused(lambda: db.create_table(name, rows(0, 1), SCHEMA))
    yield "exist_ok", db.create_table(name, schema=table.schema, exist_ok=True).count_rows()
    yield "a missing table", refused(lambda: db.open_table(f"{name}_missing"))
    for part in (writes, indices, searches, columns, history):
        yield from part(table)

    kinds = db.create_table(name, KINDS, mode="overwrite")
    kinds.add(KINDS)
    kinds.update("`Mixed Case`", {"id": 3})
    yield "types", seen(db.open_table(name).search().to_arrow())
    yield "listed", name in db.list_tables(limit=1000).tables
    db.drop_table(name)
    yield "dropped", name in db.list_tables(limit=1000).tables
    yield "made again", db.create_table(name, schema=SCHEMA).count_rows()
