"""api/openapi.yaml says what the daemon does."""

import re

import pytest
from openapi_spec_validator import validate

from support.contract import OPENAPI_FILE, assert_documented, openapi, resolve, route_table
from support.daemon import REPOSITORY


def operations():
    """By method and path, each with the parameters that its path has in common."""
    found = {}
    for path, item in openapi()["paths"].items():
        for method, operation in resolve(item).items():
            if method in ("get", "put", "post", "delete", "patch"):
                parameters = resolve(item).get("parameters", []) + operation.get("parameters", [])
                found[method.upper(), path] = operation | {"parameters": parameters}
    return found


def test_the_document_is_valid_and_served(disk_daemon):
    validate(openapi())
    assert disk_daemon.client.get("/openapi.yaml").body == OPENAPI_FILE.read_bytes()
    assert openapi()["info"]["version"] == disk_daemon.client.get("/healthz").ok()["version"]


def test_the_document_has_the_routes_of_the_route_table():
    routes = sorted((route["method"], route["path"]) for route in route_table())
    assert routes == sorted(operations())


def test_parameters_and_security_match_the_route_table():
    documented, in_code = {}, {}
    for route in route_table():
        key = route["method"], route["path"]
        operation = operations().get(key, {"parameters": []})
        in_code[key] = {"public": route["scope"] == "public"}
        documented[key] = {"public": operation.get("security") == []}
        if route["query"] is not None:
            names = {p["name"] for p in map(resolve, operation["parameters"]) if p["in"] == "query"}
            in_code[key]["query"] = set(route["query"].split()) - {"delimiter"}
            documented[key]["query"] = names - {"delimiter"}
    assert documented == in_code


def test_every_reason_is_documented():
    statuses = re.findall(
        r'X\(STATUS_\w+, "(\w+)"\)', (REPOSITORY / "core/base/error.h").read_text()
    )
    documented = openapi()["components"]["schemas"]["Error"]["properties"]["reason"]["enum"]
    assert set(documented) == set(statuses) - {"ok", "needs_inputs", "skipped"}


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/v1/whoami"])
def test_the_daemons_replies_have_the_documented_shape(disk_daemon, path):
    reply = disk_daemon.client.get(path)
    assert reply.status == 200
    assert_documented("GET", path, reply)


def test_a_tables_replies_have_the_documented_shape(disk_daemon):
    table = disk_daemon.table()
    table.create({"id": [1, 2], "tags": [["a"], []]})
    table.open().create_scalar_index("id", "BTREE")
    table.open().delete("id = 1")
    fragments = table.write_fragments({"id": [3], "tags": [["b"]]})
    for status, reply in [
        (200, table.commit("append", fragments=fragments, dry_run=True)),
        (200, table.commit("append", fragments=fragments, key="k", message="more")),
        (200, table.commit("append", fragments=fragments, key="k", message="more")),
        (200, table.commit("project", rename={"tags": "labels"})),
        (400, table.commit("append", files=["missing.lance"])),
    ]:
        assert reply.status == status, reply
        assert_documented("POST", "/v1/table/{id}/commit", reply)
    for name, query in [("snapshot", {}), ("history", {}), ("diff", {"from": 1}), ("view", {})]:
        reply = table.client.get(table.route(name), **query)
        assert reply.status == 200, reply
        assert_documented("GET", f"/v1/table/{{id}}/{name}", reply)
