"""Gives one index one new segment for each view: for chosen fragments, or in place of chosen
segments. Lance would choose by itself, so the task that it plans is narrowed before it runs."""

import json
from collections.abc import Callable, Collection, Sequence

from lance.optimize import OptimizeIndexTask, OptimizeIndices

from ..protocol._http import Json
from ..reading._version import Endpoint
from ..reading._view import View
from . import _draft, _indices, _stale_text
from ._draft import Change, Commit, CommitOptions

# Our own key in a task: the uuids of the segments whose fragments it indexes anew.
_REBUILT = "rebuilt_segments"


def _uuid_of(encoded: str) -> str:
    return str(_indices._from_protobuf(bytes.fromhex(encoded))["uuid"])


def _build(
    change: Change, name: str, merged: int, narrow: Callable[[View, Json], Json | None]
) -> Commit:
    base, new, old = change.base, [], []
    if (names := _indices._indexed_fields(base).get(name)) is None:
        return Commit(base.number)
    for view in base.views_of(names[:1]):
        if base.semantic and _indices._is_dictionary(view, names):
            continue
        dataset = view.private_dataset()
        options = {"index_names": [name], "num_indices_to_merge": merged}
        for planned in OptimizeIndices.plan(dataset, options).tasks:
            if (task := narrow(view, json.loads(planned.json()))) is None:
                continue
            rebuilt = task.pop(_REBUILT, [])
            task, stale = _stale_text.widened(base, view, name, task)
            if result := OptimizeIndexTask.from_json(json.dumps(task)).execute(dataset):
                built = json.loads(result.json())
                new.append(_indices._from_protobuf(bytes.fromhex(built["segment"])))
                change.files.written.append(f"_indices/{new[-1]['uuid']}/")
                old += [each for each in {*built["replaces"], *stale, *rebuilt} if each not in old]
    if not new:
        return Commit(base.number)
    return Commit(change.commit("create_index", new_indices=new, removed_indices=old))


def add(
    endpoint: Endpoint, name: str, fragment_ids: Collection[int], options: CommitOptions
) -> Commit:
    """Extends the index to those of the fragments that it lacks."""
    wanted = set(fragment_ids)

    def narrow(_: View, task: Json) -> Json | None:
        fragments = [i for i in task["fragments"] if i in wanted]
        return {**task, "fragments": fragments} if fragments else None

    if names := _indices._indexed_fields(endpoint.version()).get(name):
        _draft.run(endpoint, options, lambda change: _indices._decode_dictionaries(change, names))
    return _draft.run(endpoint, options, lambda change: _build(change, name, 0, narrow))


def merge(endpoint: Endpoint, name: str, uuids: Sequence[str], options: CommitOptions) -> Commit:
    """Joins those of the segments that are still there."""

    def work(change: Change) -> Commit:
        live = change.base.view_by_fragment.keys()
        covered = {
            segment["uuid"]: live & set(segment["fragment_ids"])
            for segment in change.base.info["indices"]
            if segment["uuid"] in uuids
        }

        def narrow(view: View, task: Json) -> Json | None:
            # A merge on one view would drop the rows that a segment has in another.
            here = set(view.fragment_ids)
            chosen = [
                segment
                for segment in task["old_segments"]
                if (ids := covered.get(_uuid_of(segment))) and ids <= here
            ]
            if len(chosen) < 2:
                return None
            return {**task, "fragments": [], "old_segments": chosen, "reference": chosen[-1]}

        def rows(segment: str) -> int:
            return sum(change.base.fragment(i).physical_rows for i in covered[_uuid_of(segment)])

        def rebuilding(view: View, planned: Json) -> Json | None:
            if (task := narrow(view, planned)) is None:
                return None
            model, chosen = max(task["old_segments"], key=rows), map(_uuid_of, task["old_segments"])
            task |= {"old_segments": [model], "reference": model, _REBUILT: list(chosen)}
            fragments = sorted(i for each in task[_REBUILT] for i in covered[each])
            return {**task, "fragments": fragments, "num_indices_to_merge": 0}

        count = len(change.base.info["indices"])
        try:
            return _build(change, name, count, narrow)
        except (OSError, RuntimeError, ValueError) as error:
            if "segments do not share" not in str(error):
                raise
        # Vector segments that were trained apart. Their rows are read again, and get the model of
        # the segment that has the most.
        return _build(change, name, count, rebuilding)

    return _draft.run(endpoint, options, work)
