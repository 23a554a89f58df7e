"""Commits as people send them, and commits that are wrong."""

import json
from pathlib import Path

import pytest

from support import operations as ops
from support.manifests import manifest_path
from support.operations import column, fill, numbered
from support.table import plain

on_disk = pytest.mark.stores("disk")


def post(table, body, content_type="application/json"):
    headers = {"Content-Type": content_type} if content_type else {}
    return table.client.post(table.route("commit"), body, headers)


@on_disk
@pytest.mark.parametrize(
    ("spell", "content_type"),
    [
        (lambda text: "\ufeff" + text, "application/json"),
        (lambda text: f"\r\n{text}\r\n".replace("\n ", "\r\n\t"), "application/json"),
        (str, "application/x-www-form-urlencoded"),
        (str, "Application/JSON; charset=UTF-8"),
        (str, "text/plain"),
        (str, None),
    ],
)
def test_a_body_is_taken_as_people_send_it(table, spell, content_type):
    fill(table)
    body = {"files": [table.write_file(numbered(8, 9))], "message": "a+b&c=é %41"}
    body |= {"read_version": None, "operation": "append"}
    post(table, spell(json.dumps(body, indent=1, ensure_ascii=False)), content_type).ok()
    assert column(table) == [*range(9)]
    assert table.history()["versions"][0]["message"] == body["message"]


@on_disk
@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("", "empty"),
        ("[]", "object"),
        ("{}", "operation"),
        ('{"operation": "append",\n "files": ["a",]}', "line 2"),
        ('{"operation": "append", "files": []} {}', "line 1"),
        ('{"operation": "append", "files": [], "files": []}', "duplicate"),
        ('{"operation": "append", "operation": "update"}', "duplicate"),
        ('{"operation": "apend"}', "append"),
        ('{"operation": "append", "file": []}', 'unknown key "file"'),
        ('{"operation": "append", "version": 1}', 'unknown key "version"'),
        ('{"operation": "append", "files fragments": []}', 'unknown key "files fragments"'),
        ('{"operation": "append", "": []}', 'unknown key ""'),
        ('{"operation": "append"}', "files"),
        ('{"operation": "append", "files": "a.lance"}', "files: expected an array"),
        ('{"operation": "append", "files": [7]}', "files[0]"),
        ('{"operation": "append", "files": [null]}', "files[0]"),
        ('{"operation": "append", "files": ["a\\u0000.lance"]}', ""),
        ('{"operation": "append", "fragments": ["a.lance"]}', '"files"'),
        ('{"operation": "append", "fragments": [{"files": []}]}', "no data file"),
        ('{"operation": "delete", "read_version": -1}', "read_version"),
        ('{"operation": "delete", "read_version": 1.5}', "read_version"),
        ('{"operation": "delete", "read_version": 18446744073709551617}', "too big"),
        ('{"operation": "delete", "read_version": 1, "deleted_fragment_ids": [null]}', "ids[0]"),
        ('{"operation": "delete", "read_version": 1, "deleted_fragment_ids": [4294967296]}', "[0]"),
        ('{"operation": "delete", "read_version": 1, "deleted_fragment_ids": [9]}', "fragment 9"),
        ('{"operation": "overwrite", "schema": {"fields": []}}', "no fields"),
        ('{"operation": "overwrite", "schema": {"fields": [{"name": "a", "type": "x"}]}}', "type"),
        (b'{"operation": "append", "files": ["\xe9"]}', "line 1"),
    ],
)
def test_a_malformed_commit_is_refused_with_the_place(table, body, says):
    table.commit("create", schema=numbered(0, 1).schema).ok()
    error = post(table, body).refused("invalid_input", 400, says)
    assert (error["retryable"], table.version) == (False, 1)


def misspellings(value):
    """Each copy of `value` with one key misspelt, and that key."""
    if isinstance(value, list):
        for i, item in enumerate(value):
            for key, wrong in misspellings(item):
                yield key, [*value[:i], wrong, *value[i + 1 :]]
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name, {f"{k}z" if k == name else k: v for k, v in value.items()}
            if name not in ("metadata", "updated_fragment_offsets"):
                yield from ((key, value | {name: wrong}) for key, wrong in misspellings(item))


@on_disk
def test_a_misspelt_key_is_an_error_at_any_depth(table):
    dataset = fill(table, enable_stable_row_ids=True)
    for op in [
        ops.upsert(dataset, numbered(3, 4)),
        ops.new_column(dataset, "w"),
        ops.new_index(dataset, "v"),
        ops.compaction(dataset),
        ops.replacement(table, dataset, 0, {"v": [1, 2, 3, 4]}),
    ]:
        name, keys = ops.json_form(op)
        body = {"operation": name, "read_version": 1} | plain(keys)
        table.client.post(table.route("commit"), body, dry_run=True).ok()
        for key, wrong in misspellings(body):
            post(table, wrong).refused("invalid_input", 400, key)
    table.client.post(table.route("commit"), body, dryrun=True).refused("invalid_input", 400)
    assert table.version == 1


