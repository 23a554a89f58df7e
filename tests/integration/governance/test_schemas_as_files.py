"""export, plan and apply."""

import json
import os
import random

import pyarrow as pa
import pytest

from schemas.test_types import FORMATS, every_type
from support.client import Client
from support.contract import assert_documented
from support.daemon import Daemon, run_cli

ID = {"name": "id", "type": "int64"}
TEXT = {"name": "text", "type": "string"}
EXTRA = {"name": "extra", "type": "int32"}
BOTH = "semantic_types, field_assignment"


class Project:
    """A folder of files, and the daemon that they are for."""

    def __init__(self, folder, daemon):
        self.folder, self.daemon = folder, daemon
        folder.mkdir(exist_ok=True)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"fields": content} if isinstance(content, list) else content))
        return path

    def run(self, command, *flags, code=0, token=""):
        variables = {"LANCE_COMMITD_URL": self.daemon.url, "LANCE_COMMITD_TOKEN": token}
        done = run_cli(command, self.folder, *flags, env=variables)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def settle(self, *flags):
        said = self.run("plan", code=3)
        self.run("apply", *flags)
        self.run("plan")
        return said


@pytest.fixture
def project(tmp_path, start_disk_daemon):
    return Project(tmp_path / "schemas", start_disk_daemon())


def names(table):
    return table.open().schema.names


def test_from_nothing_to_a_changed_table(tmp_path, start_daemon):
    project = Project(tmp_path / "schemas", start_daemon())
    project.write("team/policy.json", {"required_fields": ["id", "day"]})
    project.write("team/events.policy.json", {"required_fields": ["id"]})
    project.write("team/events.schema.json", [ID, TEXT])
    (project.folder / "team/empty").mkdir()
    assert project.settle().splitlines() == [
        "+ create namespace team: ok",
        "~ set the policy of namespace team: ok",
        '    + required_fields: ["id","day"]',
        "+ create namespace team$empty: ok",
        "~ set the policy of table team$events: ok",
        '    + required_fields: ["id"]',
        "    warning: this policy loosens an inherited rule"
        " (rule required_fields, set on namespace team)",
        "+ create table team$events: ok",
        "    + id: added (id int64)",
        "    + text: added (text string)",
        "Plan: 5 to apply, 0 refused, 0 unknown, 0 not in the files.",
    ]

    table = project.daemon.table("team$events")
    table.append({"id": [1], "text": ["a"]})
    fields = [EXTRA, ID, {"name": "body", "type": "utf8", "renamed_from": "text"}, TEXT]
    definition = {"schema": {"fields": fields, "metadata": {"owner": "ml"}}, "config": {"a": "b"}}
    project.write("team/events.schema.json", definition)
    assert "~ body: renamed (text string -> body string)" in project.settle("--message", "review 7")
    assert table.rows() == [{"extra": None, "id": 1, "body": "a", "text": None}]
    assert (table.open().config(), table.open().schema.metadata) == ({"a": "b"}, {b"owner": b"ml"})
    assert table.history()["versions"][0]["message"] == "review 7"


def test_nothing_is_dropped_unasked(project):
    project.write("a/t.schema.json", [ID, TEXT])
    gone = project.write("a/u.schema.json", [ID])
    project.daemon.table("elsewhere").create({"id": [1]})
    project.settle()
    gone.unlink()
    assert "? drift: no file for table a$u: left alone" in project.run("plan", code=3)
    project.run("apply")

    project.write("a/t.schema.json", [ID, EXTRA])
    project.write("a/new.schema.json", [ID])
    assert "apply needs --drop-columns" in project.run("plan", code=3)
    assert "a$t would lose text" in project.run("apply", "--drop-tables", code=1)
    tables = project.daemon.client.get("/v1/table").ok()["tables"]
    assert (tables, names(project.daemon.table("a$t"))) == (
        ["a$t", "a$u", "elsewhere"],
        ["id", "text"],
    )

    project.write("a/policy.json", {"deny_operations": ["drop"]})
    assert "drop is denied" in project.run("plan", "--drop-tables", code=1)
    project.write("a/policy.json", {})
    project.settle("--drop-tables", "--drop-columns")
    assert project.daemon.client.get("/v1/table").ok()["tables"] == ["a$new", "a$t", "elsewhere"]
    assert "no file for table elsewhere" in project.run("plan", "--all", code=3)


