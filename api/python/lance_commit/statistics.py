"""What `table.stats` tells, under pylance's names."""

from collections import Counter
from typing import Any, NamedTuple

from .errors import NotFoundError
from .reading._version import Version


class FieldStatistics(NamedTuple):
    id: int
    bytes_on_disk: int


class DataStatistics(NamedTuple):
    fields: list[FieldStatistics]


class Statistics:
    """Of one version."""

    def __init__(self, version: Version) -> None:
        self._version = version

    def dataset_stats(self, max_rows_per_group: int = 1024) -> dict[str, int]:
        """A fragment is small if it has fewer rows than `max_rows_per_group`."""
        fragments = [self._version.fragment(i) for i in self._version.view_by_fragment]
        return {
            "num_deleted_rows": sum(fragment.num_deletions for fragment in fragments),
            "num_fragments": len(fragments),
            "num_small_files": sum(f.physical_rows < max_rows_per_group for f in fragments),
        }

    def data_stats(self) -> DataStatistics:
        """The bytes that each field takes on disk. It reads every data file's footer."""
        sizes: Counter[int] = Counter()
        for view in self._version.views:
            found: Any = view.dataset.stats.data_stats()
            sizes.update({field.id: field.bytes_on_disk for field in found.fields})
        return DataStatistics([FieldStatistics(*entry) for entry in sizes.items()])

    def index_stats(self, index_name: str) -> dict[str, Any]:
        """On files of several layouts, the counts are added up and the lists are joined."""
        total: dict[str, Any] = {}
        for view in self._version.views:
            if any(index.name == index_name for index in view.dataset.describe_indices()):
                part = view.dataset.stats.index_stats(index_name)
            else:
                rows, fragments = view.dataset.count_rows(), len(view.fragment_ids)
                part = {"num_unindexed_rows": rows, "num_unindexed_fragments": fragments}
            for key, value in part.items():
                adds_up = key in total and (key.startswith("num_") or isinstance(value, list))
                total[key] = total[key] + value if adds_up else value
        if "name" not in total:
            raise NotFoundError(f'the table has no index "{index_name}"')
        return total
