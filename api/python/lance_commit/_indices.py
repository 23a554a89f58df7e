"""Builds indices: one segment for each layout that the column's files have."""

import base64
import json
import uuid
from collections.abc import Mapping
from typing import Any

from lance import Index
from lance.optimize import OptimizeIndices
from pyroaring import BitMap

from . import _schema, _wire
from ._draft import Change, Commit
from ._http import Json
from ._version import View
from .errors import AlreadyExistsError, InvalidInputError


def _details(type_url: str, value: bytes) -> Json:
    return {"type_url": type_url, "value": base64.b64encode(value).decode()}


def _from_index(index: Index) -> Json:
    segment = {
        "uuid": index.uuid,
        "name": index.name,
        "fields": index.fields,
        "covering_fields": index.covering_fields,
        "fragment_ids": list(index.fragment_ids),
        "dataset_version": index.dataset_version,
        "index_version": index.index_version,
        "files": [{"path": f.path, "size_bytes": f.size_bytes} for f in index.files or []],
    }
    if index.index_details:
        segment["index_details"] = _details(*index.index_details)
    if index.created_at:
        segment["created_at"] = int(index.created_at.timestamp() * 1000)
    return segment


def _from_protobuf(encoded: bytes) -> Json:
    """pylance shows a segment that it built to extend an index only as an IndexMetadata."""
    index = _wire.Message(encoded)
    details = _wire.Message(index.data(6))
    files = [_wire.Message(file) for file in index.all(10)]
    return {
        "uuid": str(uuid.UUID(bytes=_wire.Message(index.data(1)).data(1))),
        "fields": _wire.packed(index.data(2)),
        "name": index.text(3),
        "dataset_version": index.number(4),
        "fragment_ids": list(BitMap.deserialize(index.data(5))),
        "index_details": _details(details.text(1), details.data(2)),
        "index_version": index.number(7),
        "created_at": index.number(8),
        "files": [{"path": file.text(1), "size_bytes": file.number(2)} for file in files],
        "covering_fields": _wire.packed(index.data(11)),
    }


def _build(change: Change, view: View, arguments: Mapping[str, Any]) -> Json:
    try:
        index = view.dataset.create_index_uncommitted(
            replace=True, fragment_ids=view.fragment_ids, **arguments
        )
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InvalidInputError(str(error)) from error
    change.files.written.append(f"_indices/{index.uuid}/")
    if any(file.path.startswith("staging/") for file in index.files or []):
        # A full-text index is built in parts, which become a segment by being merged.
        index = view.dataset.merge_existing_index_segments([index])
        change.files.written.append(f"_indices/{index.uuid}/")
    return _from_index(index)


def create(
    change: Change, column: str, name: str | None, replace: bool, arguments: Mapping[str, Any]
) -> Commit:
    base = change.base
    names = [node["name"] for node in _schema.require(base.table_schema, column)]
    name = name or f"{column}_idx"
    replaced = [segment["uuid"] for segment in base.info["indices"] if segment["name"] == name]
    if replaced and not replace:
        raise AlreadyExistsError(
            f'the table has an index "{name}"; pass replace=True to rebuild it'
        )
    arguments = {"column": _schema.spell(names), "name": name, **arguments}
    segments = [_build(change, view, arguments) for view in base.views_of(names[:1])]
    return Commit(change.commit("create_index", new_indices=segments, removed_indices=replaced))


def extend(change: Change) -> Commit:
    """Adds a segment, with the index's own settings, for the fragments that an index lacks."""
    base, segments, replaced = change.base, [], []
    columns = {
        field_id: node["name"]
        for node in base.table_schema["fields"]
        for field_id in _schema.ids_within(node)
    }
    indices = {
        s["name"]: s["fields"] for s in base.info["indices"] if not s["name"].startswith("__")
    }
    for name, field_ids in indices.items():
        for view in base.views_of([columns[field_id] for field_id in field_ids]):
            # Merging segments on one view would drop the other views' rows from them.
            options = {"index_names": [name], "num_indices_to_merge": 0}
            for task in OptimizeIndices.plan(view.dataset, options).tasks:
                if result := task.execute(view.dataset):
                    built = json.loads(result.json())
                    segments.append(_from_protobuf(bytes.fromhex(built["segment"])))
                    replaced += built["replaces"]
                    change.files.written.append(f"_indices/{segments[-1]['uuid']}/")
    if not segments:
        return Commit(base.number)
    return Commit(change.commit("create_index", new_indices=segments, removed_indices=replaced))
