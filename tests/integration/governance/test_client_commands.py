"""The client subcommands, `serve --ephemeral`, and the guide and sample that use them."""

import contextlib
import json
import os
import re
import signal
import subprocess

import pyarrow as pa
import pytest
import yaml
from lance.file import LanceFileWriter

from support.client import has_input
from support.daemon import (
    BINARY,
    PATIENCE_SECONDS,
    REPOSITORY,
    Daemon,
    assert_no_sanitizer_report,
    environment,
    run_cli,
)
from support.disk_faults import DiskFaults
from support.minio import free_port

ID = {"name": "id", "type": "int64"}
TEXT = {"name": "text", "type": "string"}
EXTRA = {"name": "extra", "type": "int32"}
ROW = {"id": [1], "text": ["a"]}


@pytest.fixture
def table(disk_daemon):
    table = disk_daemon.table(namespace=disk_daemon.table().id)
    table.create(ROW)
    return table


@pytest.fixture
def run(disk_daemon):
    def run(*arguments, code=0, stdin=None):
        done = run_cli(*arguments, "--url", disk_daemon.url, stdin=stdin)
        assert done.returncode == code, done
        return done.stdout if code == 0 else done.stdout + done.stderr

    return run


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def test_tables_show_log_and_diff(run, table):
    table.append(ROW, message="second")
    table.commit("project", rename={"text": "body"}).ok()
    assert table.id in run("tables").splitlines()
    assert json.loads(run("tables", table.id.split("$")[0], "--json")) == {"tables": [table.id]}

    shown = run("show", table.id)
    assert re.search(r"^Rows +2$", shown, re.M)
    assert re.search(r"^body +string +yes", shown, re.M)
    assert json.loads(run("show", table.id, "--version", 1, "--json"))["rows"] == 1

    assert re.search(r"^2 .*Z +append +2 +- +second$", run("log", table.id), re.M)
    newest = json.loads(run("log", table.id, "--limit", 2, "--json"))["versions"]
    assert [entry["version"] for entry in newest] == [3, 2]
    assert "renamed (text string -> body string)" in run("diff", table.id, 1)
    assert "the same schema" in run("diff", table.id, 1, 2)
    assert "nothing" in run("show", "nothing", code=2)


def test_upgrade(run, table, disk_daemon):
    assert "Nothing was written" in run("upgrade", table.id, "--dry-run")
    assert table.version == 1
    assert "version 2" in run("upgrade", table.id)
    assert re.search(r"^text +string +yes +utf8", run("show", table.id), re.M)
    old = disk_daemon.table()
    old.create(ROW, data_storage_version="2.0")
    assert "2.1" in run("upgrade", old.id, code=1)


@pytest.mark.parametrize(
    ("fields", "append", "adopt"),
    [
        ([ID, TEXT], True, True),
        ([ID], True, False),
        ([ID, TEXT, EXTRA], False, True),
        ([ID, TEXT, EXTRA | {"nullable": False}], False, False),
        ([ID, TEXT | {"type": "binary"}], False, False),
    ],
)
def test_check_answers_both_questions(run, table, fields, append, adopt):
    table.client.put(table.route("policy"), {"evolution": "keep_readers"}).ok()
    schema = json.dumps({"fields": fields})
    for flags, yes in [
        (["--append"], append),
        (["--adopt"], adopt),
        (["--append", "--adopt"], append and adopt),
    ]:
        run("check", table.id, "-", *flags, stdin=schema, code=0 if yes else 1)
    code = 0 if append or adopt else 1
    report = json.loads(run("check", table.id, "-", "--json", stdin=schema, code=code))
    assert [report[name]["verdict"] == "yes" for name in ("append", "adopt")] == [append, adopt]
    assert table.version == 1


def test_without_a_policy_a_table_can_lose_a_column_but_not_change_its_type(run, table):
    assert "- text" in run("check", table.id, "-", "--adopt", stdin=json.dumps({"fields": [ID]}))
    retyped = json.dumps({"fields": [ID, TEXT | {"type": "binary"}]})
    assert "text" in run("check", table.id, "-", stdin=retyped, code=1)
    merge = table.commit("merge", read_version=1, schema=json.loads(retyped))
    merge.refused("type_mismatch", says="cast values")
    unrelated = json.dumps({"fields": [EXTRA]})
    assert "adopt: no" in run("check", table.id, "-", stdin=unrelated, code=1)


def test_adopting_pairs_nested_fields_up_by_name(run, table):
    def schema(item, *children):
        element = {"name": item, "type": "struct", "children": children}
        return {
            "fields": [ID, TEXT, {"name": "tags", "type": "list.struct", "children": [element]}]
        }

    table.commit("merge", read_version=1, schema=schema("item", ID, TEXT)).ok()
    proposed = json.dumps(schema("element", ID, EXTRA))
    report = json.loads(run("check", table.id, "-", "--adopt", "--json", stdin=proposed))
    changes = [(each["field"], each["changes"]) for each in report["adopt"]["schema_changes"]]
    assert changes == [("tags.item.extra", ["added"]), ("tags.item.text", ["dropped"])]