@on_disk
def test_damaged_protobuf_is_refused(table):
    whole = ops.protobuf_form(table, ops.deletion(fill(table), "id = 0"), 1)
    for body in [b'{"operation": "delete"}', *(whole[:size] for size in range(0, len(whole), 7))]:
        ops.post_protobuf(table, body).refused("invalid_input", 400)
    assert table.version == 1


@pytest.mark.parametrize(
    "id",
    ["..", "..$x", "a$..$b", "%2e%2e", "..%2Fx", "a%2Fb", "%252e%252e", "a%5Cb", "a%00", "a$$b"],
)
def test_an_id_cannot_leave_the_warehouse(client, id):
    body = {"operation": "create", "schema": {"fields": [{"name": "a", "type": "int8"}]}}
    reply = client.post(f"/v1/table/{id}/commit", body)
    assert reply.status in (400, 404), reply
    assert reply.json["error"]


def test_a_path_cannot_leave_the_table(table, new_table):
    fill(table)
    other = new_table()
    name = other.write_file(numbered(8, 9))
    for path in [
        f"../../{other.path}/data/{name}",
        f"%2e%2e/%2e%2e/{other.path}/data/{name}",
        f"..\\..\\{other.path}\\data\\{name}",
        f"{other.location}/data/{name}",
        f"file://{other.location}/data/{name}",
        "",
        ".",
        "x" * 5000,
    ]:
        table.commit("append", files=[path]).refused("invalid_input", 400)
    assert table.version == 1


@pytest.mark.parametrize(
    "name", ["sub/a.lance", "é.lance", "a#1.lance", "a%20.lance", "a[0].lance"]
)
def test_a_name_that_lance_could_not_open_is_refused(table, name):
    fill(table)
    content = table.warehouse.read(f"{table.path}/data/{table.write_file(numbered(8, 9))}")
    table.warehouse.write(f"{table.path}/data/{name}", content)
    table.commit("append", files=[name]).refused("invalid_input", 400, "could not open")


def test_other_unusual_names_are_taken(table):
    fill(table)
    content = table.warehouse.read(f"{table.path}/data/{table.write_file(numbered(8, 9))}")
    names = ["part 1 (copy).lance", "day=2020-01-02T03:04+05,a&b;c@d!$'"]
    for name in names:
        table.warehouse.write(f"{table.path}/data/{name}", content)
    table.commit("append", files=names).ok()
    assert column(table) == [*range(9), 8]


@on_disk
def test_a_symbolic_link_leads_nowhere(table, new_table, tmp_path):
    held = fill(table).get_fragment(0).data_files()[0].path
    data = Path(table.location, "data")
    (data / table.write_file(numbered(8, 9))).rename(tmp_path / "outside.lance")
    (data / "out.lance").symlink_to(tmp_path / "outside.lance")
    (data / "again.lance").symlink_to(held)
    for name in ("out.lance", "again.lance"):
        table.commit("append", files=[name]).refused("file_mismatch", 400, name)

    linked_data, linked_table = new_table(), new_table()
    schema = numbered(0, 1).schema
    linked_data.commit("create", schema=schema).ok()
    Path(linked_data.location, "data").symlink_to(tmp_path)
    linked_data.commit("append", files=["outside.lance"]).refused("file_mismatch", 400)
    Path(linked_table.location).symlink_to(tmp_path)
    assert linked_table.commit("create", schema=schema).status in (400, 403)
    assert [path.name for path in tmp_path.iterdir()] == ["outside.lance"]


DAMAGE = {
    "empty": lambda manifest: b"",
    "cut": lambda manifest: manifest[:-20],
    "noise": lambda manifest: b"\xff" * (len(manifest) - 16) + manifest[-16:],
    "another version's": lambda manifest: manifest,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_table_fails_alone_and_recovers(table, new_table, damage):
    fill(table)
    file = table.write_file(numbered(8, 9))
    manifest = table.warehouse.read(manifest_path(table, 1))
    table.warehouse.write(manifest_path(table, 2), DAMAGE[damage](manifest))
    before = table.objects()
    table.commit("append", files=[file]).refused("table_damaged", 409, "2")
    table.client.get(table.route("snapshot")).refused("table_damaged", 409)
    assert table.objects() == before
    assert fill(new_table()).count_rows() == 8

    table.warehouse.delete(manifest_path(table, 2))
    assert table.commit("append", files=[file]).ok()["version"] == 2


def test_a_damaged_deletion_file_stops_only_what_needs_it(table):
    dataset = fill(table)
    first, second = (ops.deletion(dataset, f"id = {id}") for id in (0, 1))
    ops.commit_with_lance(table, first, 1)
    table.warehouse.write(f"{table.path}/{table.open().get_fragment(0).deletion_file()}", b"noise")
    ops.send(table, second, 1).refused("table_damaged", 409, "fragment 0")
    ops.send(table, ops.deletion(dataset, "id = 5"), 1).ok()


@on_disk
def test_json_nested_without_end_is_refused(table):
    post(table, '{"operation": "create", "schema": ' + "[" * 100_000).refused("invalid_input", 400)
