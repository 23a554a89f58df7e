"""Operations as pylance prepares them, and their two forms for the commit route."""

import base64
import uuid

import lance
import pyarrow as pa
from lance import LanceOperation as Op
from lance.optimize import Compaction

from support.manifests import ManifestFile, manifest_path

PROTOBUF = {"Content-Type": "application/x-protobuf"}
FORMS = ("json", "protobuf")


def numbered(start, stop):
    """Rows whose `v` and `s` follow from their `id`."""
    ids = range(start, stop)
    return pa.table({"id": ids, "v": [i * 10 for i in ids], "s": [f"s{i}" for i in ids]})


def fill(table, fragments=2, rows=4, **keys):
    """Creates the table as version 1, with `numbered` rows, and opens it."""
    data = numbered(0, fragments * rows)
    written = table.write_fragments(
        data,
        max_rows_per_file=rows,
        max_rows_per_group=rows,
        data_storage_version=keys.get("data_storage_version"),
    )
    table.commit("create", schema=data.schema, fragments=written, **keys).ok()
    return table.open()


def column(table, name="id"):
    """One column's values in the order of `id`, from a table that passes Lance's validation."""
    dataset = table.open()
    dataset.validate()
    return dataset.to_table().sort_by("id")[name].to_pylist()


def coverage(dataset):
    """The live fragments that each index covers."""
    live = {fragment.fragment_id for fragment in dataset.get_fragments()}
    return {
        index.name: live & {id for segment in index.segments for id in segment.fragment_ids}
        for index in dataset.describe_indices()
    }


def deletion(dataset, where):
    updated, removed = [], []
    for fragment in dataset.get_fragments():
        if fragment.count_rows(where) > 0:
            after = fragment.delete(where)
            if after is None:
                removed.append(fragment.fragment_id)
            else:
                updated.append(after)
    return Op.Delete(updated, removed, where)


def upsert(dataset, data, mode="auto"):
    builder = dataset.merge_insert("id").write_mode(mode).when_matched_update_all()
    if mode != "rewrite_columns":
        builder = builder.when_not_matched_insert_all()
    return builder.execute_uncommitted(data)[0].operation


def column_update(dataset, fragment_id, values):
    fragment, fields, offsets = dataset.get_fragment(fragment_id).update_columns(
        pa.table(values), "id", with_offsets=True
    )
    return Op.Update(
        updated_fragments=[fragment],
        fields_modified=fields,
        update_mode="rewrite_columns",
        updated_fragment_offsets={fragment_id: offsets},
    )


def new_column(dataset, name, expression="id + 100"):
    merged = [f.merge_columns({name: expression}) for f in dataset.get_fragments()]
    return Op.Merge([fragment for fragment, _ in merged], merged[0][1], preserves_nullability=True)


def without_column(dataset, name):
    schema = dataset.lance_schema
    rebuild, (metadata, *fields) = schema.__reduce__()
    kept = [
        data for data, field in zip(fields, schema.fields(), strict=True) if field.name() != name
    ]
    return Op.Project(rebuild(metadata, *kept), preserves_nullability=True)


def new_index(dataset, name, kind="BTREE"):
    fragment_ids = [fragment.fragment_id for fragment in dataset.get_fragments()]
    index = dataset.create_index_uncommitted(
        name, kind, name=f"{name}_idx", fragment_ids=fragment_ids
    )
    return Op.CreateIndex([index], [])


def compaction(dataset):
    """None if there is nothing to compact. Indices are not remapped."""
    results = [task.execute(dataset) for task in Compaction.plan(dataset, {}).tasks]
    groups = [Op.RewriteGroup(r.original_fragments, r.new_fragments) for r in results]
    return Op.Rewrite(groups, []) if groups else None


def replacement(table, dataset, fragment_id, values):
    """Replaces whole columns of a fragment; `values` has an entry for each physical row."""
    name = table.write_file(values)
    file = lance.fragment.DataFile.create(dataset, name)
    return Op.DataReplacement([Op.DataReplacementGroup(fragment_id, file)])


def _base64(data):
    return base64.b64encode(bytes(data)).decode()


