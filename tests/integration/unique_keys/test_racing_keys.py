"""Processes race for a few keys through two daemons, while both kinds are killed. A model then
replays the table's history, member by member, and must agree with every version."""

import collections
import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import lance_commit
from support.daemon import wait_until
from support.worker import worker_environment
from support.writers import LONG_FORM

pytestmark = pytest.mark.stores("disk")

ROUNDS, VERSIONS_PER_ROUND = (20, 100) if LONG_FORM else (3, 25)


class Racer:
    def __init__(self, url, table, seed, kinds, directory):
        self.log = directory / f"{seed}.log"
        command = [sys.executable, Path(__file__).with_name("racer.py"), url, table, seed, *kinds]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, env=worker_environment()
            )

    def go(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def calls(self):
        """By mark; the last line for each has its outcome, if it lived to learn it."""
        lines = map(json.loads, self.log.read_text().split("\n")[1:-1])
        return {call["mark"]: call for call in lines}


def replay(rows, call):
    """`rows` has the marks of the rows for each key. Returns the rows that the call inserted."""
    kind, keys, mark = call["kind"], call["keys"], call["mark"]
    if kind == "append":
        assert not any(rows[key] for key in keys), call
        for key in keys:
            rows[key].append(mark)
        return len(keys)
    if kind == "upsert":
        inserted = sum(not rows[key] for key in keys)
        rows |= {key: [mark] * max(len(rows[key]), 1) for key in keys}
        return inserted
    if kind == "rekey":
        assert not rows[keys[1]], call
        rows[keys[1]] = rows.pop(keys[0])
    return 0


def check(table, calls):
    rows, landed = collections.defaultdict(list), {}
    for entry in table.versions()[1:]:
        members = [calls[member["message"]] for member in entry["members"] if member["message"]]
        for call in members:
            assert call["kind"] == "compact" or call["mark"] not in landed, call
            landed[call["mark"]] = entry["version"]
            inserted = replay(rows, call)
            assert call.get("rows_inserted", inserted) == inserted, call
        found = collections.defaultdict(list)
        for row in table.checkout_version(entry["version"]).to_table().to_pylist():
            found[row["id"]].append(row["mark"])
        # A delete takes the rows that it saw, which leaves a key that came since.
        for key in (key for call in members if call["kind"] == "delete" for key in call["keys"]):
            assert found[key] in ([], rows[key])
            rows[key] = list(found[key])
        assert {k: sorted(v) for k, v in found.items() if v} == {
            k: sorted(v) for k, v in rows.items() if v
        }, entry
        assert all(len(marks) <= 1 for marks in found.values())
    for mark, call in calls.items():
        if "error" in call:
            assert call["kind"] == "compact" or mark not in landed, call
        elif call["kind"] in ("append", "upsert") and "version" in call:
            assert landed[mark] == call["version"], call


def test_racing_writers_agree_with_a_model(start_daemon, tmp_path):
    daemons = [start_daemon(), start_daemon()]
    db = lance_commit.connect(daemons[0].url)
    table = db.create_table("t", {"id": [0], "mark": [""]})
    table.delete("true")
    daemons[0].client.put("/v1/table/t/policy", {"unique_key": ["id"]}).ok()
    kinds = [*["append", "upsert", "delete"] * 3, "delete", "rekey", "compact"]
    with contextlib.ExitStack() as stack:
        racers = [Racer(daemons[i % 2].url, "t", f"w{i}", kinds, tmp_path) for i in range(5)]
        for racer in racers:
            stack.enter_context(racer.process)
            stack.callback(racer.process.kill)
        wait_until(lambda: all(r.log.stat().st_size for r in racers), "the racers are ready", 300)
        for racer in racers:
            racer.go()
        for turn in range(ROUNDS):
            goal = table.version + VERSIONS_PER_ROUND
            wait_until(lambda goal=goal: table.version >= goal, "commits land", 300)
            if turn == 1:
                racers[0].process.kill()
            daemons[turn % 2].restart()
        for racer in racers[1:]:
            racer.process.stdin.close()
        assert [racer.process.wait(300) for racer in racers[1:]] == [0] * 4

    calls = {mark: call for racer in racers for mark, call in racer.calls().items()}
    check(table, calls)
    assert any(call.get("error") == "DuplicateKeyError" for call in calls.values())
