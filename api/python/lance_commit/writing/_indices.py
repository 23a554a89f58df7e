"""Builds indices: one segment for each layout that the column's files have."""

import base64
import contextlib
import functools
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from lance import Index
from lance.optimize import OptimizeIndexTask, OptimizeIndices
from pyroaring import BitMap

from .. import messages
from ..arrow import _types
from ..errors import AlreadyExistsError, ConflictError, InvalidInputError
from ..protocol import _schema
from ..protocol._http import Json
from ..reading import _stored
from ..reading._version import Endpoint, Version
from ..reading._view import View
from . import _draft, _redo, _stale_text, _update_columns
from ._draft import Change, Commit, CommitOptions


def _details(type_url: str, value: bytes) -> Json:
    return {"type_url": type_url, "value": base64.b64encode(value).decode()}


def _from_index(index: Index) -> Json:
    segment = {
        "uuid": index.uuid,
        "name": index.name,
        "fields": index.fields,
        "covering_fields": index.covering_fields or [],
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
    index = messages.parse("Index", encoded)
    return {
        "uuid": str(uuid.UUID(bytes=index.uuid.bytes)),
        "fields": list(index.fields),
        "name": index.name,
        "dataset_version": index.dataset_version,
        "fragment_ids": list(BitMap.deserialize(index.fragment_bitmap)),
        "index_details": _details(index.details.type_url, index.details.value),
        "index_version": index.index_version,
        "created_at": index.created_at_ms,
        "files": [{"path": file.path, "size_bytes": file.size_bytes} for file in index.files],
        "covering_fields": list(index.covering_fields),
    }


def _is_dictionary(view: View, names: Sequence[str]) -> bool:
    kind = view.dataset.schema.field(names[0]).type
    for name in names[1:]:
        kind = kind.field(name).type if pa.types.is_struct(kind) else kind
    while _types.is_list(kind):
        kind = kind.value_type
    return bool(pa.types.is_dictionary(kind))


def _decode_dictionaries(change: Change, names: Sequence[str]) -> Commit:
    """Lance indexes no dictionary, so those fragments get the same values in a plain layout."""
    base = change.base
    views = base.views_of(names[:1]) if base.semantic else []
    fragment_ids = [i for view in views if _is_dictionary(view, names) for i in view.fragment_ids]
    if not fragment_ids:
        return Commit(base.number)
    schema = _types.map_types(pa.schema([base.schema.field(names[0])]), _types.default_layout)
    schema = base.file_schema(schema)
    return _update_columns.write_again(
        change, schema, fragment_ids, lambda i: _stored.physical(base, i, schema)
    )


def _build(change: Change, view: View, arguments: Mapping[str, Any]) -> Json:
    dataset = view.private_dataset()
    try:
        index = dataset.create_index_uncommitted(
            replace=True, fragment_ids=view.fragment_ids, **arguments
        )
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InvalidInputError(str(error)) from error
    change.files.written.append(f"_indices/{index.uuid}/")
    if any(file.path.startswith("staging/") for file in index.files or []):
        # A full-text index is built in parts, which become a segment by being merged.
        index = dataset.merge_existing_index_segments([index])
        change.files.written.append(f"_indices/{index.uuid}/")
    return _from_index(index)


def _can_keep(earlier: Version, version: Version) -> bool:
    """Whether segments that lost a race can be committed on a later version. Building them again
    would lose again, on a table that is compacted all the time. Where Lance defers remapping, a
    removed fragment stands for its successors, whose values we cannot vouch for."""
    defers = any(segment["name"] == "__lance_frag_reuse" for segment in version.info["indices"])
    return earlier.table_schema == version.table_schema and not defers


def _outdated(segment: Json, earlier: Version, version: Version) -> set[int]:
    """Its fragments that are gone from `version`, or have other values there."""
    if earlier is version:
        return set()
    paths = dict(_schema.paths(version.table_schema["fields"]))
    columns = {paths[i][0] for i in (*segment["fields"], *segment["covering_fields"])}
    same = _redo.unchanged(earlier, version, segment["fragment_ids"], columns.__contains__)
    return set(segment["fragment_ids"]) - same


def _without(segment: Json, outdated: set[int], version: Version) -> Json:
    """Lance passes over the addresses of a removed fragment only if the segment still lists it."""

    def is_listed(i: int) -> bool:
        is_gone = i not in version.view_by_fragment
        return i not in outdated or (is_gone and not version.info["stable_row_ids"])

    return {**segment, "fragment_ids": list(filter(is_listed, segment["fragment_ids"]))}


def create(
    endpoint: Endpoint, column: str, name: str, replace: bool, arguments: Mapping[str, Any]
) -> Commit:
    def names_in(version: Version) -> list[str]:
        if not replace and any(segment["name"] == name for segment in version.info["indices"]):
            raise AlreadyExistsError(f'the table has an index "{name}"; pass replace=True')
        return [node["name"] for node in _schema.require(version.table_schema, column)]

    built: list[tuple[Version, list[Json]]] = []  # from which version, and the segments
    left_out: set[int] = set()

    def build(change: Change, _: _redo.Redo) -> Commit:
        base, names = change.base, names_in(change.base)
        if not built or not _can_keep(built[0][0], base):
            change.files.discard()
            given = {"column": _schema.spell(names), "name": name, **arguments}
            built[:] = [(base, [_build(change, view, given) for view in base.views_of(names[:1])])]
        earlier, segments = built[0]
        left_out.clear()
        left_out.update(*(_outdated(segment, earlier, base) for segment in segments))
        segments = [_without(segment, left_out, base) for segment in segments]
        old = [segment["uuid"] for segment in base.info["indices"] if segment["name"] == name]
        return Commit(change.commit("create_index", new_indices=segments, removed_indices=old))

    _draft.run(endpoint, {}, lambda change: _decode_dictionaries(change, names_in(change.base)))
    done = _redo.run(endpoint, {}, None, build)
    if left_out:
        # The index exists now, so a lost race only leaves some rows to a later optimize_indices.
        with contextlib.suppress(ConflictError):
            return extend(endpoint, {"conflict_retries": 2})
    return done


def _indexed_fields(version: Version) -> dict[str, list[str]]:
    """By the name of each index but Lance's own, the names that lead to its field."""
    paths = dict(_schema.paths(version.table_schema["fields"]))
    segments = [s for s in version.info["indices"] if not s["name"].startswith("__")]
    return {segment["name"]: paths[segment["fields"][0]] for segment in segments}


def _add_segments(change: Change) -> Commit:
    segments = []
    for name, names in _indexed_fields(change.base).items():
        for view in change.base.views_of(names[:1]):
            # Merging segments on one view would drop the other views' rows from them.
            options = {"index_names": [name], "num_indices_to_merge": 0}
            dataset = view.private_dataset()
            tasks = OptimizeIndices.plan(dataset, options).tasks
            for task in [] if change.base.semantic and _is_dictionary(view, names) else tasks:
                wider, stale = _stale_text.widened(change.base, view, name, json.loads(task.json()))
                if result := OptimizeIndexTask.from_json(json.dumps(wider)).execute(dataset):
                    built = json.loads(result.json())
                    segment = _from_protobuf(bytes.fromhex(built["segment"]))
                    change.files.written.append(f"_indices/{segment['uuid']}/")
                    segments.append((segment, built["replaces"] + stale))
    if not segments:
        return Commit(change.base.number)
    new, old = [each for each, _ in segments], sorted({i for _, gone in segments for i in gone})
    return Commit(change.commit("create_index", new_indices=new, removed_indices=old))


def extend(endpoint: Endpoint, options: CommitOptions) -> Commit:
    """Adds a segment, with the index's own settings, for the fragments that an index lacks."""
    for names in _indexed_fields(endpoint.version()).values():
        _draft.run(endpoint, options, functools.partial(_decode_dictionaries, names=names))
    return _draft.run(endpoint, options, _add_segments)
