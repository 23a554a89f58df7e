#include "api/snapshot_json.h"

#include "api/index_json.h"
#include "api/schema_json.h"
#include "core/format/features.h"
#include "core/history/transaction.h"
#include "core/schema/semantic.h"

json_t *u64s_to_json(const uint64_t *values, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_u64(values[i]));
    return array;
}

json_t *features_to_json(unsigned features)
{
    json_t *names = json_array();
    for (unsigned feature = 1; feature <= features; feature <<= 1) {
        if (features & feature)
            json_array_append_new(names, json_string(feature_name(feature)));
    }
    return names;
}

json_t *pairs_to_json(text_list pairs)
{
    json_t *object = json_object();
    for (size_t i = 0; i + 1 < pairs.count; i += 2)
        json_object_set_new(object, pairs.items[i], json_text(pairs.items[i + 1]));
    return object;
}

const char **snapshot_encodings(struct arena *arena, const struct schema *schema, unsigned features)
{
    if ((features & FEATURE_SEMANTIC_TYPES) == 0)
        return NULL;
    const char **encodings = NEW_ARRAY(arena, const char *, schema->count);
    for (size_t i = 0; i < schema->count; i++) {
        bool in_blob =
            schema->fields[i]->parent != NULL && field_blob_version(schema->fields[i]->parent) > 0;
        encodings[i] = in_blob ? NULL : semantic_encoding(arena, schema->fields[i]);
    }
    return encodings;
}

static enum status override(struct arena *arena, const struct schema *schema, const char *text,
                            const char **encodings, struct error *err)
{
    json_t *object, *value;
    const char *path;
    if (json_parse(arena, bytes_of_text(text), &object, err) != STATUS_OK ||
        !json_is_object(object))
        return error_set(err, STATUS_INVALID,
                         "expected a JSON object such as {\"name\": \"large_utf8\"}");
    json_object_foreach (object, path, value) {
        const struct field *field;
        if (encodings == NULL)
            return error_set(err, STATUS_INVALID,
                             "only a table with semantic types has output encodings");
        TRY(schema_lookup(arena, schema, path, &field, err));
        if (!json_is_string(value))
            return error_in_field(err, STATUS_INVALID, field->path,
                                  "expected the name of an encoding");
        TRY(semantic_check_encoding(arena, field, json_string_value(value), err));
        encodings[field->position] = json_string_value(value);
    }
    return STATUS_OK;
}

enum status snapshot_outline(struct arena *arena, const struct manifest *manifest,
                             const char *overrides, json_t **out, struct error *err)
{
    unsigned features = features_of(manifest->header);
    const char **encodings = snapshot_encodings(arena, manifest->schema, features);
    if (overrides != NULL &&
        override(arena, manifest->schema, overrides, encodings, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "output_encodings");
    *out = json_pack(
        "{s:o, s:o, s:s, s:b, s:o}", "version", json_u64(manifest->version), "features",
        features_to_json(features), "data_storage_version",
        data_version_name(manifest->data_version), "stable_row_ids",
        manifest_has_stable_row_ids(manifest), "schema",
        schema_to_json(manifest->schema, ENTRIES(manifest->header, schema_metadata), encodings));
    return STATUS_OK;
}

static json_t *rows_to_json(const struct manifest *manifest)
{
    const struct fragment_totals *totals = &manifest->fragments.totals;
    if (totals->has_unknown_counts || totals->deleted_rows > totals->physical_rows)
        return json_null();
    return json_u64(totals->physical_rows - totals->deleted_rows);
}

static json_t *flags_to_json(const Pb__Manifest *header)
{
    json_t *flags = json_array();
    for (uint64_t left = header->reader_flags | header->writer_flags; left != 0; left &= left - 1) {
        uint64_t bit = left & -left;
        const char *meaning = features_describe(header, bit);
        json_array_append_new(flags,
                              json_pack("{s:i, s:b, s:b, s:s}", "bit", __builtin_ctzll(bit),
                                        "reader", (header->reader_flags & bit) != 0, "writer",
                                        (header->writer_flags & bit) != 0, "meaning",
                                        meaning != NULL ? meaning : "an unknown feature"));
    }
    return flags;
}

void snapshot_add_details(struct arena *arena, const struct manifest *manifest, json_t *outline)
{
    const Pb__Manifest *header = manifest->header;
    json_t *indices = json_array(), *tracked = json_array(), *bases = json_array();
    for (size_t i = 0; i < manifest->indices->n_indices; i++)
        json_array_append_new(indices, index_to_json(arena, manifest->indices->indices[i]));
    for (size_t i = 0; i < header->n_assignments; i++) {
        const struct field *field =
            schema_by_id(manifest->schema, header->assignments[i]->field_id);
        if (field != NULL)
            json_array_append_new(tracked, json_string(field->path));
    }
    for (size_t i = 0; i < header->n_base_paths; i++) {
        const Pb__BasePath *base = header->base_paths[i];
        json_array_append_new(bases,
                              json_pack("{s:I, s:s?, s:s, s:b}", "id", (json_int_t)base->id, "name",
                                        base->named_case != 0 ? base->name : NULL, "path",
                                        base->path, "is_dataset_root", base->is_dataset_root));
    }
    json_object_update_new(
        outline,
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:o, s:o, s:o}", "timestamp",
                  json_time(manifest_time_ns(manifest)), "flags", flags_to_json(header), "config",
                  entries_to_json(ENTRIES(header, config)), "table_metadata",
                  entries_to_json(ENTRIES(header, table_metadata)), "rows", rows_to_json(manifest),
                  "fragment_count", json_u64(manifest->fragments.totals.count), "max_field_id",
                  manifest_max_field_id(manifest), "indices", indices, "tracked_fields", tracked,
                  "base_paths", bases));
}

