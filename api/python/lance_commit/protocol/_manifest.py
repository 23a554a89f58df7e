"""What the client reads from a view's manifest, and the changed copies that it makes of one."""

from collections.abc import Mapping, Sequence

from .. import messages
from ._http import Json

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


def without_indices(encoded: bytes) -> bytes:
    manifest = messages.parse("Manifest", encoded)
    manifest.ClearField("index_section")
    return bytes(manifest.SerializeToString())


def with_fragments(
    encoded: bytes,
    fragments: Sequence[Json] = (),
    layouts: Mapping[int, str] | None = None,
    kept: int | None = None,
) -> bytes:
    """With those new fragments in place of its own, but for the one with the id `kept`. `layouts`
    has their types by field id, where those may differ from the view's."""
    edited = messages.parse("ManifestFragments", encoded)
    staying = [fragment for fragment in edited.fragments if fragment.id == kept]
    edited.ClearField("fragments")
    edited.fragments.extend(staying)
    for fragment in fragments:
        added = edited.fragments.add(id=fragment["id"], physical_rows=fragment["physical_rows"])
        added.row_ids = bytes((fragment.get("row_id_meta") or {}).get("Inline", b""))
        for file in fragment["files"]:
            added.files.add(
                path=file["path"],
                fields=file["fields"],
                column_indices=file["column_indices"],
                major_version=file["file_major_version"],
                minor_version=file["file_minor_version"],
                size_bytes=file["file_size_bytes"],
            )
    manifest = messages.parse("Manifest", edited.SerializeToString())
    manifest.max_fragment_id = max([manifest.max_fragment_id, *(f["id"] for f in fragments)])
    for field in manifest.fields:
        field.logical_type = (layouts or {}).get(field.id, field.logical_type)
    return bytes(manifest.SerializeToString())


def physical_rows(encoded: bytes) -> dict[int, int]:
    fragments = messages.parse("ManifestFragments", encoded).fragments
    return {fragment.id: fragment.physical_rows for fragment in fragments}


def with_small_files(encoded: bytes, bytes_max: int) -> set[int]:
    """The fragments whose data files are all known to be no larger."""
    return {
        fragment.id
        for fragment in messages.parse("ManifestFragments", encoded).fragments
        if all(0 < file.size_bytes <= bytes_max for file in fragment.files)
    }
