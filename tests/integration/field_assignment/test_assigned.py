"""The `assigned` route: expressions, pages and refusals."""

import itertools

import pytest

from support.assignment import (
    FEATURE,
    append,
    ask,
    create_tracked,
    deletion,
    documents,
    matching,
    pairs_of,
)
from support.contract import assert_documented
from support.daemon import wait_until
from support.proxy import FaultProxy

pytestmark = pytest.mark.stores("disk")


def test_expressions_agree_with_boolean_logic(table):
    names = ["a", "and", "b.c`d"]
    table.features = FEATURE
    track = [{"field": name, "initial": "assigned"} for name in names]
    table.create({"a": list(range(9)), "and": list(range(9))}, track=track[:2])
    fields = table.snapshot()["schema"]["fields"]
    nested = {"name": "b", "type": "struct", "children": [{"name": "c`d", "type": "int64"}]}
    table.commit(
        "merge", read_version=1, schema={"fields": [*fields, nested]}, track=track[2:]
    ).ok()
    for bit, name in enumerate(names):
        clear = [row for row in range(9) if not row >> bit & 1]
        table.commit("invalidate", field=name, rows={"0": clear}).ok()
    table.commit("delete", **deletion(table, 0, "a = 8")).ok()

    terms = {"x": "is_assigned(a)", "y": 'IS_ASSIGNED ( "and" )', "z": "is_assigned(b.`c``d`)"}
    shapes = [
        "{} {} {} {} {}",
        "({} {} {}) {} {}",
        "not {} {} {} {} not not {}",
        "not({} {} {}){} {}",
    ]
    for shape, first, second in itertools.product(shapes, ["and", "or"], ["and", "or"]):
        python = shape.format("x", first, "y", second, "z")
        where = shape.format(terms["x"], first.upper(), terms["y"], second, terms["z"])
        expected = [r for r in range(8) if eval(python, {"x": r & 1, "y": r & 2, "z": r & 4})]
        assert matching(table, where) == [(0, row) for row in expected], where


@pytest.mark.parametrize("form", ["roaring", "offsets"])
def test_pages_cover_one_version_exactly_once(table, form):
    create_tracked(table, fragments=300, rows=3)
    table.commit("invalidate", field="vec", rows={f: [1] for f in range(0, 300, 2)}).ok()
    table.commit("delete", **deletion(table, 7, "id = 21")).ok()
    everything = matching(table, "is_assigned(vec)", format=form)
    assert len(everything) == 900 - 150 - 1
    table.commit("invalidate", field="vec", rows="all").ok()

    some = [299, 8, 7, 270, 7]
    for limit, fragments in [(101, None), (749, None), (2, some)]:
        expected = [row for row in everything if fragments is None or row[0] in fragments]
        keys = {"format": form, "limit": limit, "fragments": fragments}
        pages = [ask(table, "is_assigned(vec)", version=3, **keys).ok()]
        while "page_token" in pages[-1]:
            token = pages[-1]["page_token"]
            pages.append(ask(table, "is_assigned(vec)", page_token=token, **keys).ok())
        assert [pairs_of(page["rows"]) for page in pages] == [
            expected[at : at + limit] for at in range(0, len(expected), limit)
        ]
        assert {(page["version"], page["count"]) for page in pages} == {(3, len(expected))}


def test_only_the_named_rows_are_considered(table):
    create_tracked(table, fragments=4, rows=4)
    table.commit("invalidate", field="vec", rows={"0": [0, 1], "1": [3], "3": "all"}).ok()
    table.commit("delete", read_version=2, deleted_rows={"0": [1, 3], "1": [0]}).ok()
    rows = {"2": [], "1": "all", "0": [1, 2, 99], "00": [0]}
    live = [(0, 0), (0, 2), (1, 1), (1, 2), (1, 3)]
    assert matching(table, None, rows=rows) == live
    assert matching(table, "NOT is_assigned(vec)", rows=rows) == [(0, 0), (1, 3)]
    assert ask(table, "NOT is_assigned(vec)", rows=rows).ok()["total_rows"] == len(live)
    assert matching(table, None, rows={}) == []

    first = ask(table, None, rows=rows, limit=3).ok()
    rest = ask(table, None, rows=rows, page_token=first["page_token"]).ok()
    assert pairs_of(first["rows"]) + pairs_of(rest["rows"]) == live
    for keys, says in [
        ({"rows": rows | {"2": [1]}, "page_token": first["page_token"]}, "page_token"),
        ({"rows": {"4": [0]}}, "no fragment 4"),
        ({"rows": rows, "fragments": [0]}, "not both"),
        ({"fragments": [0]}, "where"),
    ]:
        ask(table, None, **keys).refused("invalid_input", 400, says)


