"""Builds the index segments that a compaction commits together with its new fragments.

An index holds row addresses, so the fragments get their ids beforehand, from a reservation. Lance
then extends each index as usual, on a manifest that lists just those fragments and is never
stored. For a vector index it lists one covered fragment too."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from lance.fragment import DataFile
from lance.optimize import OptimizeIndices
from lance.schema import LanceSchema

from .. import messages
from ..errors import PolicyViolationError
from ..protocol import _manifest
from ..protocol._http import Json
from ..reading._version import Version
from . import _groups, _indices
from ._draft import Change


def index_names(version: Version) -> list[str]:
    names = dict.fromkeys(segment["name"] for segment in version.info["indices"])
    return [name for name in names if not name.startswith("__")]


def _layouts(version: Version, schema: pa.Schema) -> dict[int, str]:
    """By field id, the types with which a view describes files that were written as `schema`."""
    written = LanceSchema.from_pyarrow(schema)
    pickled: Any = written.__reduce__()  # the one way to a field's type name
    fields = [messages.parse("Field", encoded) for encoded in pickled[1][1:]]
    types = {field.id: field.logical_type for field in fields}

    def pair(ours: Sequence[Json], theirs: Sequence[Any]) -> Iterator[tuple[int, str]]:
        for node, field in zip(ours, theirs, strict=False):
            if node["type"] not in ("json", "blob"):  # which Lance stores in a form of its own
                yield node["id"], types[field.id()]
                yield from pair(node.get("children", []), field.children())

    return dict(pair(version.table_schema["fields"], written.fields()))


@dataclass(frozen=True)
class NewFragments:
    """Those of a compaction, once they have their ids."""

    by_id: Mapping[int, Json]  # with their files' fields, as a manifest has them
    layouts: Mapping[int, str]


def _reserve(change: Change, count: int) -> list[int]:
    body = {"operation": "reserve_fragments", "num_fragments": count}
    body["table_uid"] = change.base.info["table_uid"]
    return list(change.endpoint.commit(body, uuid.uuid4().hex)["fragment_ids"])


def number(
    change: Change, groups: Sequence[Json], written: pa.Schema | None
) -> NewFragments | None:
    """Gives the groups' new fragments reserved ids. `written` is the schema of their files, unless
    Lance's own compaction wrote them. None if the table's policy allows no reservation."""
    base, fragments = change.base, [f for group in groups for f in group["new_fragments"]]
    try:
        fragment_ids = _reserve(change, len(fragments)) if fragments else []
    except PolicyViolationError:
        return None
    for fragment, fragment_id in zip(fragments, fragment_ids, strict=True):
        fragment["id"] = fragment_id
    if written is None:
        return NewFragments({fragment["id"]: fragment for fragment in fragments}, {})
    view, layouts = base.views[0], _layouts(base, written) if base.semantic else {}
    dataset = view.open_edited(_manifest.with_fragments(view.manifest, [], layouts))

    def described(fragment: Json) -> Json:
        file = DataFile.create(dataset, fragment["files"][0]["path"])
        return {**fragment, "files": [{**vars(file), "path": file.path}]}

    return NewFragments({fragment["id"]: described(fragment) for fragment in fragments}, layouts)


def _extend(change: Change, version: Version, name: str, manifest: bytes) -> Iterator[Json]:
    dataset = version.views[0].open_edited(manifest)
    options = {"index_names": [name], "num_indices_to_merge": 0}
    for task in OptimizeIndices.plan(dataset, options).tasks:
        if result := task.execute(dataset):
            segment = _indices._from_protobuf(bytes.fromhex(json.loads(result.json())["segment"]))
            change.files.written.append(f"_indices/{segment['uuid']}/")
            yield {**segment, "dataset_version": version.number}


def _anchor(version: Version, name: str, groups: Sequence[Json]) -> int | None:
    """A fragment that the index covers. Without one in the manifest, Lance would take a vector
    index for empty and train another model, with other settings, on the new fragments alone."""
    # A manifest may not have a stable row id twice.
    stable = version.info["stable_row_ids"]
    leaving = {old["id"] for group in groups for old in group["old_fragments"]} if stable else set()
    segments = [segment for segment in version.info["indices"] if segment["name"] == name]
    if "Vector" not in (segments[-1].get("index_details") or {}).get("type_url", "Vector"):
        return None  # a scalar index has no model
    covered = (i for segment in reversed(segments) for i in segment["fragment_ids"] or ())
    return next((i for i in covered if i in version.view_by_fragment and i not in leaving), None)


def build(
    change: Change, version: Version, groups: Sequence[Json], new: NewFragments
) -> list[Json]:
    """For each index of `version`, segments for the new fragments that it does not follow into."""
    segments: list[Json] = []
    following = _groups.following_segments(version)
    for name in index_names(version):
        followed = {i for other, fragment_ids in following if other == name for i in fragment_ids}
        fragments = [
            new.by_id[fragment["id"]]
            for group in groups
            if followed.isdisjoint(old["id"] for old in group["old_fragments"])
            for fragment in group["new_fragments"]
        ]
        if fragments:
            anchor = _anchor(version, name, groups)
            view = version.views[0] if anchor is None else version.view_by_fragment[anchor]
            manifest = _manifest.with_fragments(view.manifest, fragments, new.layouts, anchor)
            segments += _extend(change, version, name, manifest)
    return segments
