#include "api/commit_json.h"

#include "api/assignment_json.h"
#include "api/fragment_json.h"
#include "api/index_json.h"
#include "api/keys_json.h"
#include "api/map_update_json.h"
#include "api/receipt_json.h"
#include "api/rows_json.h"
#include "api/schema_json.h"
#include "api/snapshot_json.h"
#include "core/base/map.h"
#include "core/history/transaction.h"

#include <inttypes.h>
#include <string.h>

enum { message_bytes_max = 4096 };

/* Reads each item of the array at `at` into a repeated field; `item` names it in `value`. */
#define READ_EACH(at, message, field, value)                                                       \
    do {                                                                                           \
        struct json_at array_ = (at);                                                              \
        size_t count_ = json_count(&array_);                                                       \
        (message)->field = arena_alloc(array_.reader->arena, count_, sizeof(*(message)->field));   \
        for (size_t i_ = 0; i_ < count_ && json_status(&array_) == STATUS_OK; i_++) {              \
            struct json_at item = json_item(&array_, i_);                                          \
            (message)->field[(message)->n_##field++] = (value);                                    \
        }                                                                                          \
    } while (0)

static enum choice read_choice(struct json_at at)
{
    return at.value == NULL ? CHOICE_DEFAULT : json_read_bool(at, false) ? CHOICE_YES : CHOICE_NO;
}

static void read_schema(struct json_at at, struct commit_request *request)
{
    struct declared_schema declared = schema_from_json(&at);
    request->schema = declared.schema;
    request->id_given = declared.id_given;
    request->schema_metadata = declared.metadata;
}

static bool has_key(const struct json_at *body, const char *key)
{
    return json_member(body, key).value != NULL;
}

static Pb__Fragment **read_new_rows(const struct json_at *body, size_t *count)
{
    Pb__Fragment **fragments = fragments_from_json(json_member(body, "fragments"), false, count);
    fragments_add_files(json_member(body, "files"), &fragments, count);
    return fragments;
}

static void read_append(const struct json_at *body, struct commit_request *request)
{
    Pb__Append *append = request->transaction->append;
    read_schema(json_member(body, "schema"), request);
    append->fragments = read_new_rows(body, &append->n_fragments);
    bool lists_rows = has_key(body, "files") || has_key(body, "fragments");
    if (!lists_rows && !(request->dry_run && request->schema != NULL))
        json_refuse(body, "an append needs \"files\" or \"fragments\"");
}

static void read_overwrite(const struct json_at *body, struct commit_request *request)
{
    Pb__Overwrite *overwrite = request->transaction->overwrite;
    struct json_at config = json_member(body, "config");
    read_schema(json_need(body, "schema"), request);
    overwrite->fragments = read_new_rows(body, &overwrite->n_fragments);
    ENTRIES_STORE(overwrite, config, entries_from_json(&config));
    request->data_storage_version = json_read_text(json_member(body, "data_storage_version"));
    request->stable_row_ids = json_read_bool(json_member(body, "enable_stable_row_ids"), false);
    request->v1_manifest_names =
        !json_read_bool(json_member(body, "enable_v2_manifest_paths"), true);
    request->semantic_types = read_choice(json_member(body, "semantic_types"));
}

/* Lists those fragments as updated too, which is what conflicts are judged by. */
static void read_deleted_rows(struct json_at at, struct commit_request *request,
                              Pb__Fragment ***updated, size_t *count)
{
    struct arena *arena = at.reader->arena;
    const row_selection rows = request->deleted_rows = selection_from_json(&at);
    for (size_t i = 0; i < *count; i++) {
        uint32_t id = (uint32_t)(*updated)[i]->id;
        if (selection_find(&rows, id) != NULL)
            json_refuse(&at, "fragment %" PRIu32 " is in updated_fragments too; use one of them",
                        id);
    }
    LIST(Pb__Fragment *) all = {*updated, *count, 0};
    for (size_t i = 0; i < rows.count; i++) {
        Pb__Fragment *fragment = wire_new(arena, &pb__fragment__descriptor);
        fragment->id = rows.items[i].fragment_id;
        LIST_PUSH(arena, &all, fragment);
    }
    *updated = all.items;
    *count = all.count;
}

static void read_delete(const struct json_at *body, struct commit_request *request)
{
    Pb__Delete *deletion = request->transaction->deletion;
    deletion->updated_fragments = fragments_from_json(json_member(body, "updated_fragments"), true,
                                                      &deletion->n_updated_fragments);
    read_deleted_rows(json_member(body, "deleted_rows"), request, &deletion->updated_fragments,
                      &deletion->n_updated_fragments);
    READ_EACH(json_member(body, "deleted_fragment_ids"), deletion, removed_fragment_ids,
              json_read_u64(item, UINT32_MAX));
    char *predicate = json_read_text(json_member(body, "predicate"));
    deletion->predicate = predicate == NULL ? "" : predicate;
    request->lacks_rows = !has_key(body, "deleted_rows") &&
                          !has_key(body, "deleted_fragment_ids") &&
                          !has_key(body, "updated_fragments");
}

static Pb__KeyFilter *read_key_filter(struct json_at at)
{
    struct arena *arena = at.reader->arena;
    if (json_members(&at) == NULL)
        return NULL;
    json_only(&at, "field_ids exact bloom");
    Pb__KeyFilter *filter = wire_new(arena, &pb__key_filter__descriptor);
    filter->field_ids = ids_from_json(json_need(&at, "field_ids"), 0, &filter->n_field_ids);
    struct json_at exact = json_member(&at, "exact"), bloom = json_member(&at, "bloom");
    if ((exact.value == NULL) == (bloom.value == NULL))
        json_refuse(&at, "expected either \"exact\" or \"bloom\"");
    if (exact.value != NULL) {
        filter->exact = wire_new(arena, &pb__exact_keys__descriptor);
        READ_EACH(exact, filter->exact, hashes, json_read_u64(item, UINT64_MAX));
        return filter;
    }
    json_only(&bloom, "bitmap num_bits number_of_items probability");
    struct json_at probability = json_need(&bloom, "probability");
    if (!json_is_number(probability.value))
        json_refuse(&probability, "expected a number");
    filter->bloom = wire_new(arena, &pb__bloom_keys__descriptor);
    filter->bloom->bitmap = wire_data(json_read_bytes(json_need(&bloom, "bitmap")));
    filter->bloom->bits = (uint32_t)json_read_u64(json_need(&bloom, "num_bits"), UINT32_MAX);
    filter->bloom->items = json_read_u64(json_need(&bloom, "number_of_items"), UINT64_MAX);
    filter->bloom->probability = json_number_value(probability.value);
    return filter;
}

/* "all" stands for the physical rows that the request gives for that fragment. */
static struct bytes read_offsets(struct json_at at, const Pb__Fragment *fragment)
{
    const rowset *rows = rows_from_json(&at);
    if (rows == NULL && (fragment == NULL || fragment->physical_rows == 0))
        json_refuse(&at,
                    "\"all\" needs that fragment, with its physical_rows, in updated_fragments");
    if (json_status(&at) != STATUS_OK || (rows == NULL && fragment == NULL))
        return (struct bytes){0};
    struct arena *scratch = arena_new();
    struct bytes encoded = rowset_encode(
        at.reader->arena, rows != NULL ? rows : rowset_full(scratch, fragment->physical_rows));
    arena_free(scratch);
    return encoded;
}

static void read_written_rows(struct json_at at, Pb__Update *update)
{
    struct arena *arena = at.reader->arena;
    json_t *members = json_members(&at), *value;
    struct map updated = {0};
    for (size_t i = 0; members != NULL && i < update->n_updated_fragments; i++)
        map_put(arena, &updated, map_key_u64(&update->updated_fragments[i]->id),
                update->updated_fragments[i]);
    update->written_rows = NEW_ARRAY(arena, Pb__FragmentBitmap *, json_object_size(members));
    const char *key;
    json_object_foreach (members, key, value) {
        Pb__FragmentBitmap *written = wire_new(arena, &pb__fragment_bitmap__descriptor);
        written->fragment_id = fragment_id_from_key(&at, key);
        written->bitmap = wire_data(read_offsets(
            json_need(&at, key), map_get(&updated, map_key_u64(&written->fragment_id))));
        update->written_rows[update->n_written_rows++] = written;
    }
}

static void read_update(const struct json_at *body, struct commit_request *request)
{
    Pb__Update *update = request->transaction->update;
    read_schema(json_member(body, "schema"), request);
    update->updated_fragments = fragments_from_json(json_member(body, "updated_fragments"), true,
                                                    &update->n_updated_fragments);
    update->new_fragments =
        fragments_from_json(json_member(body, "new_fragments"), false, &update->n_new_fragments);
    READ_EACH(json_member(body, "removed_fragment_ids"), update, removed_fragment_ids,
              json_read_u64(item, UINT32_MAX));
    READ_EACH(json_member(body, "fields_modified"), update, fields_modified,
              (uint32_t)json_read_u64(item, INT32_MAX));
    READ_EACH(json_member(body, "fields_for_preserving_frag_bitmap"), update, fields_changed,
              (uint32_t)json_read_u64(item, INT32_MAX));
    update->inserted_rows = read_key_filter(json_member(body, "inserted_rows"));
    read_written_rows(json_member(body, "updated_fragment_offsets"), update);
    read_deleted_rows(json_member(body, "deleted_rows"), request, &update->updated_fragments,
                      &update->n_updated_fragments);
    request->lacks_rows = !has_key(body, "updated_fragments") && !has_key(body, "new_fragments") &&
                          !has_key(body, "removed_fragment_ids") &&
                          !has_key(body, "deleted_rows") && !has_key(body, "invalidate");

    struct json_at mode_at = json_member(body, "update_mode");
    const char *mode = json_read_text(mode_at);
    if (mode == NULL || *mode == '\0')
        update->mode =
            update->n_fields_modified + update->n_written_rows > 0 ? UPDATE_COLUMNS : UPDATE_ROWS;
    else if (text_equal(mode, "rewrite_columns"))
        update->mode = UPDATE_COLUMNS;
    else if (!text_equal(mode, "rewrite_rows"))
        json_refuse(&mode_at, "expected \"rewrite_rows\" or \"rewrite_columns\", found \"%.50s\"",
                    mode);
}

static void read_merge(const struct json_at *body, struct commit_request *request)
{
    Pb__Merge *merge = request->transaction->merge;
    struct json_at fragments = json_member(body, "fragments");
    read_schema(json_need(body, "schema"), request);
    request->keeps_fragments = fragments.value == NULL;
    merge->fragments = fragments_from_json(fragments, true, &merge->n_fragments);
}

/* Adds an edit for each key of the object, made by `read` from its value. */
static void read_column_edits(struct json_at at, struct commit_request *request,
                              struct column_edit (*read)(struct json_at))
{
    json_t *members = json_members(&at), *value;
    const char *key;
    json_object_foreach (members, key, value) {
        struct column_edit edit = read(json_need(&at, key));
        edit.path = arena_strdup(at.reader->arena, key);
        LIST_PUSH(at.reader->arena, &request->column_edits, edit);
    }
}

static struct column_edit read_rename(struct json_at at)
{
    return (struct column_edit){.rename = json_read_text(at)};
}

static struct column_edit read_nullable(struct json_at at)
{
    return (struct column_edit){.nullable = read_choice(at)};
}

static struct column_edit read_metadata(struct json_at at)
{
    return (struct column_edit){.metadata = map_update_from_json(&at, false)};
}

static void read_project(const struct json_at *body, struct commit_request *request)
{
    read_schema(json_member(body, "schema"), request);
    read_column_edits(json_member(body, "rename"), request, read_rename);
    read_column_edits(json_member(body, "nullable"), request, read_nullable);
    struct json_at drop = json_member(body, "drop");
    for (size_t i = 0; i < json_count(&drop); i++)
        LIST_PUSH(body->reader->arena, &request->column_edits,
                  (struct column_edit){.path = json_read_text(json_item(&drop, i)), .drop = true});
    if ((request->schema != NULL) == (request->column_edits.count > 0))
        json_refuse(
            body,
            "a project needs either \"schema\", or some of \"rename\", \"drop\" and \"nullable\"");
}

static void read_update_config(const struct json_at *body, struct commit_request *request)
{
    Pb__UpdateConfig *update = request->transaction->update_config;
    bool replace = json_read_bool(json_member(body, "replace"), false);
    struct json_at config = json_member(body, "config"),
                   table = json_member(body, "table_metadata"),
                   schema = json_member(body, "schema_metadata");
    update->config = map_update_from_json(&config, replace);
    update->table_metadata = map_update_from_json(&table, replace);
    update->schema_metadata = map_update_from_json(&schema, replace);
    read_column_edits(json_member(body, "field_metadata"), request, read_metadata);
    for (size_t i = 0; i < request->column_edits.count && json_status(body) == STATUS_OK; i++)
        request->column_edits.items[i].metadata->replace = replace;
    if (!update->config && !update->table_metadata && !update->schema_metadata &&
        request->column_edits.count == 0)
        json_refuse(body, "an update_config needs \"config\", \"table_metadata\", "
                          "\"schema_metadata\" or \"field_metadata\"");
}

static void read_restore(const struct json_at *body, struct commit_request *request)
{
    request->transaction->restore->version = json_read_u64(json_need(body, "version"), INT64_MAX);
}

static void read_reserve(const struct json_at *body, struct commit_request *request)
{
    request->transaction->reserve->count =
        (uint32_t)json_read_u64(json_need(body, "num_fragments"), UINT32_MAX);
}

static Pb__RewriteGroup *read_group(struct json_at at)
{
    json_only(&at, "old_fragments new_fragments");
    Pb__RewriteGroup *group = wire_new(at.reader->arena, &pb__rewrite_group__descriptor);
    group->old_fragments =
        fragments_from_json(json_need(&at, "old_fragments"), true, &group->n_old_fragments);
    group->new_fragments =
        fragments_from_json(json_need(&at, "new_fragments"), false, &group->n_new_fragments);
    return group;
}

static void read_rewrite(const struct json_at *body, struct commit_request *request)
{
    Pb__Rewrite *rewrite = request->transaction->rewrite;
    read_schema(json_member(body, "schema"), request);
    READ_EACH(json_need(body, "groups"), rewrite, groups, read_group(item));
    READ_EACH(json_member(body, "rewritten_indices"), rewrite, rewritten_indices,
              rewritten_index_from_json(item));
    READ_EACH(json_member(body, "new_indices"), rewrite, new_indices,
              index_from_json(item, request->transaction->read_version));
    rewrite->keeps_order = json_read_bool(json_member(body, "keeps_order"), false);
}

static void read_create_index(const struct json_at *body, struct commit_request *request)
{
    Pb__CreateIndex *change = request->transaction->create_index;
    READ_EACH(json_member(body, "new_indices"), change, new_indices,
              index_from_json(item, request->transaction->read_version));
    READ_EACH(json_member(body, "removed_indices"), change, removed_indices,
              index_reference_from_json(item));
    if (change->n_new_indices + change->n_removed_indices == 0)
        json_refuse(body, "a create_index needs \"new_indices\" or \"removed_indices\"");
}

static void read_drop_index(const struct json_at *body, struct commit_request *request)
{
    request->index_name = json_read_text(json_need(body, "name"));
}

static Pb__Replacement *read_one_replacement(struct json_at at)
{
    json_only(&at, "fragment_id new_file");
    Pb__Replacement *replacement = wire_new(at.reader->arena, &pb__replacement__descriptor);
    struct json_at file = json_need(&at, "new_file");
    replacement->fragment_id = json_read_u64(json_need(&at, "fragment_id"), UINT32_MAX);
    replacement->new_file = data_file_from_json(&file);
    return replacement;
}

static void read_replacement(const struct json_at *body, struct commit_request *request)
{
    read_schema(json_member(body, "schema"), request);
    READ_EACH(json_need(body, "replacements"), request->transaction->replacement, replacements,
              read_one_replacement(item));
}

static Pb__BasePath *read_base(struct json_at at)
{
    json_only(&at, "path name is_dataset_root id");
    Pb__BasePath *base = wire_new(at.reader->arena, &pb__base_path__descriptor);
    base->path = json_read_text(json_need(&at, "path"));
    base->is_dataset_root = json_read_bool(json_member(&at, "is_dataset_root"), false);
    base->id = (uint32_t)json_read_u64(json_member(&at, "id"), INT32_MAX);
    base->name = json_read_text(json_member(&at, "name"));
    base->named_case =
        base->name != NULL ? PB__BASE_PATH__NAMED_NAME : PB__BASE_PATH__NAMED__NOT_SET;
    return base;
}

static void read_update_bases(const struct json_at *body, struct commit_request *request)
{
    READ_EACH(json_need(body, "new_bases"), request->transaction->update_bases, new_bases,
              read_base(item));
}

#define OVERWRITE_KEYS "schema files fragments data_storage_version config keys"

/* The JSON form of each operation. */
static const struct kind {
    const char *keys; /* NULL for what has no JSON form */
    void (*read)(const struct json_at *body, struct commit_request *request);
} kinds[OPERATION_UNKNOWN + 1] = {
    [OPERATION_CREATE] = {OVERWRITE_KEYS
                          " enable_stable_row_ids enable_v2_manifest_paths semantic_types track",
                          read_overwrite},
    [OPERATION_APPEND] = {"files fragments keys schema", read_append},
    [OPERATION_OVERWRITE] = {OVERWRITE_KEYS " track", read_overwrite},
    [OPERATION_DELETE] = {"updated_fragments deleted_rows deleted_fragment_ids predicate",
                          read_delete},
    [OPERATION_UPDATE] = {"updated_fragments new_fragments removed_fragment_ids fields_modified "
                          "fields_for_preserving_frag_bitmap update_mode updated_fragment_offsets "
                          "deleted_rows inserted_rows keys schema invalidate written_fields "
                          "inserted_fields source_rows hold_writers computed_from",
                          read_update},
    [OPERATION_MERGE] = {"schema fragments keys nulls_checked track invalidate written_fields "
                         "computed_from hold_writers",
                         read_merge},
    [OPERATION_PROJECT] = {"schema rename drop nullable nulls_checked hold_writers", read_project},
    [OPERATION_UPDATE_CONFIG] = {"config table_metadata schema_metadata field_metadata replace",
                                 read_update_config},
    [OPERATION_RESTORE] = {"version keys", read_restore},
    [OPERATION_RESERVE] = {"num_fragments", read_reserve},
    [OPERATION_REWRITE] = {"groups keeps_order rewritten_indices new_indices schema source_rows",
                           read_rewrite},
    [OPERATION_CREATE_INDEX] = {"new_indices removed_indices", read_create_index},
    [OPERATION_DROP_INDEX] = {"name", read_drop_index},
    [OPERATION_REPLACEMENT] = {"replacements schema invalidate written_fields computed_from",
                               read_replacement},
    [OPERATION_UPDATE_BASES] = {"new_bases", read_update_bases},
    [OPERATION_UPGRADE] = {"", NULL},
    [OPERATION_TRACK] = {TRACK_KEYS, NULL},
    [OPERATION_UNTRACK] = {"field", NULL},
    [OPERATION_INVALIDATE] = {INVALIDATE_KEYS, NULL},
};

static Pb__Extension *read_extension(struct json_at at)
{
    if (json_members(&at) == NULL)
        return NULL;
    json_only(&at, "name metadata");
    Pb__Extension *extension = wire_new(at.reader->arena, &pb__extension__descriptor);
    extension->name = json_read_text(json_need(&at, "name"));
    const char *metadata = json_read_text(json_member(&at, "metadata"));
    extension->metadata = wire_data(bytes_of_text(metadata == NULL ? "" : metadata));
    return extension;
}

static void read_conversions(struct json_at at, struct commit_request *request)
{
    if (json_count(&at) > entries_max)
        json_refuse(&at, "more conversions than the limit of %d", entries_max);
    for (size_t i = 0; i < json_count(&at); i++) {
        struct json_at item = json_item(&at, i);
        json_only(&item, "field from to");
        if (json_object_get(item.value, "from") == NULL ||
            json_object_get(item.value, "to") == NULL)
            json_refuse(&item,
                        "a conversion needs \"from\" and \"to\"; null stands for no extension");
        Pb__Conversion *conversion = wire_new(at.reader->arena, &pb__conversion__descriptor);
        conversion->field = json_read_text(json_need(&item, "field"));
        conversion->from = read_extension(json_member(&item, "from"));
        conversion->to = read_extension(json_member(&item, "to"));
        LIST_PUSH(at.reader->arena, &request->conversions, conversion);
    }
}

static enum status refuse_operation(struct arena *arena, const char *name, struct error *err)
{
    const char *known = NULL;
    for (enum operation operation = 0; operation < OPERATION_UNKNOWN; operation++) {
        if (kinds[operation].keys != NULL)
            known = known == NULL ? operation_name(operation)
                                  : arena_printf(arena, "%s, %s", known, operation_name(operation));
    }
    return error_set(
        err, operation_parse(name) == OPERATION_UNKNOWN ? STATUS_INVALID : STATUS_UNSUPPORTED,
        "operation: \"%.100s\" is none of %s", name, known);
}

enum status commit_from_json(struct arena *arena, json_t *json, struct commit_request *request,
                             struct error *err)
{
    struct json_reader reader;
    struct json_at body = json_root(&reader, arena, json, err);
    const char *name = json_read_text(json_need(&body, "operation"));
    TRY(json_status(&body));
    enum operation operation = operation_parse(name);
    const struct kind *kind = &kinds[operation];
    if (kind->keys == NULL)
        return refuse_operation(arena, name, err);
    json_only(&body, arena_printf(
                         arena, "operation %s%sread_version message table_uid conversions receipts",
                         kind->keys, *kind->keys == '\0' ? "" : " "));

    request_begin(arena, request, operation);
    request->transaction->read_version =
        json_read_u64(json_member(&body, "read_version"), INT64_MAX);
    struct json_at message = json_member(&body, "message");
    request->message = json_read_text(message);
    if (request->message != NULL && strlen(request->message) > message_bytes_max)
        json_refuse(&message, "longer than the limit of %d bytes", message_bytes_max);
    request->table_uid = json_read_text(json_member(&body, "table_uid"));
    request->holds_writers = json_read_bool(json_member(&body, "hold_writers"), false);
    request->nulls_checked = json_read_bool(json_member(&body, "nulls_checked"), false);
    read_conversions(json_member(&body, "conversions"), request);
    request->receipts = receipts_from_json(json_member(&body, "receipts"));
    struct json_at keys = json_member(&body, "keys");
    request->keys = key_claims_from_json(&keys);
    if (kind->read != NULL)
        kind->read(&body, request);
    assignment_request_from_json(&body, request);
    return json_status(&body);
}

json_t *commit_result_to_json(struct arena *arena, const struct commit_result *result, bool dry_run)
{
    json_t *reply = json_pack("{s:o, s:o}", "version", json_u64(result->version), "fragment_ids",
                              u64s_to_json(result->fragment_ids.items, result->fragment_ids.count));
    if (result->replayed)
        json_object_set_new(reply, "replayed", json_true());
    if (result->warnings.count > 0)
        json_object_set_new(reply, "warnings", json_findings(&result->warnings));
    if (result->schema_changes.count > 0 && (result->before != NULL || dry_run))
        json_object_set_new(reply, "schema_changes", schema_diff_to_json(&result->schema_changes));
    if (result->upsert_key.count > 0)
        json_object_set_new(reply, "upsert_key",
                            u64s_to_json(result->upsert_key.items, result->upsert_key.count));
    if (dry_run) {
        json_object_set_new(reply, "dry_run", json_true());
        unique_keys_add_to_json(arena, result->policy, reply);
    }
    if (dry_run && result->after != NULL) {
        json_object_set_new(reply, "features", features_to_json(result->features));
        json_object_set_new(
            reply, "schema",
            schema_to_json(result->after, result->schema_metadata,
                           snapshot_encodings(arena, result->after, result->features)));
    }
    return reply;
}