@pytest.mark.stores("s3")
def test_what_follows_a_snapshot_is_answered_from_memory_for_a_while(start_daemon, s3):
    with FaultProxy(s3.endpoint) as proxy:
        daemon = start_daemon(env=s3.through(proxy.endpoint).env)
        table, elsewhere = daemon.table("t"), start_daemon().table("t")
        create_tracked(table)
        pinned = {"version": 1, "table_uid": table.snapshot()["table_uid"]}

        def replies(**query):
            view = table.client.get(table.route("view"), table.headers(), **query)
            return [view, ask(table, "is_assigned(vec)", query)]

        def listings(**query):
            table.snapshot()
            requests = proxy.record()
            assert [reply.ok()["version"] for reply in replies(**query)] == [1, 1]
            return sum("list-type" in r.target and "_versions" in r.target for r in requests)

        wait_until(lambda: listings(**pinned) == 0, "both come within a second of the snapshot")
        assert listings(version=1) == listings(table_uid=pinned["table_uid"]) == 2

        elsewhere.client.post(elsewhere.route("drop"), {}).ok()
        elsewhere.create(documents([]).schema)
        wait_until(lambda: all(r.status != 200 for r in replies(**pinned)), "the drop is seen")
        for reply in replies(**pinned):
            reply.refused("table_not_found", 404, "dropped or renamed")
        daemon.stop()


def test_live_rows_of_a_table_that_tracks_nothing(new_table):
    table, legacy = new_table(), new_table()
    table.write_dataset({"id": range(4)}).delete("id = 1")
    assert matching(table, None, rows={"0": [0, 1]}) == [(0, 0)]
    legacy.write_dataset({"id": range(4)}, data_storage_version="legacy")
    ask(legacy, None, rows={"0": [0]}).refused("unsupported_operation", says="version 2.0")


def test_deletions_are_read_only_where_rows_match(start_daemon):
    daemon = start_daemon()
    table = daemon.table()
    create_tracked(table, fragments=2, rows=3)
    table.commit("delete", **deletion(table, 0, "id = 1")).ok()
    table.commit("invalidate", field="vec", rows={"1": [2]}).ok()
    (path,) = (p for p in daemon.warehouse.list(table.location) if "/_deletions/" in p)
    daemon.warehouse.delete(path)
    daemon.restart()  # or it would have the file in its cache
    reply = ask(table, "NOT is_assigned(vec)", format="offsets").ok()
    assert (reply["rows"], reply["total_rows"]) == ({"1": [2]}, 5)
    ask(table, "is_assigned(vec)").refused("table_damaged")


def test_counts_versions_and_tags(table):
    create_tracked(table)
    table.open().tags.create("first", 1)
    append(table, documents([8], ["id"]))
    table.commit(
        "invalidate", field="vec", rows=ask(table, "is_assigned(vec)", limit=5).ok()["rows"]
    ).ok()

    def count(query=None):
        return ask(table, "is_assigned(vec)", query, count_only=True).ok()

    for form in ("roaring", "offsets"):
        page = ask(table, "is_assigned(vec)", format=form, limit=1)
        assert "page_token" in page.ok()
        assert_documented("POST", "/v1/table/{id}/assigned", page)
    assert count() == {"version": 3, "count": 3, "total_rows": 9}
    assert count({"version": 2}) == {"version": 2, "count": 8, "total_rows": 9}
    assert count({"tag": "first"}) == {"version": 1, "count": 8, "total_rows": 8}


def test_bad_questions_name_their_fault(table):
    create_tracked(table)
    for where, says in [
        ("", "position 1, found the end"),
        ("vec", "expected is_assigned(field)"),
        ("is_assigned(vec) AND", "found the end"),
        ("is_assigned(vec) ANDis_assigned(vec)", "position 18"),
        ("is_assigned(vec) = true", 'found "= true"'),
        ("(is_assigned(vec)", '")"'),
        ("is_assigned(vec))", "position 17"),
        ("is_assigned()", "a field's name"),
        ("is_assigned('vec')", "a field's name"),
        ("is_assigned(1)", "a field's name"),
        ("is_assigned(vec.)", "a field's name"),
        ("is_assigned(`vec)", "quote is closed"),
        ("is_assigned(vec, text)", "the one field"),
        ("is_assigned(abs(vec))", "the one field"),
        ("is_assigned(nope)", 'field "nope": the table has no such field'),
        ("is_assigned(vec) OR is_assigned(text)", 'field "text": its assignment is not tracked'),
        ("(" * 5000, "64 deep"),
        ("NOT " * 5000, "64 deep"),
        (" OR ".join(["is_assigned(vec)"] * 257), "256 terms"),
    ]:
        ask(table, where).refused("invalid_input", 400, says)

    token = ask(table, "NOT NOT is_assigned(vec)", limit=1).ok()["page_token"]
    for keys, says in [
        ({"format": "json"}, "format"),
        ({"format": "offsets", "limit": 1_000_001}, "limit"),
        ({"limt": 1}, '"limt"'),
        ({"fragments": [0, 5]}, "no fragment 5"),
        ({"version": 0}, "version"),
        ({"page_token": "1.2"}, "page_token"),
        ({"page_token": token}, "another table, where, fragments or rows"),
        ({"page_token": token, "version": 2}, "for version 1"),
    ]:
        ask(table, "is_assigned(vec)", **keys).refused("invalid_input", 400, says)
    ask(table, "is_assigned(vec)", {"version": 2}, version=1).refused("invalid_input", 400)
    ask(table, "is_assigned(vec)", version=9).refused("version_not_found", 404)
    table.features = ""
    ask(table, "is_assigned(vec)").refused("unsupported_feature", 406, "Lance-Features")