static enum status choose_fields(struct arena *arena, const struct schema *schema, const char *text,
                                 bool *selected, struct error *err)
{
    json_t *paths, *path;
    size_t i;
    if (json_parse(arena, bytes_of_text(text), &paths, err) != STATUS_OK || !json_is_array(paths))
        return error_set(err, STATUS_INVALID, "expected a JSON array such as [\"name\"]");
    json_array_foreach (paths, i, path) {
        const struct field *field;
        if (!json_is_string(path))
            return error_set(err, STATUS_INVALID, "item %zu is not a field's path", i);
        TRY(schema_lookup(arena, schema, json_string_value(path), &field, err));
        for (size_t below = field->position; below < field->end; below++)
            selected[below] = true;
        while ((field = field->parent) != NULL)
            selected[field->position] = true;
    }
    return STATUS_OK;
}

enum status snapshot_add_views(struct arena *arena, const struct manifest *manifest,
                               struct view_options options, const char *fields, json_t *outline,
                               struct error *err)
{
    bool *selected = fields == NULL ? NULL : NEW_ARRAY(arena, bool, manifest->schema->count);
    if (fields != NULL &&
        choose_fields(arena, manifest->schema, fields, selected, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "fields");
    view_list views = {0};
    options.fields = selected;
    TRY(view_split(arena, manifest, options, &views, err));
    json_t *array = json_array();
    for (size_t i = 0; i < views.count; i++) {
        const struct view *view = &views.items[i];
        json_array_append_new(
            array, json_pack("{s:o, s:o}", "manifest", json_base64(view->manifest), "fragment_ids",
                             u64s_to_json(view->fragment_ids.items, view->fragment_ids.count)));
    }
    json_object_set_new(outline, "views", array);
    return STATUS_OK;
}

json_t *schema_changes_to_json(struct arena *arena, const struct manifest *before,
                               const struct manifest *after, bool ids_hold)
{
    unsigned features =
        features_of(after->header) | (before == NULL ? 0 : features_of(before->header));
    diff_list diffs = schema_diff(arena, before == NULL ? NULL : before->schema, after->schema,
                                  ids_hold, (features & FEATURE_SEMANTIC_TYPES) != 0);
    return schema_diff_to_json(&diffs);
}

static json_t *unless_empty(const char *text)
{
    return json_text(text == NULL || *text == '\0' ? NULL : text);
}

static json_t *extension_to_json(const Pb__Extension *extension)
{
    if (extension == NULL)
        return json_null();
    return json_pack("{s:s, s:o}", "name", extension->name, "metadata",
                     json_text_of(wire_bytes(extension->metadata)));
}

static json_t *member_to_json(const Pb__Member *member)
{
    json_t *json =
        json_pack("{s:o, s:o, s:o, s:o}", "caller", unless_empty(member->caller), "message",
                  unless_empty(member->message), "request_id", unless_empty(member->request_id),
                  "fragment_ids", u64s_to_json(member->fragment_ids, member->n_fragment_ids));
    json_t *conversions = member->n_conversions == 0 ? NULL : json_array();
    for (size_t i = 0; i < member->n_conversions; i++) {
        const Pb__Conversion *conversion = member->conversions[i];
        json_array_append_new(conversions, json_pack("{s:s, s:o, s:o}", "field", conversion->field,
                                                     "from", extension_to_json(conversion->from),
                                                     "to", extension_to_json(conversion->to)));
    }
    if (conversions != NULL)
        json_object_set_new(json, "conversions", conversions);
    return json;
}

json_t *history_entry_to_json(struct arena *arena, const struct manifest *manifest,
                              const Pb__Transaction *transaction, const struct manifest *before)
{
    const struct change *change = change_new(arena, manifest, transaction);
    size_t count = transaction == NULL ? 0 : transaction->n_members;
    json_t *members = json_array();
    const char *caller = count == 0 ? NULL : transaction->members[0]->caller;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(members, member_to_json(transaction->members[i]));
        caller =
            caller != NULL && text_equal(caller, transaction->members[i]->caller) ? caller : NULL;
    }
    bool adjacent = before != NULL && before->version + 1 == manifest->version;
    bool ids_hold = adjacent && change->operation != OPERATION_OVERWRITE &&
                    change->operation != OPERATION_RESTORE;
    return json_pack(
        "{s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "version", json_u64(manifest->version),
        "timestamp", json_time(change->time_ns), "operation", change_operation_name(change), "rows",
        rows_to_json(manifest), "fragment_count", json_u64(manifest->fragments.totals.count),
        "caller", unless_empty(caller), "message",
        unless_empty(transaction == NULL ? NULL : transaction_message(arena, transaction)),
        "members", members, "schema_changes",
        before == NULL && manifest->version > 1
            ? json_array()
            : schema_changes_to_json(arena, before, manifest, ids_hold));
}