def test_drift_is_told_from_a_change_to_the_files(project):
    table = project.daemon.table("t")
    table.create({"id": [1], "text": ["a"]})
    project.run("export")
    project.run("apply")
    table.commit("project", nullable={"id": False}, nulls_checked=True, read_version=1).ok()
    project.daemon.client.put(table.route("policy"), {"mode": "warn"}).ok()
    project.write("t.schema.json", [ID, TEXT, EXTRA])
    said = project.run("plan", code=3)
    assert [line.strip() for line in said.splitlines() if "drift" in line] == [
        "? drift: no file for the policy of table t: left alone",
        "drift since the last apply: ~ id: tightened (id int64 -> id int64 not null)",
    ]
    project.run("apply")
    assert project.daemon.client.get(table.route("policy")).ok()["mode"] == "warn"


def test_a_saved_plan_is_applied_only_to_what_it_saw(project, tmp_path):
    for name in "ab":
        project.write(f"{name}.schema.json", [ID])
    project.settle()
    for name in "ab":
        project.write(f"{name}.schema.json", [ID, TEXT])
    (saved := tmp_path / "plan.json").write_text(project.run("plan", "--json", code=3))
    a, b = project.daemon.table("a"), project.daemon.table("b")
    a.append({"id": [1]})
    b.commit("update_config", field_metadata={"id": {"k": "v"}}).ok()
    assert "table b: the daemon or the file" in project.run("apply", "--plan", saved, code=1)
    assert names(a) == ["id"]

    b.commit("update_config", field_metadata={"id": {"k": None}}).ok()
    project.write("a.schema.json", [ID, EXTRA])
    assert "table a: the daemon or the file" in project.run("apply", "--plan", saved, code=1)
    project.write("a.schema.json", [ID, TEXT])
    for _ in range(2):
        project.run("apply", "--plan", saved)
    assert names(a) == names(b) == ["id", "text"]


def test_the_daemon_refuses_a_table_that_changed_since_the_dry_run(disk_daemon):
    table = disk_daemon.table()
    table.create({"id": [1]})
    route, body = table.route("definition"), {"definition": {"fields": [ID, TEXT]}}
    planned = table.client.put(route, body, dry_run=True)
    assert_documented("PUT", "/v1/table/{id}/definition", planned)
    table.commit("project", rename={"id": "key"}).ok()
    body |= {"fingerprint": planned.json["fingerprint"], "allow_drop": True}
    table.client.put(route, body).refused("conflict", says="since it was planned")
    table.client.put(route, body | {"policy": {}}).refused("invalid_input", says="only a dry run")
    assert names(table) == ["key"]


def test_apply_goes_on_after_a_failure_between_two_commits(project):
    project.write("t.schema.json", [ID, TEXT])
    project.settle()
    table = project.daemon.table("t")
    table.append({"id": [1], "text": ["a"]})
    project.write("t.schema.json", [ID, TEXT | {"name": "body", "renamed_from": "text"}, EXTRA])
    blocker = "t.lance/_versions/" + f"{2**64 - 1 - 4}.manifest"
    os.mkdir(project.daemon.warehouse.uri(blocker))
    assert "after 1 of 2 commits" in project.run("apply", code=2)
    project.daemon.warehouse.delete(blocker)
    project.settle()
    assert table.rows() == [{"id": 1, "body": "a", "extra": None}]


def renamed(name, old):
    return {"name": name, "type": "int64", "renamed_from": old}


@pytest.mark.parametrize(
    ("definition", "says"),
    [
        ([renamed("a", "b"), renamed("b", "a")], "both names"),
        ([renamed("b", "a")], "both names"),
        ([renamed("c", "typo"), {"name": "b", "type": "int64"}], "no such field to rename"),
        ([{"name": name, "type": "string"} for name in "ab"], "the table has type int64"),
        ({"data_storage_version": "2.0"}, "data_storage_version differs"),
        ({"enable_stable_row_ids": True}, "enable_stable_row_ids differs"),
    ],
)
def test_what_cannot_be_applied_is_refused(tmp_path, disk_daemon, definition, says):
    project, table = Project(tmp_path, disk_daemon), disk_daemon.table("t", disk_daemon.table().id)
    table.create({"a": [1], "b": [2]})
    if isinstance(definition, dict):
        definition = definition | {"schema": table.snapshot()["schema"]}
    project.write(table.id.replace("$", "/") + ".schema.json", definition)
    assert says in project.run("plan", code=1)
    project.run("apply", "--drop-columns", code=1)
    assert table.version == 1


def test_a_chain_of_renames(project):
    table = project.daemon.table("t")
    table.create({"a": [1], "b": [2]})
    project.write("t.schema.json", [renamed("b", "a"), renamed("c", "b")])
    project.settle()
    assert table.rows() == [{"b": 1, "c": 2}]


