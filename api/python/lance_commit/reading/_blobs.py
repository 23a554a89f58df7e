"""Blobs as files that read on demand."""

from typing import Any

import lance
import numpy as np

from ..errors import InvalidInputError, blaming_input
from ..protocol._rows import Integers
from ._version import Version


def files(
    version: Version, column: str, addresses: Integers, **options: Any
) -> list[lance.BlobFile | None]:
    found: dict[int, lance.BlobFile | None] = {}
    for view in version.views:
        if here := addresses[np.isin(addresses >> 32, view.fragment_ids)].tolist():
            with blaming_input():
                blobs = view.dataset.take_blobs(column, addresses=here, **options)
            found.update(zip(here, blobs, strict=True))
    if missing := set(addresses.tolist()) - found.keys():
        raise InvalidInputError(f"the table has no row at _rowaddr {min(missing)}")
    return [found[address] for address in addresses.tolist()]
