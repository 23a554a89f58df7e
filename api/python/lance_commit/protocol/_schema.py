"""Between Arrow schemas and the daemon's JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from lance.schema import LanceSchema

from .. import messages
from ..arrow import _extensions, _types
from ..arrow._types import EXTENSION_METADATA, EXTENSION_NAME
from ..errors import InvalidInputError, without_source_lines
from ..filters import _sqltext
from ._http import Json

_PRIMARY_KEY = "lance-schema:unenforced-primary-key"
_VIEW_NAMES = {pa.string_view().id: "string_view", pa.binary_view().id: "binary_view"}


def _name_views(field: pa.Field, node: Json) -> None:
    """Lance spells a view as its plain layout; the daemon records the difference."""
    node["type"] = _VIEW_NAMES.get(field.type.id, node["type"])
    for child, below in zip(_types.children(field.type), node.get("children", []), strict=False):
        _name_views(child, below)


def to_json(schema: pa.Schema) -> Json:
    """`schema` in the logical types that Lance's writer gives it."""
    try:
        plain = LanceSchema.from_pyarrow(_types.map_types(schema, _types.without_view))
    except (ValueError, OSError) as error:
        raise InvalidInputError(
            f"Lance cannot store this schema: {without_source_lines(str(error))}"
        ) from error
    nodes: dict[int, Json] = {-1: {}}
    pickled: Any = plain.__reduce__()  # the only way to its Field messages
    for encoded in pickled[1][1:]:
        field = messages.parse("Field", encoded)
        node = {"name": field.name, "type": field.logical_type, "nullable": field.nullable}
        if field.metadata:
            node["metadata"] = {entry.key: entry.value.decode() for entry in field.metadata}
        nodes[field.id] = node
        nodes[field.parent_id].setdefault("children", []).append(node)
    fields = nodes[-1].get("children", [])
    for top, node in zip(schema, fields, strict=True):
        _name_views(top, node)
    metadata = {key.decode(): value.decode() for key, value in (schema.metadata or {}).items()}
    return {"fields": fields, "metadata": metadata}


def as_request(node: Json) -> Json:
    """A field of a snapshot, without what only replies have."""
    kept = {key: value for key, value in node.items() if key != "output_encoding"}
    if "children" in node:
        kept["children"] = [as_request(child) for child in node["children"]]
    return kept


def spell(names: Sequence[str]) -> str:
    """The path of a field, as the daemon reads it."""
    return ".".join(n if re.fullmatch(r"\w+", n) else _sqltext.quote([n]) for n in names)


def find(schema: Json, path: str) -> list[Json]:
    """The fields from the top down to the one at `path`; none if there is no such field."""
    nodes, trail = schema["fields"], []
    whole = any(node["name"] == path for node in nodes)
    for name in [path] if whole else _sqltext.split_path(path):
        node = next((node for node in nodes if node["name"] == name), None)
        if node is None:
            return []
        trail.append(node)
        nodes = node.get("children", [])
    return trail


def require(schema: Json, path: str) -> list[Json]:
    if trail := find(schema, path):
        return trail
    known = ", ".join(node["name"] for node in schema["fields"])
    raise InvalidInputError(f'the table has no field "{path}"; it has {known}', {"field": path})


def primary_key(schema: Json) -> list[str]:
    """The columns with Lance's mark for it, which nothing enforces."""
    marks = {n["name"]: n.get("metadata", {}).get(_PRIMARY_KEY, "") for n in schema["fields"]}
    return [name for name, mark in marks.items() if mark.lower() in ("true", "1", "yes")]


def paths(nodes: Sequence[Json]) -> Iterator[tuple[int, list[str]]]:
    """The id of each field at any depth, and the names that lead to it."""
    for node in nodes:
        yield node["id"], [node["name"]]
        for field_id, below in paths(node.get("children", [])):
            yield field_id, [node["name"], *below]


def _respelled(field: pa.Field, node: Json | None) -> pa.Field:
    if node is None or _types.is_blob(field):
        return field
    inner = map(_respelled, _types.children(field.type), _types.child_nodes(field, node))
    field = field.with_type(_types.with_children(field.type, list(inner)))
    entries = {key.encode(): value.encode() for key, value in node.get("metadata", {}).items()}
    name, metadata = (entries.get(key, b"") for key in (EXTENSION_NAME, EXTENSION_METADATA))
    return _extensions.respelled(field, name, metadata) if name else field


def respelled(schema: pa.Schema, table: Json) -> pa.Schema:
    """With the table's own bytes for each extension that Arrow holds equal to the table's."""
    nodes = {node["name"]: node for node in table["fields"]}
    return pa.schema([_respelled(f, nodes.get(f.name)) for f in schema], schema.metadata)


def _fit(field: pa.Field, node: Json | None) -> pa.Field:
    if node is None or _types.is_blob(field):
        return field if node is None else field.with_nullable(node.get("nullable", True))
    fitted = []
    for child, below in zip(
        _types.children(field.type), _types.child_nodes(field, node), strict=True
    ):
        fitted.append(_fit(child.with_name(below["name"]) if below else child, below))
    if pa.types.is_struct(field.type):
        places = {child["name"]: at for at, child in enumerate(node.get("children", []))}
        fitted.sort(key=lambda member: places.get(member.name, len(places)))
    kind = _types.with_children(field.type, fitted)
    return field.with_type(kind).with_nullable(node.get("nullable", True))


def fit(schema: pa.Schema, table: Json) -> pa.Schema:
    """The input with the table's nullability, order of struct members and names for list items,
    which differ between Arrow's producers. Types and extensions stay."""
    nodes = {node["name"]: node for node in table["fields"]}
    return respelled(pa.schema([_fit(field, nodes.get(field.name)) for field in schema]), table)
