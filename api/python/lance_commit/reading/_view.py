"""The fragments of a version whose files have the same layouts, and the Lance datasets by which
they are read with the fewest requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn

import lance
import pyarrow as pa
from lance.fragment import LanceFragment
from lance.lance import _Session as Session

from ..arrow import _types
from ..errors import UnsupportedError
from ..protocol import _manifest
from ..protocol._keys import VendedKeys, lance_arguments
from ..protocol._lazy import lazy
from ..protocol._storage import options_for_lance

# Lance joins reads that lie this close. Its 4 KiB for disks costs scattered rows a call each.
_DISK_BLOCK_BYTES = 16 << 10
# It also fetches a file of at most one block in one request, where a first read takes three.
_WHOLE_FILE_BYTES = 1 << 20
_REQUESTS_IN_FLIGHT = 64  # for each of Lance's clients of an object store

# Another dataset pays if it saves requests for this many fragments, and for one in so many more,
# as the manifest must be gone through.
_GAINS_MIN = 16
_FRAGMENTS_PER_GAIN = 100


def _refuse_commit(version: int) -> NoReturn:
    raise UnsupportedError(f"version {version} must be committed through lance-commitd")


@dataclass(frozen=True)
class Cache:
    """What Lance remembers from one version to the next."""

    session: Session = field(default_factory=Session)
    opened: set[int] = field(default_factory=set)  # fragments whose footers it probably has

    @classmethod
    def for_one_reading(cls) -> "Cache":
        """For files that are not read again."""
        return cls(Session(index_cache_size_bytes=0, metadata_cache_size_bytes=1 << 20))


@dataclass(eq=False)
class View:
    location: str
    storage_options: Mapping[str, str]
    cache: Cache
    manifest: bytes
    fragment_ids: list[int]
    keys: VendedKeys | None = None

    def __post_init__(self) -> None:
        self._is_remote = "://" in self.location
        self._gains_min = _GAINS_MIN + len(self.fragment_ids) // _FRAGMENTS_PER_GAIN

    @lazy
    def dataset(self) -> lance.LanceDataset:
        return self._open(self.manifest)

    def _open(
        self, manifest: bytes, block_size: int | None = None, session: Session | None = None
    ) -> lance.LanceDataset:
        return lance.LanceDataset(
            self.location,
            serialized_manifest=manifest,
            block_size=block_size if self._is_remote else _DISK_BLOCK_BYTES,
            commit_lock=_refuse_commit,
            session=session or self.cache.session,
            **lance_arguments(options_for_lance(self.storage_options), self.keys),
        )

    def private_dataset(self) -> lance.LanceDataset:
        """For building indices, during which pylance lets no other thread use the dataset."""
        return self._open(self.manifest)

    def open_edited(self, manifest: bytes) -> lance.LanceDataset:
        """A changed manifest with this version's number, which must not share Lance's caches."""
        return self._open(manifest, session=Session())

    @lazy
    def has_narrow_dictionary(self) -> bool:
        return _types.has_narrow_dictionary(self.dataset.schema)

    @lazy
    def _undeleted(self) -> tuple[bytes, set[int]]:
        return _manifest.without_deletions(self.manifest)

    @lazy
    def _undeleted_dataset(self) -> lance.LanceDataset:
        return self._open(self._undeleted[0])

    @lazy
    def physical_rows(self) -> dict[int, int]:
        """By fragment; 0 where an old table does not record them."""
        return _manifest.physical_rows(self.manifest)

    def scan_with_deleted_rows(
        self, fragment_ids: list[int], columns: Mapping[str, str]
    ) -> list[pa.RecordBatch]:
        """With a last column `_rowaddr`. Not for a schema that has a dictionary."""
        dataset = self._undeleted_dataset
        some = fragment_ids != self.fragment_ids
        fragments = [LanceFragment(dataset, i) for i in fragment_ids] if some else None
        scanner = dataset.scanner(
            columns=dict(columns),
            with_row_address=True,
            fragments=fragments,
            fragment_readahead=_REQUESTS_IN_FLIGHT,
        )
        batches: list[pa.RecordBatch] = scanner.to_table().to_batches()
        return batches

    @lazy
    def _with_small_files(self) -> set[int]:
        return _manifest.with_small_files(self.manifest, _WHOLE_FILE_BYTES)

    def _is_worth_editing(self, fragment_ids: list[int]) -> bool:
        enough = self._gains_min
        return len(fragment_ids) >= enough and len(self._undeleted[1] & {*fragment_ids}) >= enough

    def _are_worth_fetching_whole(self, fragment_ids: list[int]) -> bool:
        return (
            self._is_remote
            and len(fragment_ids) >= self._gains_min
            and self.cache.opened.isdisjoint(fragment_ids)
            and self._with_small_files.issuperset(fragment_ids)
        )

    def for_live_rows(self, fragment_ids: list[int]) -> list[tuple[lance.LanceDataset, list[int]]]:
        """Datasets from which to take rows by address, side by side, each with its run of these
        fragments. They may lack the deletion files, so the rows must be known to be live.

        The usual client of the store takes as many files as it can ask for at once, and keeps its
        connections for later reads. A second one fetches the others whole, if they are small."""
        edited = self._is_worth_editing(fragment_ids)
        usual = self._undeleted_dataset if edited else self.dataset
        first, rest = fragment_ids[:_REQUESTS_IN_FLIGHT], fragment_ids[_REQUESTS_IN_FLIGHT:]
        fetches_whole = self._are_worth_fetching_whole(rest)
        self.cache.opened.update(fragment_ids)
        if not fetches_whole:
            return [(usual, fragment_ids)]
        return [(usual, first), (self._open(self._undeleted[0], _WHOLE_FILE_BYTES), rest)]