def test_features_are_turned_on_by_the_file(project):
    table = project.daemon.table("t")
    table.create({"id": [1], "text": ["a"]})
    table.features = BOTH
    track = [{"field": name, "initial": "assigned"} for name in ("id", "text")]
    fields = [ID, TEXT | {"type": "large_string"}, EXTRA]
    project.write(
        "t.schema.json", {"schema": {"fields": fields}, "semantic_types": True, "track": track}
    )
    project.settle()
    snapshot = table.snapshot()
    assert snapshot["tracked_fields"] == ["id", "text"]
    assert snapshot["schema"]["fields"][1]["output_encoding"] == "large_utf8"

    project.write("t.schema.json", {"schema": {"fields": fields}, "track": track[:1]})
    project.run("apply", code=1)
    project.settle("--drop-columns")
    assert table.snapshot()["tracked_fields"] == ["id"]


@pytest.mark.parametrize("version", ["2.1", "2.2", "2.3"])
def test_a_file_matches_the_table_that_it_made(project, version):
    point = [{"name": "x", "type": "float32"}]
    fields = [
        {
            "name": "points",
            "type": "list",
            "children": [{"name": "item", "type": "struct", "children": point}],
        },
        {"name": "old_blob", "type": "large_binary", "metadata": {"lance-encoding:blob": "true"}},
        {"name": "doc", "type": "string", "metadata": {"ARROW:extension:name": "arrow.json"}},
        *[
            {"name": kind, "type": kind}
            for kind in ["json", "string_view", "large_utf8", "decimal:10:2", "decimal256(9, 1)"]
            + ["dict:string:int8:false", "fixed_size_list:float32:2"]
            + ["blob"] * (version > "2.1")
        ],
    ]
    project.write(
        "whole.schema.json", {"schema": {"fields": fields}, "data_storage_version": version}
    )
    project.write(
        "grown.schema.json", {"schema": {"fields": [ID]}, "data_storage_version": version}
    )
    project.settle()
    project.write("grown.schema.json", [ID | {"name": "key", "renamed_from": "id"}, *fields])
    project.settle()


def test_an_export_shows_no_difference_for_any_type_flag_or_extension(project, tmp_path):
    daemon = project.daemon
    for version in FORMATS:
        name = version.replace(".", "_")
        daemon.table(f"lance${name}").write_dataset(
            every_type(version), data_storage_version=version
        )
        ours = daemon.table(f"ours$deep${name}")
        ours.features = BOTH
        keys = {"track": [{"field": "struct.x", "initial": "assigned"}]} if version > "2.0" else {}
        data = every_type(version)
        data = data.drop_columns("coded_numbers") if version == "2.3" else data
        ours.create(data.schema, data_storage_version=version, config={"k": "v"}, **keys)
    key = pa.field("id", pa.int8(), False, {"lance-schema:unenforced-primary-key": "true"})
    box = pa.field(
        "box",
        pa.int8(),
        metadata={"ARROW:extension:name": "example.box", "ARROW:extension:metadata": "{}"},
    )
    flags = {
        "enable_stable_row_ids": True,
        "enable_v2_manifest_paths": False,
        "semantic_types": True,
    }
    daemon.table("flags").commit(
        "create", features=BOTH, schema=pa.schema([key, box]), **flags
    ).ok()
    daemon.client.post("/v1/namespace/empty/create").ok()
    daemon.client.put("/v1/table/flags/policy", {"evolution": "any"}).ok()
    daemon.client.put("/v1/namespace/ours/policy", {"evolution": "frozen", "locked": True}).ok()

    project.run("export")
    assert project.run("plan") == "No difference; tables in the files: 11.\n"

    def exported(folder):
        return {
            str(path.relative_to(folder)): json.loads(path.read_text())
            for path in folder.rglob("*.json")
        }

    with Daemon(None, "--ephemeral", "--load", project.folder) as loaded:
        Project(project.folder, loaded).run("plan")
        Project(tmp_path / "again", loaded).run("export")
    assert exported(tmp_path / "again") == exported(project.folder)


def test_old_tables_are_exported_without_a_difference(project, corpus):
    tables = sorted({path.parent for path in corpus.rglob("_versions")})
    for number, table in enumerate(tables):
        project.daemon.warehouse.upload(table, f"t{number}.lance")
    run_cli("export", project.folder, "--url", project.daemon.url)
    assert len(list(project.folder.glob("*.schema.json"))) > len(tables) / 2
    changes = json.loads(
        run_cli("plan", project.folder, "--json", "--url", project.daemon.url).stdout
    )
    assert [each for each in changes["changes"] if each["action"] != "extra_table"] == []