def _update_keys(op):
    keys = {
        "updated_fragments": op.updated_fragments,
        "new_fragments": op.new_fragments,
        "removed_fragment_ids": op.removed_fragment_ids,
        "fields_modified": op.fields_modified,
        "fields_for_preserving_frag_bitmap": op.fields_for_preserving_frag_bitmap,
        "update_mode": op.update_mode,
        "updated_fragment_offsets": {
            str(id): {"roaring": _base64(offsets)}
            for id, offsets in (op.updated_fragment_offsets or {}).items()
        },
    }
    if (keys_filter := op.inserted_rows_filter) is not None:
        keys["inserted_rows"] = {
            "field_ids": keys_filter.field_ids,
            "bloom": {
                "bitmap": _base64(keys_filter.payload),
                "num_bits": len(keys_filter.payload) * 8,
                "number_of_items": keys_filter.number_of_items,
                "probability": keys_filter.probability,
            },
        }
    return keys


def _index_json(index):
    type_url, value = index.index_details
    return {
        "uuid": index.uuid,
        "name": index.name,
        "fields": index.fields,
        "fragment_ids": list(index.fragment_ids),
        "dataset_version": index.dataset_version,
        "index_version": index.index_version,
        "index_details": {"type_url": type_url, "value": _base64(value)},
        "files": [{"path": f.path, "size_bytes": f.size_bytes} for f in index.files],
    }


def _replacement_json(group):
    holder = lance.FragmentMetadata(0, [group.new_file], 0)
    return {"fragment_id": group.fragment_id, "new_file": holder.to_json()["files"][0]}


def json_form(op):
    """The operation's name and keys, for Table.commit."""
    match op:
        case Op.Append():
            return "append", {"fragments": op.fragments}
        case Op.Overwrite():
            return "overwrite", {"schema": op.new_schema, "fragments": op.fragments}
        case Op.Delete():
            return "delete", vars(op)
        case Op.Update():
            return "update", _update_keys(op)
        case Op.Merge():
            return "merge", {"schema": op.schema, "fragments": op.fragments}
        case Op.Project():
            return "project", {"schema": op.schema}
        case Op.Restore():
            return "restore", {"version": op.version}
        case Op.Rewrite():
            return "rewrite", {"groups": [vars(group) for group in op.groups]}
        case Op.CreateIndex():
            return "create_index", {
                "new_indices": [_index_json(index) for index in op.new_indices],
                "removed_indices": [index.uuid for index in op.removed_indices],
            }
        case Op.DataReplacement():
            return "data_replacement", {"replacements": [*map(_replacement_json, op.replacements)]}
        case Op.UpdateConfig():
            maps = {"config": op.config_updates, "schema_metadata": op.schema_metadata_updates}
            return "update_config", {key: map.updates for key, map in maps.items() if map}
    raise AssertionError(op)


def protobuf_form(table, op, read_version):
    """The Transaction as Lance encodes it, taken from a detached commit that is then removed."""
    transaction = lance.Transaction(read_version, op, str(uuid.uuid4()))
    detached = lance.LanceDataset.commit(
        table.open(read_version), transaction, detached=True, storage_options=table.storage_options
    )
    path = f"{table.path}/_transactions/{read_version}-{transaction.uuid}.txn"
    encoded = table.warehouse.read(path)
    table.warehouse.delete(path)
    table.warehouse.delete(f"{table.path}/_versions/d{detached.version}.manifest")
    return encoded


def post_protobuf(table, encoded, **query):
    return table.client.post(table.route("commit"), bytes(encoded), PROTOBUF, **query)


def send(table, op, read_version, form="json", dry_run=False):
    if form == "protobuf":
        return post_protobuf(table, protobuf_form(table, op, read_version), dry_run=dry_run or None)
    name, keys = json_form(op)
    return table.commit(name, read_version=read_version, dry_run=dry_run, **keys)


def commit_with_lance(table, op, read_version):
    return lance.LanceDataset.commit(
        table.location, op, read_version, storage_options=table.storage_options
    )


def clean_up(table):
    """Has Lance remove every version but the newest and the tagged ones."""
    table.open().cleanup_old_versions(retain_versions=1, error_if_tagged_old_versions=False)


def forge(table, change, version=None):
    """Writes a copy of the newest manifest as the next version, after `change(ManifestFile)`."""
    version = version or table.version
    file = ManifestFile(table.warehouse.read(manifest_path(table, version)))
    file.manifest[3] = version + 1
    change(file)
    table.warehouse.write(manifest_path(table, version + 1), bytes(file))
