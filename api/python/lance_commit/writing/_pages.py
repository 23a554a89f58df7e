"""What the pages of data files mean for compaction.

Lance can join files by copying their pages, which is quick. But a read pays for every page of a
column that it searches, so the copy of many small files is as slow to read as they were."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..reading._version import Version
from ._files import in_parallel

# A fragment of the default size then has at most four pages in a narrow column.
_LARGE_PAGE_ROWS = 1 << 18
# Lance's writer gathers 8 MiB of values for a page, so it makes pages as small as these only of
# long values that compress very well.
_SMALL_PAGE_ROWS = 1 << 15
_SMALL_PAGE_BYTES = 256 << 10
_HARMLESS_PAGES = 4


@dataclass(frozen=True)
class Pages:
    """Those of the column of a file that has the fewest."""

    count: int
    rows: int
    size_bytes: int

    @property
    def are_large(self) -> bool:
        return self.rows >= self.count * _LARGE_PAGE_ROWS

    @property
    def are_small(self) -> bool:
        return (
            self.count > _HARMLESS_PAGES
            and self.rows < self.count * _SMALL_PAGE_ROWS
            and self.size_bytes < self.count * _SMALL_PAGE_BYTES
        )


def of_file(version: Version, path: str) -> Pages:
    store = version.endpoint.store(version.location, version.storage_options)
    footer = store.client.open_reader(f"data/{path}").metadata()
    columns = [
        (len(pages), sum(buffer.size for page in pages for buffer in page.buffers))
        for column in footer.columns
        if (pages := column.pages)
    ]
    # A struct's own column, or one of nulls, can have a single page without any bytes.
    count, size_bytes = min((column for column in columns if column[1]), default=(1, 0))
    return Pages(count, footer.num_rows, size_bytes)


def of_fragment(version: Version, fragment_id: int) -> list[Pages]:
    """For each file that has pages and lies in the table's own folder. Format 0.1 has none."""
    files = version.fragment(fragment_id).metadata.files
    own = [file for file in files if file.base_id is None and file.file_major_version >= 2]
    return [of_file(version, str(file.path)) for file in own]


def page_copied(version: Version, fragment_ids: Iterable[int]) -> list[int]:
    """Those that were put together from the pages of many small files. It reads their footers."""
    ids = [i for i in fragment_ids if version.fragment(i).physical_rows > _HARMLESS_PAGES]
    found = in_parallel(lambda i: any(pages.are_small for pages in of_fragment(version, i)), ids)
    return [i for i, is_copied in zip(ids, found, strict=True) if is_copied]


def can_copy(version: Version, fragment_ids: list[int]) -> bool:
    """Whether a copy of these fragments' pages would read as fast as their values encoded anew."""
    fragments = [version.fragment(i).metadata for i in fragment_ids]
    if len(fragments) < 2 or any(
        fragment.deletion_file or fragment.physical_rows < _LARGE_PAGE_ROWS
        for fragment in fragments
    ):
        return False
    found = in_parallel(lambda i: of_fragment(version, i), fragment_ids)
    return all(files and all(pages.are_large for pages in files) for files in found)
