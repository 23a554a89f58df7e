"""What the client reads from, and takes out of, a view's manifest."""

from . import _wire

_SCHEMA, _FRAGMENT, _VERSION = 1, 2, 3  # in a manifest
_PLACES_IN_ITS_FILE = (6, 21, 23)  # of the indices and the transaction
_FRAGMENT_ID, _DATA_FILE, _DELETION_FILE = 1, 2, 3  # in a fragment
_SIZE = 6  # in a data file

# Lance caches by version, and must not take an edited manifest for the real one. This bit makes it
# a detached version, whose file Lance does not look for.
_EDITED_VERSION = 1 << 63


def without_deletions(manifest: bytes) -> tuple[bytes, set[int]]:
    """Without indices too. Also gives the fragments that lost a deletion file."""
    parts, fragment_ids = [], set()
    for number, value, encoded in _wire.fields(manifest):
        if number == _SCHEMA and b"dict:" in value:
            return manifest, set()  # Lance would read the edited version's file
        if number == _VERSION:
            parts.append(_wire.encode(number, value | _EDITED_VERSION))
        elif number == _FRAGMENT:
            members = list(_wire.fields(value))
            kept = [part for member, _, part in members if member != _DELETION_FILE]
            if len(kept) < len(members):
                fragment_ids.add(next((i for member, i, _ in members if member == _FRAGMENT_ID), 0))
            parts.append(_wire.encode(number, b"".join(kept)))
        elif number not in _PLACES_IN_ITS_FILE:
            parts.append(encoded)
    return b"".join(parts), fragment_ids


def with_small_files(manifest: bytes, bytes_max: int) -> set[int]:
    """The fragments whose data files are all known to be no larger."""
    fragments = map(_wire.Message, _wire.Message(manifest).all(_FRAGMENT))
    return {
        fragment.number(_FRAGMENT_ID)
        for fragment in fragments
        if all(0 < _wire.Message(f).number(_SIZE) <= bytes_max for f in fragment.all(_DATA_FILE))
    }