def test_check_plan_and_the_real_commit_agree(tmp_path, disk_daemon):
    """The three verdicts are one, and an applied change keeps each surviving column's values."""
    chance, verdicts = random.Random(21), []
    policies = [{"evolution": name} for name in ("keep_readers", "keep_writers")]
    policies += [{"deny_operations": [name]} for name in ("merge", "project")]
    policies += [{"required_fields": ["a"]}, {}, {}, {}]
    for _ in range(300 if os.environ.get("COMMITD_LONG") else 25):
        table = disk_daemon.table("t", disk_daemon.table().id)
        table.create({"a": [1], "b": [2], "s": [{"x": 3, "y": 4}]})
        disk_daemon.client.put(table.route("policy"), chance.choice(policies)).ok()
        fields = table.snapshot()["schema"]["fields"]
        expected = mutate(chance, fields, table.rows()[0], by_id=chance.random() < 0.5)
        project = Project(tmp_path / table.id, disk_daemon)
        path = project.write(table.id.replace("$", "/") + ".schema.json", fields)

        url = ["--url", disk_daemon.url]
        checked = run_cli("check", table.id, path, "--adopt", *url).returncode
        planned = run_cli("plan", project.folder, *url).returncode
        applied = run_cli("apply", project.folder, "--drop-columns", *url)
        assert checked == applied.returncode == {0: 0, 3: 0, 1: 1}[planned], (fields, applied)
        assert "stopped at" not in applied.stderr
        verdicts.append(checked)
        if checked == 0:
            assert json.dumps(table.rows()) == json.dumps([expected]), fields
        else:
            assert table.version == 1
    assert min(verdicts.count(0), verdicts.count(1)) >= 5


def mutate(chance, fields, row, by_id):
    """Changes the fields at random, and gives the row that a table with them should have."""
    values, freed = {}, "new"
    for field in list(fields):
        old, draw = field["name"], chance.random()
        if not by_id:
            del field["id"]
        value = mutate(chance, field["children"], row[old], by_id) if old == "s" else row[old]
        if draw < 0.15:
            fields.remove(field)
        elif draw < 0.35:
            field.update({"name": old + "2"} | ({} if by_id else {"renamed_from": old}))
            freed = old
        elif draw < 0.38:
            field["nullable"] = False
        elif draw < 0.41 and old != "s":
            field["type"] = "string"
        values[field["name"]] = value
    if chance.random() < 0.4:
        fields.append({"name": freed, "type": "int8"})
        values[freed] = None
    if chance.random() < 0.2:
        chance.shuffle(fields)
    return {field["name"]: values[field["name"]] for field in fields}


def test_a_token_for_dry_runs_can_plan_but_not_apply(tmp_path, start_disk_daemon):
    path = tmp_path / "tokens.json"
    secrets = {
        role: run_cli(
            "token", "create", role, f"--grant={role}:a", "--token-file", path
        ).stdout.strip()
        for role in ("read", "dry_run", "admin")
    }
    project = Project(tmp_path / "schemas", start_disk_daemon("--token-file", path))
    project.write("a/policy.json", {"evolution": "frozen"})
    project.write("a/t.schema.json", [ID])
    assert "unknown" in project.run("plan", token=secrets["read"], code=2)
    project.run("plan", token=secrets["dry_run"], code=3)
    project.run("apply", token=secrets["dry_run"], code=2)
    assert (
        Client(project.daemon.url, secrets["admin"]).get("/v1/namespace").ok()["namespaces"] == []
    )
    project.run("apply", token=secrets["admin"])
    project.run("plan", token=secrets["dry_run"])


def test_a_lock_in_the_files_binds_the_other_files(project):
    project.write("policy.json", {"evolution": "frozen", "locked": True})
    project.write("a/policy.json", {"mode": "warn"})
    assert "has locked" in project.run("plan", code=1)


def test_names_stay_text_in_markdown(project):
    project.write("t.schema.json", [ID | {"name": "x\n```\n@everyone <b>"}])
    lines = project.run("plan", "--markdown", code=1).splitlines()
    assert lines[:4] == [lines[0], "", "```diff", "! create table t: refused"]
    assert (len(lines), lines[-1]) == (7, "```")

    project.write("t.schema.json", [ID | {"name": f"column_{n}"} for n in range(3000)])
    said = project.run("plan", "--markdown", code=3)
    assert (len(said) < 65536, "more lines are left out" in said) == (True, True)
