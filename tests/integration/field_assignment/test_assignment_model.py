"""Random sequences of commits, many of them from stale versions, against a per-row model.

COMMITD_MODEL_SCALE multiplies the number of sequences; COMMITD_MODEL_SEED runs just that one.
"""

import functools
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support.assignment import FEATURE, ask, pairs_of
from support.assignment_model import EVERYWHERE, State, Writer
from support.warehouse import DiskWarehouse

SCALE = float(os.environ.get("COMMITD_MODEL_SCALE", "1"))
ONLY_SEED = os.environ.get("COMMITD_MODEL_SEED")

ASSIGNMENT = {"track", "untrack", "invalidate"}
SCHEMA = {"rename", "drop", "cast", "add_column"}
NEW_TABLE = {"overwrite", "restore"}
MOVES = {"update_rows", "compact"}


class Run:
    def __init__(self, table, seed, outcomes):
        self.table, self.outcomes = table, outcomes
        self.random = random.Random(seed)
        self.stable = seed % 2 == 1
        self.states, self.commits = [State()], [None]  # by version
        self.rows_made = self.columns_made = 0
        self.snapshot = functools.cache(self.checked_snapshot)
        table.features = FEATURE

    def new_rows(self, count):
        self.rows_made += count
        return list(range(self.rows_made - count, self.rows_made))

    def new_column(self):
        self.columns_made += 1
        return self.columns_made

    def commits_after(self, version):
        return self.commits[version + 1 :]

    def store(self, path, content):
        if self.table.warehouse.kind == "disk":
            Path(self.table.location, path).write_bytes(content)
        else:
            self.table.warehouse.write(f"{self.table.path}/{path}", content)

    def checked_snapshot(self, version):
        snapshot, state = self.table.snapshot(version=version), self.states[version]
        tracked = sorted(state.columns[column][0] for column in state.assigned)
        assert sorted(snapshot["tracked_fields"]) == tracked
        assert (FEATURE in snapshot["features"]) == bool(tracked)
        return snapshot

    def check(self, version):
        state = self.states[version]
        live = state.live()
        for column, rows in state.assigned.items():
            where = f"is_assigned({state.columns[column][0]})"
            answer = ask(self.table, where, version=version, format="offsets").ok()
            expected = [address for row, address in live.items() if row in rows]
            assert pairs_of(answer["rows"]) == expected, f"{where} at version {version}"
            assert (answer["count"], answer["total_rows"]) == (len(expected), len(live))

    def is_stale(self, commit, since):
        """Whether it writes a tracked cell that one of those commits invalidated."""
        head = self.states[-1]
        rows = commit.rows & head.live().keys()
        return any(
            rows and (cleared == EVERYWHERE or rows & cleared)
            for earlier in since
            for column, cleared in earlier.invalidates.items()
            if column in commit.columns and column in head.assigned
        )

    def verdict(self, commit, read):
        """Whether the commit must land or be refused, or Lance's own rules may decide."""
        head, since = self.states[-1], self.commits_after(read)
        unseen = self.commits_after(commit.keys.get("computed_from", read))
        kinds, unseen_kinds = {c.kind for c in since}, {c.kind for c in unseen}
        if commit.kind in NEW_TABLE:
            return "either" if kinds & NEW_TABLE else "land"
        if kinds & NEW_TABLE or not commit.invalidates.keys() <= head.assigned.keys():
            return "refuse"
        if commit.kind in ("track", "untrack") and (
            commit.subject not in head.columns
            or (commit.subject in head.assigned) == (commit.kind == "track")
        ):
            return "refuse"
        if unseen_kinds & NEW_TABLE and commit.rows and commit.columns & head.assigned.keys():
            return "refuse"
        if self.is_stale(commit, unseen) and not {"untrack", "cast"} <= unseen_kinds:
            return "stale"

        named = commit.invalidates.keys() | {commit.subject}
        hidden = any(c.hides_moves for c in unseen)
        doubts = [
            commit.kind in SCHEMA and kinds - ASSIGNMENT,
            commit.kind not in ASSIGNMENT and kinds & SCHEMA,
            any(commit.fragments & earlier.fragments for earlier in since),
            hidden and (commit.invalidates or unseen != since),
            any(c.kind == "cast" and c.subject in named and c.hides_moves for c in since),
            unseen_kinds & NEW_TABLE,
            self.writes_a_column_cleared_wholly(commit, unseen),
            commit.keys.get("initial") == "assigned"
            and kinds & {"append", "update_rows"}
            and kinds - {"append", "delete", "rename", "drop"} - ASSIGNMENT,
        ]
        return "either" if any(doubts) or self.is_stale(commit, unseen) else "land"

    def writes_a_column_cleared_wholly(self, commit, unseen):
        """That is refused even if only deleted rows are written."""
        return any(c.invalidates.get(x) == EVERYWHERE for c in unseen for x in commit.columns)

    def send(self, commit, read):
        verdict = self.verdict(commit, read)
        reply = self.table.commit(commit.operation, read_version=read or None, **commit.keys)
        raced = "raced" if read < len(self.states) - 1 else "fresh"
        self.outcomes[commit.kind, raced, verdict] += 1
        story = f"{commit.kind} from version {read}, expected to {verdict}: {commit.keys} {reply}"
        if reply.status != 200:
            assert verdict != "land" and reply.json["reason"] == "conflict", story
            return
        assert verdict in ("land", "either"), story
        assert reply.json["version"] == len(self.states)

        state = self.states[-1].copy()
        if commit.kind == "cast":
            commit.hides_moves = commit.subject not in state.assigned
        elif commit.kind in MOVES and not state.assigned:
            commit.hides_moves = True
        commit.apply(state, reply.json.get("fragment_ids", []))
        for column, rows in commit.invalidates.items():
            state.assigned[column] = set() if rows == EVERYWHERE else state.assigned[column] - rows
        self.states.append(state)
        self.commits.append(commit)
        self.check(len(self.states) - 1)

    def play(self, length):
        if self.table.warehouse.kind == "disk":
            for folder in ("data", "_deletions"):
                Path(self.table.location, folder).mkdir(parents=True)
        create = Writer(self, 0).overwrite("create")
        create.keys["enable_stable_row_ids"] = self.stable
        self.send(create, 0)
        for _ in range(length):
            read = max(1, len(self.states) - 1 - self.random.choice([0, 0, 0, 1, 1, 1, 2, 4]))
            self.send(Writer(self, read).any_commit(), read)
        self.check(self.random.randrange(1, len(self.states)))


