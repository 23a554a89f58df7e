"""Where a write's data work runs. It is done in shares, whose results make one commit."""

import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from ..protocol._rows import Integers
from . import _inputs, _matching
from ._claims import LISTED_KEYS_MAX
from ._draft import Change
from ._files import in_parallel
from ._matching import Keys, Matches
from ._sources import Data, Source

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """Does it all in this process. Others give each share a `Change` of its own, so the work
    must use the one that it is called with, and hold nothing that cannot be pickled."""

    has_one_share: ClassVar[bool] = True
    # The most keys that one share of an upsert hands back, unless a policy needs them all.
    listed_keys_max: ClassVar[int] = LISTED_KEYS_MAX

    def sample(self, data: Data) -> Data:
        """What to open in order to learn the schema of `data`."""
        return data

    def hold(self, data: Data, sample: Source) -> Any:
        """The checked input, which `join` can read any number of times."""
        return _inputs.spool(sample)

    def by_fragments(self, change: Change, work: Callable[[Change], R]) -> list[R]:
        """Each call's `base` shows a share of the fragments. The results are in table order."""
        return [work(change)]

    def each(
        self,
        change: Change,
        work: Callable[[Change, T], R],
        items: Sequence[T],
        done: Callable[[T], object],
    ) -> list[R]:
        def run(item: T) -> R:
            result = work(change, item)
            done(item)
            return result

        return in_parallel(run, items, os.cpu_count() or 1)

    def join(
        self,
        change: Change,
        held: Any,
        keys: Keys,
        matched: Callable[[Change, Matches], R],
        unmatched: Callable[[Change, pa.Table, Integers], R] | None = None,
    ) -> list[R]:
        """`matched` is called as by `by_fragments`, for shares without a match too. `unmatched`
        gets the input's other rows, as a table and positions in it."""
        matches = _matching.match(change.base, keys, held)
        results = [matched(change, matches)]
        if unmatched is not None:
            results.append(unmatched(change, held, matches.unmatched()))
        return results