def test_check_reads_a_lance_file(run, table, tmp_path):
    def lance_file(columns):
        data, path = pa.table(columns), tmp_path / "batch"
        with LanceFileWriter(str(path), data.schema, version="2.2") as writer:
            writer.write_batch(data)
        return path

    assert "append: yes" in run(
        "check", table.id, lance_file({"text": ["a"], "id": [1]}), "--append"
    )
    assert '"id"' in run("check", table.id, lance_file({"id": [1.5]}), code=1)
    wide = lance_file(ROW | {f"{'c' * 100}{i}": [i] for i in range(200)})
    assert "adopt: yes" in run("check", table.id, wide)
    wide.write_bytes(wide.read_bytes()[-30:])
    assert "batch" in run("check", table.id, wide, code=2)


def test_check_exits_2_when_it_cannot_tell(run, table, tmp_path):
    good = write_files(tmp_path, {"good": {"fields": [ID]}}) / "good"
    assert "absent" in run("check", table.id, tmp_path / "absent", code=2)
    assert "line 1" in run("check", table.id, "-", stdin="{", code=2)
    assert "fields[0]" in run("check", table.id, "-", stdin='{"fields": [{"nmae": 1}]}', code=2)
    assert "nothing" in run("check", "nothing", good, code=2)
    assert "would be created" in run("check", "nothing", good, "--adopt")
    done = run_cli("check", table.id, good, "--url", f"http://127.0.0.1:{free_port()}")
    assert (done.returncode, "no answer from" in done.stderr) == (2, True)


def test_the_token_comes_from_the_environment(start_disk_daemon, tmp_path):
    made = run_cli("token", "create", "ci", "--token-file", tmp_path / "t", "--grant", "read")
    variables = {"LANCE_COMMITD_URL": start_disk_daemon("--token-file", tmp_path / "t").url + "/"}
    without = run_cli("tables", env=variables)
    assert (without.returncode, "LANCE_COMMITD_TOKEN" in without.stderr) == (2, True)
    variables["LANCE_COMMITD_TOKEN"] = made.stdout
    assert run_cli("tables", env=variables).returncode == 0
    denied = run_cli("policy", "set", "--namespace", "$", "-", env=variables, stdin="{}")
    assert (denied.returncode, "admin" in denied.stderr) == (2, True)


def test_policy(run, table):
    namespace = table.id.split("$")[0]
    assert "No rule" in run("policy", table.id)
    run("policy", "set", "--namespace", namespace, "-", stdin='{"evolution": "frozen"}')
    assert re.search(rf"^evolution +{namespace} +frozen$", run("policy", "get", table.id), re.M)
    assert "mode: " in run("policy", "set", table.id, "-", stdin='{"mode": "lax"}', code=1)
    run("policy", "set", table.id, "-", "--if-version", 0, stdin='{"mode": "warn"}')
    assert "version 1" in run("policy", "set", table.id, "-", "--if-version", 0, stdin="{}", code=1)
    assert json.loads(run("policy", table.id, "--json"))["mode"] == "warn"
    assert "expected" in run("policy", "set", table.id, code=2)