def play(new_table, first_seed, count, length):
    outcomes = Counter()
    seeds = range(first_seed, first_seed + round(count * SCALE))
    for seed in seeds if ONLY_SEED is None else {int(ONLY_SEED)} & set(seeds):
        run = Run(new_table(), seed, outcomes)
        try:
            run.play(length)
        except Exception as error:
            error.add_note(f"seed {seed}, after {[commit.kind for commit in run.commits[1:]]}")
            raise
        run.table.warehouse.delete(run.table.path)
    return outcomes


@pytest.fixture
def quick_daemon(start_disk_daemon):
    """On a file system in memory where there is one: syncs would take most of the time."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        daemon = start_disk_daemon(warehouse=DiskWarehouse(folder))
        yield daemon
        daemon.stop()


@pytest.mark.parametrize("part", range(4))
def test_many_short_sequences(quick_daemon, part):
    outcomes = play(quick_daemon.table, part * 1_000_000, 500, 6)
    if ONLY_SEED is None and SCALE >= 1:
        for kind in ("update_columns", "update_rows", "replace"):
            assert outcomes[kind, "raced", "stale"] and outcomes[kind, "raced", "land"], kind
        for kind in ("invalidate", "compact", "cast", "track"):
            assert outcomes[kind, "raced", "land"], kind


def test_a_few_long_sequences(new_table, store):
    play(new_table, 9_000_000, 12 if store == "disk" else 2, 60)
