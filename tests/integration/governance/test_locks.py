"""Locked namespaces, rules on trial, dry runs of a policy, and Lance's automatic cleanup."""

import random
import uuid

import pyarrow as pa
import pytest

from support.client import Client
from support.contract import assert_documented
from support.namespace import ManagedDataset

SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), ("text", pa.string())])
AUTO_CLEANUP = {"lance.auto_cleanup.interval": "1", "lance.auto_cleanup.older_than": "0s"}
BOX = "fixed_size_list:float:4"
TO_BOX, FROM_BOX = {"from": None, "to": "box"}, {"from": "box", "to": None}


class Team:
    """A namespace of its own, with the table `t`."""

    def __init__(self, daemon):
        self.daemon, self.client, self.id = daemon, daemon.client, f"n{uuid.uuid4().hex[:12]}"
        self.table = daemon.table(f"{self.id}$t")
        self.table.create(SCHEMA)

    def set(self, below="", dry_run=None, **rules):
        return self.client.put(f"/v1/namespace/{self.id}{below}/policy", rules, dry_run=dry_run)

    def set_table(self, **rules):
        return self.client.put(self.table.route("policy"), rules)

    def move_to(self, namespace):
        body = {"new_table_name": "u", "new_namespace_id": namespace.split("$")}
        return self.client.post(self.table.route("rename"), body)


@pytest.fixture
def team(disk_daemon):
    return Team(disk_daemon)


def rules_of(findings):
    return [finding["rule"] for finding in findings]


@pytest.mark.parametrize(
    ("rule", "value", "tighter", "looser"),
    [
        ("evolution", "keep_readers", ["keep_both", "frozen"], ["any", "keep_writers"]),
        ("evolution", "keep_writers", ["keep_both"], ["keep_readers"]),
        ("deny_operations", ["deregister"], [["drop"], ["deregister", "delete"]], [[], ["delete"]]),
        (
            "required_fields",
            [{"name": "text", "type": "string"}],
            [["id", {"name": "text", "type": "large_string", "nullable": False}]],
            [[], ["text"], ["id"], [{"name": "text", "type": "binary"}]],
        ),
        ("min_data_version", "2.1", ["2.2"], ["2.0"]),
        (
            "extension_types",
            {"box": [BOX, "struct"]},
            [{}, {"box": BOX}],
            ["any", {"box": "int8"}, {"other": BOX}],
        ),
        ("allowed_conversions", [TO_BOX], [[]], ["any", [FROM_BOX], [TO_BOX, FROM_BOX]]),
        ("require_input_schema", True, [], [False]),
        (
            "retention",
            {"older_than": "2d", "keep_versions": 5},
            ["forever", {"older_than": "3d", "keep_versions": 5}],
            [{"older_than": "2d"}, {"keep_versions": 5, "grace": "1h"}],
        ),
        ("retention", "forever", [], [{"older_than": "999d"}]),
        ("keep_dropped", "7d", ["169h"], ["0s", "167h"]),
    ],
)
def test_what_tighter_means_for_each_rule(team, rule, value, tighter, looser):
    for locked in (False, True):
        team.set_table().ok()
        team.set(**{rule: value, "locked": locked}).ok()
        for setting in [value, *tighter]:
            assert "warnings" not in team.set_table(**{rule: setting}).ok(), setting
        loosenings = [{rule: setting} for setting in looser]
        if rule != "keep_dropped":
            loosenings += [{"mode": "warn"}, {"trial": [rule]}, {rule: value, "trial": [rule]}]
        for rules, reply in [(each, team.set_table(**each)) for each in loosenings] + [
            (each, team.set("$sub", **each)) for each in loosenings
        ]:
            found = reply.refused("policy_violation")["violations"] if locked else None
            found = found or reply.ok()["warnings"]
            assert [(each["rule"], each["set_at"]) for each in found] == [(rule, team.id)], rules


def test_a_loosening_is_audited(team):
    team.set(evolution="frozen").ok()
    assert_documented("PUT", "/v1/table/{id}/policy", team.set_table(evolution="any"))
    team.set(evolution="frozen", locked=True).ok()
    team.set_table(mode="warn").refused("policy_violation", says="has locked")
    query = {"table": team.table.id, "action": "set_policy"}
    refused, warned = team.client.get("/v1/audit", **query).ok()["events"]
    assert rules_of(refused["violations"]) == rules_of(warned["warnings"]) == ["evolution"]


