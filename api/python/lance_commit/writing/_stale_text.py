"""Keeps a full-text index from finding a fragment's old text.

When an indexed column is rewritten in place, the fragment leaves the segment's coverage, but
its old words stay in the segment's files. Without stable row ids, Lance passes over them only
while no segment of the index covers the fragment. With a new segment beside the old one, a
search would find those rows twice, and by words that they no longer have. So the old segment is
built again too."""

import functools
from collections.abc import Sequence

import numpy as np

from ..protocol._http import Json
from ..protocol._rows import integers
from ..protocol._storage import Store
from ..reading._version import Version
from ..reading._view import View


@functools.lru_cache(maxsize=256)
def _fragments_in(store: Store, paths: tuple[str, ...]) -> frozenset[int]:
    """Those of the rows in a segment's lists of documents, which never change."""
    found: set[int] = set()
    for path in paths:
        for batch in (
            store.client.open_reader(path, columns=["_rowid"])
            .read_all(batch_size=1 << 16)
            .to_batches()
        ):
            found.update(np.unique(integers(batch["_rowid"]) >> 32).tolist())
    return frozenset(found)


def _may_hold(version: Version, segment: Json, fragment_ids: Sequence[int]) -> bool:
    lists = [file["path"] for file in segment["files"] if file["path"].endswith("docs.lance")]
    if not lists or segment.get("base_id") is not None:
        # An old release's, or another branch's. A rewritten column leaves a second file behind.
        return any(len(version.fragment(i).metadata.files) > 1 for i in fragment_ids)
    store = version.endpoint.store(version.location, version.storage_options)
    paths = tuple(f"_indices/{segment['uuid']}/{path}" for path in lists)
    return not _fragments_in(store, paths).isdisjoint(fragment_ids)


def widened(version: Version, view: View, name: str, task: Json) -> tuple[Json, list[str]]:
    """For one of Lance's tasks that adds a segment: the task with the fragments of the segments
    that must go, and those segments' uuids."""
    stale = [
        segment
        for segment in version.info["indices"]
        if segment["name"] == name
        and not version.info["stable_row_ids"]
        and (segment.get("index_details") or {})
        .get("type_url", "")
        .endswith("InvertedIndexDetails")
        and task["fragments"]
        and _may_hold(version, segment, task["fragments"])
    ]
    covered = {i for segment in stale for i in segment["fragment_ids"]} & {*view.fragment_ids}
    fragments = sorted({*task["fragments"], *covered})
    return {**task, "fragments": fragments}, [segment["uuid"] for segment in stale]
