"""Every rule refuses and accepts alike through the commit route and an unmodified Lance client."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from support.contract import assert_documented
from support.namespace import ManagedDataset

ID = pa.field("id", pa.int64(), nullable=False)
TEXT = pa.field("text", pa.string())
EXTRA = pa.field("extra", pa.int32())
BASE = [ID, TEXT]
on_disk = pytest.mark.stores("disk")


def extension(name, storage=None):
    return pa.field(
        "box", storage or pa.list_(pa.float32(), 4), metadata={"ARROW:extension:name": name}
    )


def rows(fields):
    def value(kind):
        if pa.types.is_fixed_size_list(kind):
            return [1] * kind.list_size
        if pa.types.is_struct(kind):
            return {child.name: value(child.type) for child in kind}
        return "a" if pa.types.is_string(kind) or pa.types.is_large_string(kind) else 1

    return pa.Table.from_pylist([{f.name: value(f.type) for f in fields}], pa.schema(fields))


class Refused(Exception):
    pass


class Door:
    def __init__(self, daemon, table_id):
        self.daemon, self.client, self.table = daemon, daemon.client, daemon.table(table_id)
        self.namespace = table_id.rpartition("$")[0]

    def set_policy(self, on_table=False, **rules):
        route = self.table.route("policy") if on_table else f"/v1/namespace/{self.namespace}/policy"
        return self.client.put(route, rules).ok()

    def catalog(self, call, **body):
        return self.client.post(self.table.route(call), body)

    def events(self, outcome):
        return self.client.get("/v1/audit", table=self.table.id, outcome=outcome).ok()["events"]

    def refuses(self, change, *arguments, **options):
        """Asserts that policy refuses the change and nothing happens; gives the violations."""
        snapshot = self.table.route("snapshot")
        before, known = self.client.get(snapshot).json.get("version"), self.events("refused")
        with pytest.raises((Refused, OSError, RuntimeError, ValueError)):
            change(*arguments, **options)
        assert self.client.get(snapshot).json.get("version") == before
        events = [e for e in self.events("refused") if e not in known and "violations" in e]
        assert events, self.events("refused")
        assert events[0]["reason"] == "policy_violation"
        return [(each["rule"], each.get("field")) for each in events[0]["violations"]]


class CommitRoute(Door):
    def commit(self, operation, **keys):
        reply = self.table.commit(operation, **keys)
        if reply.status != 200:
            raise Refused(reply.refused("policy_violation", 400))
        return reply.json

    def create(self, fields, version="2.2"):
        reply = self.commit("create", schema=pa.schema(fields), data_storage_version=version)
        self.table.location = reply["location"]

    def append(self, fields=BASE, **keys):
        self.commit("append", files=[self.table.write_file(rows(fields))], **keys)

    def overwrite(self, fields):
        self.commit("overwrite", schema=pa.schema(fields))

    def add(self, field):
        head = self.table.open()
        self.commit("merge", read_version=head.version, schema=head.schema.append(field))

    def drop(self, name):
        self.commit("project", drop=[name])

    def rename(self, name, to):
        self.commit("project", rename={name: to})

    def loosen(self, name):
        self.commit("project", nullable={name: True})

    def restore(self, version):
        self.commit("restore", version=version)


class LanceClient(Door):
    def __init__(self, daemon, table_id):
        super().__init__(daemon, table_id)
        self.dataset = ManagedDataset(daemon, table_id)

    def create(self, fields, version="2.2"):
        self.dataset.write(rows(fields), data_storage_version=version)

    def append(self, fields=BASE):
        self.dataset.write(rows(fields), mode="append")

    def overwrite(self, fields):
        self.dataset.write(rows(fields), mode="overwrite")

    def add(self, field):
        self.dataset.open().add_columns(field)

    def drop(self, name):
        self.dataset.open().drop_columns([name])

    def rename(self, name, to):
        self.dataset.open().alter_columns({"path": name, "name": to})

    def loosen(self, name):
        self.dataset.open().alter_columns({"path": name, "nullable": True})

    def restore(self, version):
        self.dataset.open().checkout_version(version).restore()


def new_door(kind, daemon):
    namespace = f"n{uuid.uuid4().hex[:12]}"
    daemon.client.post(f"/v1/namespace/{namespace}/create").ok()
    return kind(daemon, f"{namespace}$t")


@pytest.fixture(params=[CommitRoute, LanceClient], ids=lambda kind: kind.__name__)
def door(request, daemon):
    return new_door(request.param, daemon)


@pytest.fixture
def route(daemon):
    return new_door(CommitRoute, daemon)


READERS, WRITERS = {"keep_readers", "keep_both", "frozen"}, {"keep_writers", "keep_both", "frozen"}
EVERYONE = READERS | WRITERS
# Each change, the field that it concerns, and the evolutions that forbid it.
CHANGES = {
    "add": (lambda door: door.add(EXTRA), "extra", {"frozen"}),
    "drop": (lambda door: door.drop("text"), "text", EVERYONE),
    "rename": (lambda door: door.rename("text", "body"), "text", EVERYONE),
    "loosen": (lambda door: door.loosen("id"), "id", READERS),
    "retype": (lambda door: door.overwrite([ID, TEXT.with_type(pa.int8())]), "text", EVERYONE),
    "tighten": (lambda door: door.overwrite([ID, TEXT.with_nullable(False)]), "text", WRITERS),
    "require": (lambda door: door.overwrite([*BASE, EXTRA.with_nullable(False)]), "extra", WRITERS),
    "omit": (lambda door: door.overwrite([ID]), "text", EVERYONE),
    "reorder": (lambda door: door.overwrite([TEXT, ID]), "text", {"frozen"}),
    "stamp": (
        lambda door: door.overwrite([ID, TEXT.with_metadata({"ARROW:extension:name": "x.url"})]),
        "text",
        EVERYONE,
    ),
    "same": (lambda door: door.overwrite(BASE), None, set()),
    "append": (lambda door: door.append(), None, set()),
}


@on_disk
@pytest.mark.parametrize("name", CHANGES)
def test_each_evolution_forbids_what_it_says(door, name):
    change, field, forbidding = CHANGES[name]
    door.create(BASE)
    for evolution in sorted(forbidding):
        door.set_policy(evolution=evolution)
        assert door.refuses(change, door) == [("evolution", field)], evolution
    for evolution in sorted({"any", *EVERYONE} - forbidding):
        door.set_policy(evolution=evolution)
        before = door.table.version
        change(door)
        assert door.table.version == before + 1, evolution
        door.set_policy()
        door.restore(1)


def test_a_restore_is_judged_by_the_schema_it_brings(door):
    door.create(BASE)
    door.add(EXTRA)
    door.append([*BASE, EXTRA])
    door.set_policy(evolution="keep_readers")
    assert door.refuses(door.restore, 1) == [("evolution", "extra")]
    door.restore(2)


def test_denied_operations(door):
    door.set_policy(deny_operations=["overwrite", "restore"])
    door.create(BASE)
    door.append()
    assert door.refuses(door.overwrite, BASE) == [("deny_operations", None)]
    assert door.refuses(door.restore, 1) == [("deny_operations", None)]
    door.set_policy(deny_operations=["append"])
    assert door.refuses(door.append) == [("deny_operations", None)]
    door.overwrite(BASE)


@on_disk
def test_required_fields(door):
    door.set_policy(required_fields=["text", {"name": "id", "type": "int64", "nullable": False}])
    assert door.refuses(door.create, [EXTRA]) == [("required_fields", f) for f in ("text", "id")]
    assert door.refuses(door.create, [ID.with_type(pa.int32()), TEXT]) == [
        ("required_fields", "id")
    ]
    door.create([*BASE, EXTRA])
    assert door.refuses(door.drop, "text") == [("required_fields", "text")]
    assert door.refuses(door.loosen, "id") == [("required_fields", "id")]
    door.drop("extra")


@on_disk
def test_a_table_from_before_a_rule_can_be_mended_step_by_step(door):
    door.create([ID])
    door.set_policy(required_fields=["id", "text", "extra"])
    assert len(door.refuses(door.append, [ID])) == 2
    door.add(TEXT)
    assert door.refuses(door.drop, "text") == [("required_fields", "text")]
    door.add(EXTRA)
    door.append([*BASE, EXTRA])


@on_disk
def test_minimum_data_version(door):
    door.set_policy(min_data_version="2.1")
    assert door.refuses(door.create, BASE, version="2.0") == [("min_data_version", None)]
    door.create(BASE, version="2.2")
    door.append()
    door.set_policy(min_data_version="2.3")
    assert door.refuses(door.append) == [("min_data_version", None)]
    door.add(EXTRA)


@on_disk
def test_the_registry_of_extension_types(door):
    point = {"type": "struct", "children": [{"name": "x", "type": "double"}]}
    door.set_policy(extension_types={"x.bbox": ["fixed_size_list:float:4", point]})
    door.create(BASE)
    for wrong in [
        extension("x.rgba"),
        extension("x.bbox", pa.list_(pa.float32(), 3)),
        extension("x.bbox", pa.struct({"x": pa.float32()})),
        extension("x.bbox", pa.struct({"y": pa.float64()})),
    ]:
        assert door.refuses(door.add, wrong) == [("extension_types", "box")]
    door.add(extension("x.bbox"))
    door.add(extension("x.bbox", pa.struct({"x": pa.float64()})).with_name("point"))
    door.add(pa.field("document", pa.json_()))
    door.set_policy(on_table=True, extension_types="any")
    door.add(extension("x.rgba").with_name("colour"))


@on_disk
def test_allowed_conversions(route):
    route.create([ID, extension("x.bbox")])
    fields = [ID, extension("x.rgba")]
    conversions = [{"field": "box", "from": {"name": "x.rgba"}, "to": {"name": "x.bbox"}}]
    route.set_policy(allowed_conversions=[{"from": None, "to": "x.bbox"}])
    refusal = route.refuses(route.append, fields, conversions=conversions)
    assert refusal == [("allowed_conversions", "box")]
    route.set_policy(allowed_conversions=[{"from": "x.rgba", "to": "x.bbox"}])
    route.append(fields, conversions=conversions)


@on_disk
def test_a_lance_client_cannot_convert_even_where_policy_allows(daemon):
    door = new_door(LanceClient, daemon)
    door.create([ID, extension("x.rgba")])
    door.set_policy(allowed_conversions=[{"from": "x.rgba", "to": "x.bbox"}])
    with pytest.raises(OSError):
        door.dataset.open().update_field_metadata({"box": {"ARROW:extension:name": "x.bbox"}})
    assert door.events("refused")[0]["reason"] == "extension_mismatch"
    door.dataset.open().update_field_metadata({"box": {"unit": "pixel"}})


@on_disk
def test_a_required_input_schema(door):
    door.set_policy(require_input_schema=True)
    door.create(BASE)
    assert door.refuses(door.append) == [("require_input_schema", None)]
    if isinstance(door, CommitRoute):
        door.append(schema=pa.schema(BASE))
    else:
        door.dataset.open().delete("id = 1")
    door.overwrite(BASE)


def test_warn_mode_lets_it_through_and_records_it(door):
    door.create(BASE)
    door.set_policy(evolution="frozen", mode="warn")
    door.drop("text")
    assert door.table.open().schema.names == ["id"]
    (event,) = door.events("warned")
    assert [(each["rule"], each["field"]) for each in event["warnings"]] == [("evolution", "text")]
    door.set_policy(on_table=True, mode="enforce")
    assert door.refuses(door.add, TEXT) == [("evolution", "text")]


@on_disk
def test_a_refusal_lists_every_violation_with_its_source(route):
    route.create([*BASE, EXTRA])
    route.set_policy(evolution="keep_readers", deny_operations=["overwrite"])
    route.set_policy(on_table=True, required_fields=["text"])
    for dry_run in (True, False):
        reply = route.table.commit("overwrite", schema=pa.schema([ID]), dry_run=dry_run)
        refusal = reply.refused("policy_violation", 400)
        assert [(v["rule"], v.get("field"), v["set_at"]) for v in refusal["violations"]] == [
            ("deny_operations", None, route.namespace),
            ("evolution", "text", route.namespace),
            ("evolution", "extra", route.namespace),
            ("required_fields", "text", route.table.id),
        ]
        assert all(each["message"] in refusal["error"] for each in refusal["violations"])
    assert len(route.events("refused")) == 1


@on_disk
def test_the_schema_routes_of_the_protocol_obey_policy(route):
    route.create(BASE)
    route.set_policy(evolution="keep_readers")
    route.catalog("drop_columns", columns=["text"]).refused("policy_violation", 400)
    route.set_policy()
    route.catalog("drop_columns", columns=["text"]).ok()


@pytest.mark.parametrize("leave", ["drop", "deregister", "rename"])
@pytest.mark.parametrize("on_table", [False, True])
def test_a_name_holds_its_next_table_to_its_last(door, leave, on_table):
    door.create(BASE)
    door.set_policy(on_table, evolution="keep_readers")
    door.catalog(leave, **({"new_table_name": "old"} if leave == "rename" else {})).ok()
    assert door.refuses(door.create, [ID]) == [("evolution", "text")]
    door.create([*BASE, EXTRA])
    assert door.refuses(door.drop, "extra") == [("evolution", "extra")]


@on_disk
def test_leaving_twice_forgets_nothing_and_an_admin_can_start_afresh(route):
    route.create(BASE)
    route.set_policy(on_table=True, evolution="keep_readers")
    route.catalog("drop").ok()
    route.catalog("declare").ok()
    route.catalog("drop").ok()
    assert route.refuses(route.create, [ID]) == [("evolution", "text")]
    assert route.client.get(route.table.route("policy")).ok()["evolution"] == "keep_readers"
    route.set_policy(on_table=True)
    route.create([ID])


@on_disk
def test_dropping_the_namespace_forgets_nothing(route):
    route.create(BASE)
    route.set_policy(evolution="keep_readers")
    route.client.post(f"/v1/namespace/{route.namespace}/drop", {"behavior": "Cascade"}).ok()
    assert route.refuses(route.create, [ID]) == [("evolution", "text")]


def move(door, to):
    namespace, name = to.table.id.split("$")
    return door.catalog("rename", new_namespace_id=[namespace], new_table_name=name)


@on_disk
def test_a_table_cannot_be_changed_elsewhere_and_brought_back(route, daemon):
    lax = new_door(CommitRoute, daemon)
    route.create(BASE)
    route.set_policy(evolution="keep_readers")
    move(route, lax).ok()
    lax.drop("text")
    move(lax, route).refused("policy_violation", 400, says='"text" is dropped')
    location = lax.catalog("deregister").ok()["location"]
    route.catalog("register", location=location).refused("policy_violation", 400)
    lax.catalog("register", location=location).ok()
    lax.restore(1)
    move(lax, route).ok()


@on_disk
def test_own_rules_follow_a_rename_also_when_they_came_with_the_name(route, daemon):
    elsewhere = new_door(CommitRoute, daemon)
    route.create(BASE)
    route.set_policy(on_table=True, evolution="frozen")
    route.catalog("drop").ok()
    route.create(BASE)
    move(route, elsewhere).ok()
    assert elsewhere.refuses(elsewhere.drop, "text") == [("evolution", "text")]


def test_denied_catalog_changes(route, daemon):
    route.create(BASE)
    route.append()
    ranges = [{"start_version": 1, "end_version": 2}]
    route.set_policy(deny_operations=["drop", "delete_versions"])
    for reply in [
        route.catalog("drop"),
        route.catalog("deregister"),
        route.catalog("version/delete", ranges=ranges),
        move(route, new_door(CommitRoute, daemon)),
        route.client.post(f"/v1/namespace/{route.namespace}/drop", {"behavior": "Cascade"}),
    ]:
        assert reply.refused("policy_violation", 400)["violations"][0]["rule"] == "deny_operations"
    assert route.table.open(1).version == 1

    beside = CommitRoute(daemon, f"{route.namespace}$other")
    move(route, beside).ok()
    route.set_policy(deny_operations=["rename", "register"])
    move(beside, route).refused("policy_violation", 400, says="rename is denied")
    beside.catalog("version/delete", ranges=ranges).ok()
    location = beside.catalog("deregister").ok()["location"]
    route.catalog("register", location=location).refused("policy_violation", 400)


def test_the_nearest_setting_of_each_rule_wins_on_every_daemon(start_daemon):
    first, second = start_daemon(), start_daemon()
    table = second.table("a$b$t")
    table.create(pa.schema([*BASE, EXTRA]))
    table.commit("update_config", config={"warm": "yes"}).ok()
    first.client.put("/v1/namespace/$/policy", {"evolution": "any", "min_data_version": "2.0"}).ok()
    first.client.put("/v1/namespace/a/policy", {"evolution": "frozen"}).ok()
    table.commit("project", drop=["text"]).refused("policy_violation", says="namespace a)")
    shown = second.client.get(table.route("policy"))
    assert_documented("GET", "/v1/table/{id}/policy", shown)
    assert shown.json == {
        "version": 0,
        "effective": {
            "evolution": {"value": "frozen", "set_at": "a"},
            "min_data_version": {"value": "2.0", "set_at": "$"},
        },
    }
    first.client.put(table.route("policy"), {"evolution": "any"}).ok()
    table.commit("project", drop=["text"]).ok()
    first.client.put(table.route("policy"), {}).ok()
    table.commit("project", drop=["extra"]).refused("policy_violation")


@pytest.mark.parametrize("on_table", [False, True])
def test_no_update_is_lost(route, on_table):
    route.create(BASE)
    path = route.table.route("policy") if on_table else f"/v1/namespace/{route.namespace}/policy"

    def require(name):
        for _ in range(100):
            policy = route.client.get(path).ok()
            policy["required_fields"] = [*policy.get("required_fields", []), name]
            reply = route.client.put(path, policy)
            if reply.status == 200:
                return
            reply.refused("conflict", 409)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(require, "abcdef"))
    shown = route.client.get(path)
    assert (shown.json["version"], sorted(shown.json["required_fields"])) == (6, list("abcdef"))
    route.client.put(path, {}, {"If-Match": '"5"'}).refused("conflict", 409, says="version 6")
    assert route.client.put(path, {}, {"If-Match": shown.headers["etag"]}).ok()["version"] == 7


@on_disk
@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("", "line 1"),
        ("null", "expected an object"),
        ('{"evolution": "any",\n}', "line 2"),
        ({"evolutoin": "any"}, '"evolutoin"'),
        ({"evolution": "keep-readers"}, "evolution: "),
        ({"mode": True}, "mode: "),
        ({"deny_operations": "drop"}, "deny_operations: "),
        ({"deny_operations": ["drop", "truncate"]}, "deny_operations[1]: "),
        ({"required_fields": [{"type": "int64"}]}, "required_fields[0].name: "),
        ({"required_fields": [{"name": "a", "type": "integer"}]}, "required_fields[0].type: "),
        ({"min_data_version": 2.1}, "min_data_version: "),
        ({"extension_types": {"x": []}}, "extension_types.x: "),
        ({"extension_types": {"x": {"children": []}}}, "extension_types.x.type: "),
        ({"extension_types": "none"}, "extension_types: "),
        ({"allowed_conversions": [{"to": "x"}]}, "allowed_conversions[0]: "),
        ({"require_input_schema": "yes"}, "require_input_schema: "),
    ],
)
def test_a_mistake_is_refused_whole_and_named(route, body, place):
    before = route.set_policy(evolution="frozen")
    path = f"/v1/namespace/{route.namespace}/policy"
    route.client.put(path, body).refused("invalid_input", 400, says=place)
    assert route.client.get(path).ok() == before


@on_disk
def test_a_misspelt_table_gets_no_policy(route):
    route.client.put(route.table.route("policy"), {}).refused("table_not_found", 404)


@on_disk
@pytest.mark.parametrize(
    ("content", "reason"), [(b"{", "table_damaged"), (b'{"format": 99}', "unsupported_feature")]
)
def test_a_policy_that_cannot_be_read_stops_commits(start_daemon, warehouse, content, reason):
    daemon = start_daemon()
    daemon.client.put("/v1/namespace/$/policy", {"evolution": "frozen"}).ok()
    (record,) = warehouse.list("_catalog/policies")
    warehouse.write(record, content)
    daemon.table().commit("create", schema=pa.schema(BASE)).refused(reason, says="policies")