def test_a_lock_binds_whatever_was_set_below_before_it(team):
    """A table refuses just what the locked rules, or the nearest ones, refuse on their own."""
    choices = {
        "evolution": ["any", "keep_readers", "keep_writers", "frozen"],
        "deny_operations": [[], ["overwrite"], ["update_config"]],
        "required_fields": [[], ["id"], ["text"]],
        "mode": ["warn", "enforce"],
        "trial": [["evolution"], ["deny_operations", "required_fields"]],
    }
    probes = [
        ("project", {"drop": ["id"]}),
        ("project", {"drop": ["text"]}),
        ("project", {"nullable": {"id": True}}),
        ("project", {"nullable": {"text": False}, "nulls_checked": True}),
        ("overwrite", {"schema": SCHEMA}),
        ("update_config", {"config": {"a": "b"}}),
    ]
    table = team.daemon.table(f"{team.id}$sub$t")
    table.create(SCHEMA)
    chance = random.Random(21)

    def refusals(top, middle, own):
        for path, rules in [(team.id, {}), (f"{team.id}$sub", {})]:
            team.client.put(f"/v1/namespace/{path}/policy", rules).ok()
        team.client.put(table.route("policy"), own).ok()
        team.set("$sub", **middle).ok()
        team.set(**top).ok()
        replies = [table.commit(name, dry_run=True, **keys) for name, keys in probes]
        assert all(r.status == 200 or r.refused("policy_violation") for r in replies)
        return {index for index, reply in enumerate(replies) if reply.status != 200}

    for _ in range(25):
        top, middle, own = (
            {key: chance.choice(values) for key, values in choices.items() if chance.random() < 0.5}
            for _ in range(3)
        )
        by_lock = refusals(top, {}, {})
        found = refusals(top | {"locked": True}, middle, own)
        assert found == by_lock | refusals(top, middle, own), (top, middle, own)
        assert refusals(top | {"locked": True}, middle | {"locked": True}, own) >= by_lock


def test_the_rules_in_force_show_what_a_lock_overrules(team):
    team.set_table(evolution="any", deny_operations=["restore"], keep_dropped="0s").ok()
    team.set(evolution="frozen", deny_operations=["drop"], keep_dropped="1d", locked=True).ok()
    reply = team.client.get(team.table.route("policy"))
    assert_documented("GET", "/v1/table/{id}/policy", reply)
    locked = {"set_at": team.id, "locked_at": team.id}
    assert reply.json["effective"] == {
        "locked": {"value": True, **locked},
        "evolution": {"value": "frozen", **locked},
        "keep_dropped": {"value": "1d", **locked},
        "deny_operations": {
            "value": ["restore"],
            "set_at": team.table.id,
            "locked_at": team.id,
            "also": {"value": ["drop"], "set_at": team.id},
        },
    }
    team.client.post(team.table.route("drop")).refused("policy_violation")


def test_other_ways_round_a_lock(team):
    team.set(deny_operations=["delete_versions"], locked=True).ok()
    team.set_table(retention={"older_than": "0s"}).refused("policy_violation", says="retention")
    team.set("$sub", locked=False).refused("policy_violation")
    team.set_table(locked=True).refused("invalid_input", says="only a namespace")
    team.set_table(evolution="frozen").ok()


def test_a_table_leaves_a_lock_only_for_one_as_tight(team, disk_daemon):
    other = Team(disk_daemon)
    team.set(evolution="keep_readers", locked=True).ok()
    team.set_table(evolution="frozen").ok()
    for rules in [{}, {"evolution": "frozen"}, {"evolution": "keep_writers", "locked": True}]:
        other.set(**rules).ok()
        team.move_to(other.id).refused("policy_violation", says="would leave a rule")

    location = team.client.post(team.table.route("deregister")).ok()["location"]
    register = f"/v1/table/{other.id}$u/register"
    team.client.post(register, {"location": location}).refused("policy_violation", says="locked")
    team.client.post(team.table.route("register"), {"location": location}).ok()

    other.set(evolution="keep_both", locked=True).ok()
    team.move_to(other.id).ok()
    other.table.id = f"{other.id}$u"
    other.client.post(other.table.route("rename"), {"new_table_name": "v"}).ok()


def test_only_its_admin_takes_a_table_out_of_a_lock(start_disk_daemon, cli, tmp_path):
    """Anyone else could lock a namespace of their own, move the table there, and unlock it."""
    grants = {
        "ops": ["--grant=admin"],
        "team": ["--grant=admin:prod$team", "--grant=admin:sandbox"],
    }
    path = tmp_path / "tokens"
    secrets = [
        cli("token", "create", name, *grant, "--token-file", path).stdout.strip()
        for name, grant in grants.items()
    ]
    daemon = start_disk_daemon("--token-file", path)
    ops, team = (Client(daemon.url, secret) for secret in secrets)
    daemon.client = team
    daemon.table("prod$team$t").create(SCHEMA)
    lock = {"evolution": "frozen", "locked": True}
    ops.put("/v1/namespace/prod/policy", lock).ok()
    team.post("/v1/namespace/sandbox/create").ok()
    team.put("/v1/namespace/sandbox/policy", lock).ok()

    away = {"new_table_name": "t", "new_namespace_id": ["sandbox"]}
    team.post("/v1/table/prod$team$t/rename", away).refused("permission_denied", says="locked")
    place = {"location": team.post("/v1/table/prod$team$t/deregister").ok()["location"]}
    team.post("/v1/table/sandbox$t/register", place).refused("permission_denied", says="locked")
    team.post("/v1/table/prod$team$u/register", place).ok()
    team.post("/v1/table/prod$team$u/rename", {"new_table_name": "v"}).ok()
    ops.post("/v1/table/prod$team$v/rename", away).ok()


