"""Helpers for tables with tracked fields. Rows are (fragment id, offset) pairs."""

import base64

import pyarrow as pa
from pyroaring import BitMap

FEATURE = "field_assignment"


def roaring(offsets):
    return {"roaring": base64.b64encode(BitMap(offsets).serialize()).decode()}


def offsets_of(rows):
    if isinstance(rows, list):
        return rows
    return list(BitMap.deserialize(base64.b64decode(rows["roaring"])))


def pairs_of(row_map):
    return [(int(key), offset) for key, rows in row_map.items() for offset in offsets_of(rows)]


def row_map(pairs):
    rows = {}
    for fragment, offset in pairs:
        rows.setdefault(str(fragment), []).append(offset)
    return rows


def ask(table, where, query=None, **keys):
    return table.client.post(
        table.route("assigned"), {"where": where, **keys}, table.headers(), **(query or {})
    )


def matching(table, where, **keys):
    answer = ask(table, where, **keys).ok()
    pairs = pairs_of(answer["rows"])
    assert answer["count"] == len(pairs)
    return pairs


def addresses(table, version=None):
    """Where Lance finds each live row, by the value of its `id`."""
    data = table.open(version).to_table(columns=["id"], with_row_address=True).to_pydict()
    return {key: divmod(at, 1 << 32) for key, at in zip(data["id"], data["_rowaddr"], strict=True)}


def assigned_ids(table, field="vec", version=None):
    ids = {pair: key for key, pair in addresses(table, version).items()}
    return sorted(ids[pair] for pair in matching(table, f"is_assigned({field})", version=version))


def documents(ids, columns=("id", "text", "vec")):
    ids = list(ids)
    values = {"id": ids, "text": [f"t{i}" for i in ids], "vec": [float(i) for i in ids]}
    return pa.table({name: values[name] for name in columns})


def create_tracked(table, initial="assigned", fragments=2, rows=4, **keys):
    """Version 1, with ids from 0 in `fragments` of `rows` rows, and `vec` tracked."""
    table.features = FEATURE
    data = documents(range(fragments * rows))
    written = table.write_fragments(data, max_rows_per_file=rows, data_storage_version="2.2")
    track = [{"field": "vec", "initial": initial}]
    table.create(data.schema, fragments=written, track=track, **keys)
    return table


def append(table, data):
    """Lance's write_fragments refuses a tracked table, so this writes a bare file."""
    table.commit("append", files=[table.write_file(data)]).ok()


def column_update(table, fragment, values, version=None):
    """The keys of an update that writes `values`, which has an `id` column, into one fragment."""
    dataset = table.open(version)
    updated, modified, offsets = dataset.get_fragment(fragment).update_columns(
        pa.table(values), left_on="id", with_offsets=True
    )
    return {
        "read_version": dataset.version,
        "update_mode": "rewrite_columns",
        "updated_fragments": [updated],
        "fields_modified": modified,
        "updated_fragment_offsets": {fragment: {"roaring": base64.b64encode(offsets).decode()}},
    }


def upsert(table, values, version=None):
    """The keys of the update that Lance's own merge-insert makes, which moves rows."""
    dataset = table.open(version)
    builder = dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    operation = builder.execute_uncommitted(pa.table(values))[0].operation
    return {
        "read_version": dataset.version,
        "update_mode": operation.update_mode,
        "updated_fragments": operation.updated_fragments,
        "new_fragments": operation.new_fragments,
        "removed_fragment_ids": operation.removed_fragment_ids,
        "fields_for_preserving_frag_bitmap": operation.fields_for_preserving_frag_bitmap,
    }


def deletion(table, fragment, predicate):
    dataset = table.open()
    updated = dataset.get_fragment(fragment).delete(predicate)
    return {"read_version": dataset.version, "updated_fragments": [updated]}


def compaction(table, rows_per_fragment=1 << 20, sort_by=None):
    """The keys of a rewrite of the whole table."""
    dataset = table.open()
    data = dataset.to_table()
    data = data.sort_by(sort_by) if sort_by else data
    parts = [data.slice(at, rows_per_fragment) for at in range(0, len(data), rows_per_fragment)]
    new = [{"id": 0, "files": [{"path": table.write_file(part)}]} for part in parts]
    old = [fragment.metadata for fragment in dataset.get_fragments()]
    return {
        "read_version": dataset.version,
        "groups": [{"old_fragments": old, "new_fragments": new}],
    }