def test_audit_follows(table, disk_daemon):
    def refuse():
        return table.commit("append", files=["missing.lance"]).json["instance"]

    command = [BINARY, "audit", table.id, "--refused", "--follow", "--json"]
    earlier = refuse()
    options = {"env": environment(), "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, "--url", disk_daemon.url], **options) as follower:

        def next_event():
            assert has_input(follower.stdout, PATIENCE_SECONDS)
            return json.loads(follower.stdout.readline())["request_id"]

        try:
            assert next_event() == earlier
            assert refuse() == next_event()
            assert refuse() == next_event()
        finally:
            follower.kill()


def test_users_text_cannot_act_on_a_terminal(run, table):
    text = "é\x1b[2J\r\nFAKE\x9b\u202e"
    table.commit("project", rename={"text": text}, message=text).ok()
    table.commit("project", drop=[text + "?"]).refused("column_not_found")
    for command in (["show"], ["log"], ["audit"], ["log", "--json"], ["audit", "--json"]):
        output = run(*command, table.id)
        assert "FAKE" in output
        assert not re.search("[\x1b\r\x9b\u202e]|^FAKE", output, re.M), output
    assert "é\\u001b[2J" in run("log", table.id)


@pytest.mark.parametrize(
    "command", ["tables", "show", "log", "diff", "check", "policy", "audit", "upgrade"]
)
def test_help_has_examples(command):
    done = run_cli(command, "--help")
    assert done.returncode == 0
    assert f"lance-commitd {command}" in done.stdout.partition("Examples:")[2]


def test_an_ephemeral_daemon_loads_a_folder_and_leaves_nothing(tmp_path):
    files = {
        "README.md": "passed over",
        "policy.json": {"min_data_version": "2.1"},
        "top.schema.json": {"schema": {"fields": [ID]}, "data_storage_version": "2.3"},
        "a/policy.json": {"evolution": "frozen"},
        "a/b/t.schema.json": {"fields": [ID, TEXT]},
        "a/b/t.policy.json": {"required_fields": ["id"]},
    }
    folder, scratch = write_files(tmp_path / "schemas", files), tmp_path / "scratch"
    scratch.mkdir()
    with Daemon(None, "--ephemeral", "--load", folder, env={"TMPDIR": str(scratch)}) as daemon:
        assert sorted(daemon.client.get("/v1/table").ok()["tables"]) == ["a$b$t", "top"]
        effective = daemon.client.get("/v1/table/a$b$t/policy").ok()["effective"]
        assert [rule["set_at"] for rule in effective.values()] == ["a", "a$b$t", "$"]
        daemon.client.get("/v1/table/top/snapshot").refused("unsupported_feature")
        assert len(list(scratch.iterdir())) == 1
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("further_root", [False, True])
def test_an_ephemeral_daemon_syncs_only_if_tables_may_outlive_it(tmp_path, binary, further_root):
    faults = DiskFaults(binary, tmp_path)
    (tmp_path / "kept").mkdir()
    flags = ["--allow-root", tmp_path / "kept"] if further_root else []
    with Daemon(None, "--ephemeral", *flags, env=faults.env | {"TMPDIR": str(tmp_path)}) as daemon:
        faults.arm(str(tmp_path))
        body = {"operation": "create", "schema": {"fields": [ID]}}
        daemon.client.post("/v1/table/t/commit", body).ok()
        calls = {line.split()[0] for line in faults.trace}
    assert "writev" in calls
    assert calls & {"fsync", "fdatasync"} == ({"fsync", "fdatasync"} if further_root else set())


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"t.schema.json": "{"}, "t.schema.json: not valid JSON"),
        ({"t.shema.json": {}}, "t.shema.json: expected"),
        ({"t.policy.json": {}}, "t.schema.json"),
        ({"a/policy.json": {"evolution": "none"}}, "a/policy.json: evolution"),
        ({"policy.json": {"required_fields": ["x"]}, "t.schema.json": {"fields": [ID]}}, '"x"'),
        ({}, "cannot read"),
    ],
)
def test_a_mistake_in_the_folder_stops_the_daemon(tmp_path, files, says):
    folder = write_files(tmp_path / "schemas", files)
    arguments = ["serve", "--ephemeral", "--load", folder, "--listen", "127.0.0.1:0"]
    done = run_cli(*arguments, env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stdout, says in done.stderr) == (1, "", True), done
    assert list(tmp_path.glob("lance-commitd-*")) == []


@pytest.mark.parametrize("flags", [["--ephemeral"], ["--load", "schemas"]])
def test_a_real_warehouse_is_neither_ephemeral_nor_loaded(tmp_path, flags):
    done = run_cli("serve", "--warehouse", tmp_path, *flags)
    assert (done.returncode, "--ephemeral" in done.stderr) == (2, True)


