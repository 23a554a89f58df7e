"""The two statements of the HTTP API: the binary's route table and api/openapi.yaml."""

import functools
import json

import jsonschema
import yaml

from support.daemon import REPOSITORY, run_cli

OPENAPI_FILE = REPOSITORY / "api/openapi.yaml"


@functools.cache
def route_table():
    return json.loads(run_cli("routes").stdout)


@functools.cache
def openapi():
    return yaml.load(OPENAPI_FILE.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def resolve(node):
    """Follows a $ref, if the node is one."""
    while "$ref" in node:
        keys = node["$ref"].removeprefix("#/").split("/")
        node = functools.reduce(lambda parent, key: parent[key], keys, openapi())
    return node


def assert_documented(method, path, reply):
    """Asserts that a JSON reply has the shape that the document gives for the route."""
    responses = resolve(openapi()["paths"][path])[method.lower()]["responses"]
    response = resolve(responses.get(str(reply.status)) or responses["default"])
    schema = response["content"]["application/json"]["schema"]
    validator = jsonschema.Draft202012Validator(schema | {"components": openapi()["components"]})
    validator.validate(reply.json)
