"""Chooses the groups of fragments that a compaction rewrites. Each is a list of ascending ids."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import lance
from lance.optimize import Compaction, CompactionOptions

from ..arrow import _types
from ..errors import InvalidInputError
from ..protocol import _manifest
from ..protocol._rows import RowSet
from ..reading import _stored
from ..reading._version import Version
from . import _pages
from ._storable import Dictionaries

Group = list[int]


def following_segments(version: Version) -> list[tuple[str, set[int]]]:
    """The name and the fragments of each index segment that holds stable row ids. Such a segment
    goes on covering rows that are compacted, so it must cover all of a group or none."""
    return [
        (segment["name"], set(segment["fragment_ids"] or ()))
        for segment in version.info["indices"]
        if version.info["stable_row_ids"]
        and not segment.get("holds_addresses")
        and not segment["name"].startswith("__")
    ]


def without_indices(version: Version) -> lance.LanceDataset:
    """The first view. With indices Lance would keep fragments of different segments apart, and
    note where each row went in order to remap them."""
    view = version.views[0]
    return version.remembered(
        "without indices", lambda: view.open_edited(_manifest.without_indices(view.manifest))
    )


def _overflows(version: Version, fragment_id: int, dictionaries: Dictionaries) -> bool:
    """Adds the fragment's values to those of a group."""
    narrow = _types.with_narrow_dictionaries(version.file_schema(version.schema))
    batches = _stored.read(version, RowSet({fragment_id: None}), narrow)
    return any(map(dictionaries.overflow, batches))


def _cut(version: Version, runs: Iterable[Group], rows_max: int | None) -> Iterator[Group]:
    """Cuts each run where the indices' coverage changes, where the dictionaries would no longer fit
    in one fragment, and before it exceeds `rows_max`."""
    segments = following_segments(version)
    narrow = _types.has_narrow_dictionary(version.file_schema(version.schema))
    for run in runs:
        group: Group = []
        rows, coverage, dictionaries = 0, None, Dictionaries()
        for fragment_id in run:
            more = version.fragment(fragment_id).metadata.num_rows if rows_max else 0
            covered = [fragment_id in fragment_ids for _, fragment_ids in segments]
            fits = covered == coverage and (rows_max is None or rows + more <= rows_max)
            if not fits or (narrow and _overflows(version, fragment_id, dictionaries)):
                if group:
                    yield group
                group, rows, coverage, dictionaries = [], 0, covered, Dictionaries()
                if narrow:
                    _overflows(version, fragment_id, dictionaries)
            group.append(fragment_id)
            rows += more
        if group:
            yield group


def _is_worn(version: Version, deletions: float) -> Callable[[int], bool]:
    def is_worn(fragment_id: int) -> bool:
        fragment = version.fragment(fragment_id)
        return bool(fragment.num_deletions > deletions * fragment.physical_rows)

    return is_worn


def due(version: Version, by_lance: bool, target_rows: int, deletions: float) -> list[Group]:
    """Small neighbours, of any view, and fragments with more than that share of deleted rows."""
    is_worn = _is_worn(version, deletions)

    def is_wanted(fragment_id: int) -> bool:
        return is_worn(fragment_id) or version.fragment(fragment_id).metadata.num_rows < target_rows

    if by_lance:
        options: CompactionOptions = {
            "target_rows_per_fragment": target_rows,
            "materialize_deletions_threshold": deletions,
            "defer_index_remap": False,
            "scope": "rewrite_fragments",
        }
        tasks = Compaction.plan(without_indices(version), options).tasks
        return chosen(version, [[fragment.id for fragment in task.fragments] for task in tasks])
    neighbours = itertools.groupby(version.view_by_fragment, is_wanted)
    groups = _cut(version, (list(run) for wanted, run in neighbours if wanted), target_rows)
    return [group for group in groups if len(group) > 1 or is_worn(group[0])]


def to_repair(version: Version, taken: Iterable[Group]) -> list[Group]:
    """Each page-copied fragment that is in none of those groups, alone."""
    others = version.view_by_fragment.keys() - {i for group in taken for i in group}
    return [[i] for i in _pages.page_copied(version, sorted(others))]


def checked(groups: Iterable[Sequence[int]]) -> list[Group]:
    try:
        result = [sorted(map(operator.index, group)) for group in groups]
    except TypeError as error:
        raise InvalidInputError(f"groups is a list of lists of fragment ids: {error}") from None
    for fragment_id, count in Counter(i for group in result for i in group).most_common(1):
        if count > 1:
            raise InvalidInputError(f"groups lists fragment {fragment_id} more than once")
    return result


def chosen(version: Version, groups: Sequence[Group]) -> list[Group]:
    """What is left of those groups. A fragment is rewritten alone only if it was named
    alone, or has deleted rows."""
    alone, is_worn = {group[0] for group in groups if len(group) == 1}, _is_worn(version, 0)
    runs = ([i for i in group if i in version.view_by_fragment] for group in groups)
    return [
        group
        for group in _cut(version, runs, None)
        if len(group) > 1 or group[0] in alone or is_worn(group[0])
    ]
