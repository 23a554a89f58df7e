"""What the client reads from, and takes out of, a view's manifest."""

from .. import messages

# Lance caches by version, and must not take an edited manifest for the real one. This bit makes it
# a detached version, whose file Lance does not look for.
_EDITED_VERSION = 1 << 63


def without_deletions(encoded: bytes) -> tuple[bytes, set[int]]:
    """Without indices too. Also gives the fragments that lost a deletion file."""
    manifest = messages.parse("Manifest", encoded)
    if any("dict:" in field.logical_type for field in manifest.fields):
        return encoded, set()  # Lance would read the edited version's file
    manifest.version |= _EDITED_VERSION
    for place_in_its_file in ("index_section", "old_transaction_section", "transaction_section"):
        manifest.ClearField(place_in_its_file)
    edited, fragment_ids = messages.parse("ManifestFragments", manifest.SerializeToString()), set()
    for fragment in edited.fragments:
        if fragment.HasField("deletion_file"):
            fragment.ClearField("deletion_file")
            fragment_ids.add(fragment.id)
    return edited.SerializeToString(), fragment_ids


def with_small_files(encoded: bytes, bytes_max: int) -> set[int]:
    """The fragments whose data files are all known to be no larger."""
    return {
        fragment.id
        for fragment in messages.parse("ManifestFragments", encoded).fragments
        if all(0 < file.size_bytes <= bytes_max for file in fragment.files)
    }
