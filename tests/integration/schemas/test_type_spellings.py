"""The usual spellings of types in JSON, suggestions for unknown ones, and time zones."""

import zoneinfo

import pyarrow as pa
import pytest

from support.table import schema_json


def create(daemon, *types):
    fields = [{"name": f"f{i}", "type": text} for i, text in enumerate(types)]
    return daemon.table().commit("create", schema={"fields": fields}, dry_run=True)


def stored(daemon, *types):
    return [field["type"] for field in create(daemon, *types).ok()["schema"]["fields"]]


def test_what_pyarrow_prints_is_read_as_lance_would_store_it(disk_daemon):
    types = [pa.float16(), pa.float32(), pa.float64(), pa.bool_(), pa.date32(), pa.date64()]
    types += [pa.time32("ms"), pa.time64("ns"), pa.duration("s"), pa.binary(16), pa.uint8()]
    types += [pa.timestamp("us"), pa.timestamp("ns", "Europe/Paris"), pa.timestamp("s", "+02:00")]
    types += [pa.decimal128(10, 2), pa.decimal256(50, 0), pa.list_(pa.float32(), 4)]
    schema = schema_json(pa.schema([(f"f{i}", each) for i, each in enumerate(types)]))
    assert stored(disk_daemon, *map(str, types)) == [field["type"] for field in schema["fields"]]


def test_other_usual_spellings(disk_daemon):
    spellings = {
        "float32": "float",
        "Float64": "double",
        "UTF8": "string",
        "large_utf8": "large_string",
        "Boolean": "bool",
        "INT64": "int64",
        "TIMESTAMP[US]": "timestamp:us:-",
        "timestamp:ms": "timestamp:ms:-",
        "Timestamp[us, Asia/Tokyo]": "timestamp:us:Asia/Tokyo",
        "date32": "date32:day",
        "decimal(10,2)": "decimal:128:10:2",
        "fixed_size_list:float32:8": "fixed_size_list:float:8",
    }
    assert stored(disk_daemon, *spellings) == list(spellings.values())


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("flaot32", '"float32"'),
        ("strng", '"string"'),
        ("integer", '"int64"'),
        ("timestamp[min]", '"timestamp:us:UTC"'),
        ("timestamp[", '"timestamp:us:UTC"'),
        ("list<item: int64>", '"list", with "children"'),
        ("qqqqqq", None),
        ("", None),
        ("fixed_size_list<" * 100, '"fixed_size_list:float:4"'),
    ],
)
def test_an_unknown_type_gets_the_nearest_suggested(disk_daemon, text, suggestion):
    error = create(disk_daemon, text).refused("invalid_input", says="fields[0].type")["error"]
    assert error.endswith(f"Did you mean {suggestion}?") if suggestion else "Did you" not in error


def test_time_zones(disk_daemon):
    zones = [*sorted(zoneinfo.available_timezones() - {"localtime"}), "-08", "+0530", "utc"]
    assert len(zones) > 400
    types = [f"timestamp:us:{zone}" for zone in zones]
    assert stored(disk_daemon, *types) == types
    for zone in ["New York", "Mars/Olympus", "Europe/", "+25:00", "+02:0", "+", "UTC+2", "UTC "]:
        create(disk_daemon, f"timestamp:us:{zone}").refused("invalid_input", says="not a time zone")