def test_a_lock_that_a_table_has_left_binds_it_no_more(team, disk_daemon):
    other = Team(disk_daemon)
    for each in (team, other):
        each.set(evolution="keep_readers", locked=True).ok()
    team.move_to(other.id).ok()
    team.set(evolution="frozen", locked=True).ok()
    name = f"/v1/table/{other.id}$u"
    location = team.client.post(f"{name}/deregister").ok()["location"]
    team.client.post(f"{name}/register", {"location": location}).ok()


def test_an_inner_lock_does_not_let_an_earlier_retention_through(team):
    table = team.daemon.table(f"{team.id}$sub$t")
    table.create(SCHEMA)
    team.client.put(table.route("policy"), {"retention": {"older_than": "0s"}}).ok()
    team.set("$sub", deny_operations=["drop"], locked=True).ok()
    team.set(deny_operations=["delete_versions"], locked=True).ok()
    assert "retention" not in team.client.get(table.route("policy")).ok()["effective"]


def test_a_trial_leaves_the_other_rules_in_force(team):
    rules = {"required_fields": ["text"], "deny_operations": ["overwrite"]}
    team.set(**rules, trial=["required_fields"]).ok()
    team.table.commit("overwrite", schema=SCHEMA).refused("policy_violation")
    warned = team.table.commit("project", drop=["text"], dry_run=True).ok()
    assert rules_of(warned["warnings"]) == ["required_fields"]

    # The table's own setting of the rule is not the one on trial.
    team.set_table(required_fields=["text"]).ok()
    team.table.commit("project", drop=["text"]).refused("policy_violation")
    for name in ("keep_dropped", "mode", "evolutoin"):
        team.set(trial=[name]).refused("invalid_input", says="trial[0]")


def test_a_tighter_setting_can_be_tried_under_a_lock(team):
    team.set(required_fields=["id"], locked=True).ok()
    team.set_table(required_fields=["id", "text"], trial=["required_fields"]).ok()
    team.table.commit("project", drop=["id"]).refused("policy_violation")
    assert team.table.commit("project", drop=["text"]).ok()["warnings"]


def test_a_dry_run_lists_the_tables_that_would_break_a_policy(team, cli):
    tables = {name: team.daemon.table(f"{team.id}${name}") for name in ("a$bare", "old", "own")}
    tables["a$bare"].create(pa.schema([SCHEMA[0]]))
    tables["old"].create(SCHEMA, data_storage_version="2.0", config=AUTO_CLEANUP)
    tables["own"].create(pa.schema([SCHEMA[0]]))
    team.client.put(tables["own"].route("policy"), {"required_fields": []}).ok()

    rules = {"required_fields": ["text"], "min_data_version": "2.1"}
    reply = team.set(dry_run=True, **rules, deny_operations=["delete_versions"])
    assert_documented("PUT", "/v1/namespace/{id}/policy", reply)
    assert {each["table"]: set(rules_of(each["violations"])) for each in reply.json["tables"]} == {
        tables["a$bare"].id: {"required_fields"},
        tables["old"].id: {"min_data_version", "deny_operations"},
    }
    assert team.client.get(f"/v1/namespace/{team.id}/policy").ok()["version"] == 0

    command = ["policy", "set", "--namespace", team.id, "-", "--dry-run", "--url", team.daemon.url]
    said = cli(*command, stdin='{"required_fields": ["text"]}').stdout
    assert f'{tables["a$bare"].id}\n  required field "text" is missing' in said


def test_a_dry_run_looks_at_every_table(start_disk_daemon, cli):
    daemon = start_disk_daemon()
    daemon.table("t0").create(SCHEMA)
    [manifest] = daemon.warehouse.list("t0.lance/_versions")
    content = daemon.warehouse.read(manifest)
    for number in range(1, 502):
        daemon.warehouse.write(manifest.replace("t0.lance", f"t{number}.lance"), content)
    command = ["policy", "set", "--namespace", "$", "-", "--dry-run", "--url", daemon.url]
    assert cli(*command, stdin='{"required_fields": ["x"]}').stdout.count("is missing") == 502


def test_automatic_cleanup_is_refused_where_versions_must_stay(team):
    table = team.table
    table.commit("update_config", config=AUTO_CLEANUP).ok()
    team.set(deny_operations=["delete_versions"]).ok()
    table.commit("update_config", config={"other": "setting"}).ok()
    table.commit("update_config", config=dict.fromkeys(AUTO_CLEANUP)).ok()

    for operation, keys in [
        ("update_config", {"config": AUTO_CLEANUP}),
        ("restore", {"version": 2}),
        ("overwrite", {"schema": SCHEMA, "config": AUTO_CLEANUP}),
    ]:
        refusal = table.commit(operation, **keys).refused("policy_violation", says="auto_cleanup")
        assert refusal["error"].startswith("policy refuses")
    with pytest.raises((OSError, RuntimeError, ValueError)):
        ManagedDataset(team.daemon, table.id).open().update_config(AUTO_CLEANUP)
    assert table.version == 4
