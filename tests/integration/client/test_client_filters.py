"""Filters with `is_assigned` against pylance, on a plain copy that has Boolean columns."""

import os
import random
import re

import lance
import pyarrow as pa
import pytest

import lance_commit
from lance_commit.filters import _sqltext
from support.layouts import ids

pytestmark = pytest.mark.stores("disk")

KEYWORDS = ["case", "end", "and", "or", "between", "not", "when", "is", "in", "select", "null"]
NUMBERS = ["id", "show", "end", "`case`", "`a b`", "`x) OR (y`", "`it's`", "meta.is_assigned"]
NUMBERS += [f"meta.{name}" for name in KEYWORDS] + ["meta.`or`", "`meta`.`end`"]
CALLS = {
    "is_assigned(e)": "e_set",
    "IS_ASSIGNED ( `e` )": "e_set",
    "is_assigned(meta.case)": "case_set",
    "is_assigned(/* ) */ `a b`)": "ab_set",
}


def predicate(rng, depth):
    """With <n> for the call of that number."""

    def inner():
        return predicate(rng, depth - 1)

    number, call = rng.choice(NUMBERS), f"<{rng.randrange(len(CALLS))}>"
    if not depth:
        return rng.choice(
            [
                *[call] * 6,
                *[f"{number} {rng.choice(['=', '<', '!='])} {rng.randrange(3)}"] * 3,
                f"{number} {rng.choice(['', 'NOT'])} BETWEEN 1 AND {rng.choice(NUMBERS)}",
                f"{number} IN (0, 2)",
                f"{number} IS NULL",
                f"{call} = ({number} > 0)",
                f"{call} IS NOT TRUE",
                f"({number} > 0) IS {rng.choice(['', 'NOT'])} DISTINCT FROM {call}",
                f"CAST({call} AS int) + {number} > 1",
                "text = ') OR is_assigned(e) AND ('",
                "text LIKE '%--%'",
                "day > date '2024-01-01'",
            ]
        )
    return rng.choice(
        [
            *[lambda: f"{inner()} AND {inner()}"] * 4,
            *[lambda: f"{inner()} or {inner()}"] * 2,
            lambda: f"NOT {inner()}",
            lambda: f"NOT ({inner()})",
            lambda: f"({inner()})",
            lambda: f"{inner()} /* OR ( */",
            lambda: f"{inner()} -- or )\n",
            lambda: f"{inner()} /* /* */ OR {call} -- */\n",
            lambda: f"{inner()} -- \r AND {call}\n",
            lambda: f"coalesce({inner()}, {call})",
            lambda: predicate(rng, 0),
        ]
    )()


def test_random_predicates_select_the_rows_that_pylance_does(create, tmp_path):
    rng, count = random.Random(17), 120

    def numbers():
        return [rng.choice([0, 1, 2, None]) for _ in range(count)]

    members = {name: numbers() for name in [*KEYWORDS, "is_assigned"]}
    data = {name: numbers() for name in ["e", "show", "end", "case", "a b", "x) OR (y", "it's"]}
    data |= {"id": range(count), "meta": pa.table(members).to_struct_array()}
    data["text"] = rng.choices([") OR is_assigned(e) AND (", "a -- b", None], k=count)
    data["day"] = pa.array(rng.choices([0, 30_000], k=count), pa.date32())
    tracked = {"e": "e_set", "meta.case": "case_set", "`a b`": "ab_set"}
    table = create(pa.table(data), track=dict.fromkeys(tracked, "assigned"))
    for field, flag in tracked.items():
        data[flag] = rng.choices([True, False], k=count)
        table.invalidate(field, addresses=[i for i in range(count) if not data[flag][i]])
    plain, snapshot = lance.write_dataset(pa.table(data), tmp_path), table.checkout_version()

    rounds, selective = 5000 if os.environ.get("COMMITD_LONG") else 150, 0
    for _ in range(rounds):
        drawn = predicate(rng, rng.randint(1, 3))
        ours, theirs = (
            re.sub(r"<(\d)>", lambda found, names=names: names[int(found[1])], drawn)
            for names in (list(CALLS), list(CALLS.values()))
        )
        try:
            expected = plain.to_table(["id"], f"({theirs})")["id"].to_pylist()
        except ValueError:
            continue
        assert ids(snapshot, ours) == expected, ours
        assert snapshot.count_rows(ours) == len(expected), ours
        selective += 0 < len(expected) < count
    assert selective > rounds * 0.6


def test_a_member_named_like_a_keyword_deletes_the_right_rows(create):
    meta = [{"case": 1}, {"case": 0}, {"case": 1}, {"case": 0}]
    table = create({"id": range(4), "meta": meta, "e": range(4)}, track={"e": "written"})
    table.invalidate("e", "id IN (1, 2)")
    table.delete("is_assigned(e) AND meta.case = 1 OR id = 1")
    assert ids(table) == [2, 3]
    query = (
        "SELECT * /* a /* nested */ comment */, is_assigned(e) AS done FROM t WHERE meta.case = 1"
    )
    assert table.sql(query, "t").column_names == ["id", "meta", "e", "done"]


@pytest.mark.parametrize(
    "sql",
    [
        "b IS DISTINCT FROM true AND {}",
        "NOT b IS NOT DISTINCT FROM b AND {}",
        "(b IS DISTINCT FROM true) AND {}",
        "{} /* /* */ OR b -- */",
        "{} /* data/*.csv */ OR b",
        "b -- \r AND {}",
    ],
)
def test_a_delete_reads_its_filter_as_lance_does(create, tmp_path, sql):
    data = pa.table({"id": range(6), "b": [True, False, None] * 2, "e": [True] * 3 + [False] * 3})
    table, plain = create(data, track={"e": "assigned"}), lance.write_dataset(data, tmp_path)
    table.invalidate("e", "NOT e")
    table.delete(sql.format("is_assigned(e)"))
    plain.delete(sql.format("e"))
    assert ids(table) == ids(plain)


def test_the_daemon_gets_the_conditions_that_it_can_answer():
    conditions, rest = _sqltext.split_assignment(
        "m.case BETWEEN 1 AND 2 AND NOT (is_assigned(a) OR is_assigned(m.end)) "
        "AND is_assigned(b) = x"
    )
    assert conditions == ["NOT (is_assigned(a) OR is_assigned(m.end))"]
    assert _sqltext.called_fields(rest) == ["b"]


def test_text_after_an_expression_is_not_ignored(create):
    table = create({"id": [1, 2], "n": [1, 2]}, track={"n": "assigned"})
    for call in (
        lambda: table.delete("is_assigned(n) id = 2"),
        lambda: table.delete("is_assigned(n)) OR (id = 2"),
        lambda: table.delete("is_assigned(n) AND 'open"),
        lambda: table.delete("id = 1 /* /* */ ( */ ) OR (true"),
        lambda: table.update({"n": "n 5"}),
        lambda: table.merge_insert("id").when_matched_update_all("true false").execute({"id": [1]}),
    ):
        with pytest.raises(lance_commit.InvalidInputError):
            call()
    assert table.version == 1