def run_shell(arguments, folder):
    """Runs a script that starts a daemon, and ends whatever the script leaves behind."""
    variables = environment(
        {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "TMPDIR": str(folder)}
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        arguments, cwd=folder, env=variables, start_new_session=True, **options
    ) as shell:
        try:
            output, _ = shell.communicate(timeout=3 * PATIENCE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert_no_sanitizer_report(output)
    return shell.returncode, output


def test_the_guides_commands_print_what_it_says(tmp_path):
    guide = (REPOSITORY / "docs/governance.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.M | re.S))
    expected = "".join(re.findall(r"^```text\n(.*?)^```", guide, re.M | re.S))
    script = script.replace(":2333", f":{free_port()}") + "wait $!"
    code, output = run_shell(["bash", "-euc", script], tmp_path)
    assert code == 0, output
    assert re.sub(r"\d{4}-\S+Z", "2026-03-01T12:00:00Z", output) == expected


@pytest.mark.parametrize(
    ("proposed", "code", "says"),
    [
        (
            {"a/t.schema.json": {"fields": [ID, TEXT, EXTRA]}, "u.schema.json": {"fields": [ID]}},
            0,
            "+ extra",
        ),
        ({"a/t.schema.json": {"fields": [ID]}, "policy.json": {}}, 1, "keep_readers forbids"),
        ({"policy.json": {}}, 1, "drop is denied"),
        ({"a/t.schema.json": "{"}, 2, "t.schema.json"),
        (
            {"a/t.schema.json": {"fields": [ID, TEXT]}, "a/policy.json": {"evolution": "no"}},
            2,
            "policy.json",
        ),
    ],
)
def test_the_sample_script_stops_a_breaking_change(tmp_path, proposed, code, says):
    policy = {"evolution": "keep_readers", "deny_operations": ["drop"]}
    write_files(
        tmp_path / "base", {"policy.json": policy, "a/t.schema.json": {"fields": [ID, TEXT]}}
    )
    write_files(tmp_path / "proposed", proposed)
    script = REPOSITORY / "deploy/ci/check-schemas.sh"
    found, output = run_shell([script, "base", "proposed"], tmp_path)
    assert (found, says in output) == (code, True), output


def test_the_sample_workflow_plans_and_applies(tmp_path, start_disk_daemon):
    tokens = tmp_path / "tokens.json"
    secrets = {
        step: run_cli(
            "token", "create", step, "--grant", role, "--token-file", tokens
        ).stdout.strip()
        for step, role in [("Plan", "dry_run"), ("Apply", "admin")]
    }
    daemon = start_disk_daemon("--token-file", tokens)
    workflow = yaml.safe_load((REPOSITORY / "deploy/ci/schemas.yml").read_text())
    scripts = {step.get("name"): step.get("run") for step in workflow["jobs"]["schemas"]["steps"]}

    def step(name):
        variables = [f"LANCE_COMMITD_URL={daemon.url}", f"LANCE_COMMITD_TOKEN={secrets[name]}"]
        return run_shell(["env", *variables, "sh", "-ec", scripts[name]], tmp_path)[0]

    files = {
        "a/policy.json": {"evolution": "keep_readers"},
        "a/t.schema.json": {"fields": [ID, TEXT]},
    }
    write_files(tmp_path / "proposed/schemas", files)
    assert (step("Plan"), step("Apply")) == (0, 0)
    assert "+ create table a$t: ok" in (tmp_path / "plan.md").read_text()
    write_files(
        tmp_path / "proposed/schemas", {"a/policy.json": {}, "a/t.schema.json": {"fields": [ID]}}
    )
    assert step("Plan") == 1
    assert "! change table a$t: refused" in (tmp_path / "plan.md").read_text()


def test_a_tables_life_on_the_command_line(run, disk_daemon):
    space = disk_daemon.table().id
    first, second = f"{space}$first", f"{space}$second"
    definition = json.dumps({"schema": {"fields": [ID, TEXT]}, "data_storage_version": "2.1"})
    assert run("create", first, "-", stdin=definition).startswith(f"Created {first}")
    assert "already" in run("create", first, "-", stdin=definition, code=2)
    table = disk_daemon.table(first)
    run("tag", first, "empty")
    table.append(ROW)
    run("tag", first, "full", "1")
    run("tag", first, "full", "--move")
    assert run("tag", first).split()[3:] == ["empty", "1", "-", "full", "2", "-"]
    assert run("restore", first, "--tag", "empty") == "Restored as version 3.\n"
    assert table.rows() == []
    run("restore", first, "2", "--message", "undo")
    run("tag", first, "empty", "--delete")
    assert list(json.loads(run("tag", first, "--json"))["tags"]) == ["full"]

    run("rename", first, second)
    run("policy", "set", "--namespace", space, "-", stdin='{"keep_dropped": "1h"}')
    assert "can be brought back until" in run("drop", second)
    assert second in run("dropped", space)
    assert run("undrop", second, "--as", "third") == f"{space}$third is back.\n"
    assert (table.open().data_storage_version, len(table.rows())) == ("2.1", 1)
    run("drop", f"{space}$third")
    run("purge", f"{space}$third")
    assert (table.objects(), run("dropped", space)) == ([], "No dropped table is being kept.\n")


def test_check_takes_a_schema_out_of_any_document(disk_daemon, cli):
    table = disk_daemon.table("described")
    schema = {"fields": [{"name": "id", "type": "int64"}]}
    document = json.dumps({"description": "Events", "schema": schema})
    command = ["check", table.id, "-", "--adopt", "--json", "--url", disk_daemon.url]
    for operation in ("create", "merge"):
        done = cli(*command, stdin=document)
        assert "description" in done.stderr
        adopt = json.loads(done.stdout)["adopt"]
        assert adopt["verdict"] == "yes"
        keys = {"read_version": 1} if operation == "merge" else {}
        tried = table.commit(operation, schema=schema, dry_run=True, **keys).ok()
        for key in ("location", "table_uid", "storage_options", "fragment_ids"):
            assert adopt[key] == tried[key]
        if operation == "create":
            table.commit("create", schema=schema).ok()
