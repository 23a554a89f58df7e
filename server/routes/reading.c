/* The routes that read a table: snapshot, view, history and diff. */
#include "api/fragment_json.h"
#include "api/keys_json.h"
#include "api/snapshot_json.h"
#include "core/history/field_ids.h"
#include "server/routes/lookup.h"
#include "server/table/origins.h"

#include <inttypes.h>
#include <string.h>

enum {
    fragments_default = 1000,
    fragments_max = 100000,
    versions_default = 50,
    versions_max = 1000,
    /* What a reply takes while it is built and sent, by what it describes. */
    view_bytes_per_file_byte = 8,
    page_bytes_per_fragment_byte = 32,
};

/* Takes the reference to `body`, and replies with it if `status` is STATUS_OK. */
static enum status reply_with_place(struct request *request, const struct table_state *state,
                                    json_t *body, enum status status)
{
    if (status != STATUS_OK) {
        json_decref(body);
        return status;
    }
    text_list options = store_client_options(state->log.store, request->arena, state->log.location);
    json_object_set_new(body, "location", json_text(state->log.location));
    json_object_set_new(body, "table_uid", json_text(state->entry.uid));
    json_object_set_new(body, "storage_options", pairs_to_json(options));
    return reply_json(request, 200, body);
}

/* A snapshot's token is <version>-<the next fragment's id>. */
static enum status read_fragment_token(const struct request *request, uint64_t *version,
                                       uint64_t *from, struct error *err)
{
    const char *token = request_query(request, "page_token");
    *version = *from = 0;
    if (token == NULL || *token == '\0')
        return STATUS_OK;
    size_t length = strcspn(token, "-");
    if (token[length] != '-' || !text_to_u64(token, length, version) || *version == 0 ||
        !text_to_u64(token + length + 1, strlen(token + length + 1), from))
        return error_set(err, STATUS_INVALID,
                         "page_token: \"%.50s\" is not one that a snapshot gave", token);
    return STATUS_OK;
}

static enum status add_fragments(const struct manifest *manifest, uint64_t from, uint64_t limit,
                                 json_t *body, struct error *err)
{
    json_t *page = json_array();
    json_object_set_new(body, "fragments", page);
    struct arena *scratch = arena_new();
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, from);
    const struct fragment_entry *entry;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && (entry = fragments_next(&cursor)) != NULL &&
           json_array_size(page) < limit) {
        Pb__Fragment *fragment;
        status = fragment_decode(scratch, entry, &fragment, err);
        if (status == STATUS_OK)
            json_array_append_new(page, fragment_to_json(fragment));
    }
    arena_free(scratch);
    if (status == STATUS_OK && entry != NULL && limit > 0)
        json_object_set_new(body, "page_token",
                            json_sprintf("%" PRIu64 "-%" PRIu32, manifest->version, entry->id));
    return status;
}

static enum status handle_snapshot(struct request *request, struct error *err)
{
    uint64_t limit = fragments_default, version, from;
    struct table_state state;
    const struct manifest *manifest;
    json_t *body;
    TRY(request_query_u64(request, "limit", fragments_max, &limit, err));
    TRY(read_fragment_token(request, &version, &from, err));
    TRY(lookup_snapshot(request, version, &state, &manifest, err));
    const struct fragment_totals *totals = &manifest->fragments.totals;
    uint64_t page_bytes = totals->encoded_bytes / MAX(totals->count, 1) * MIN(limit, totals->count);
    TRY(request_reserve(request, request->arena, page_bytes * page_bytes_per_fragment_byte, err));
    TRY(snapshot_outline(request->arena, manifest, request_query(request, "output_encodings"),
                         &body, err));
    snapshot_add_details(request->arena, manifest, body);
    unique_keys_add_to_json(request->arena, state.policy, body);
    return reply_with_place(request, &state, body, add_fragments(manifest, from, limit, body, err));
}

/* Narrows the views to what differs from the version `since`, if the request names one. */
static enum status add_changes(struct request *request, const struct table_state *state,
                               const struct manifest *manifest, struct view_options *options,
                               json_t *body, struct error *err)
{
    if (request_query(request, "since") == NULL)
        return STATUS_OK;
    uint64_t since = 0;
    const struct manifest *other = manifest;
    struct view_changes changes;
    TRY(request_query_u64(request, "since", INT64_MAX, &since, err));
    if (since != manifest->version)
        TRY(lookup_version(request, state, since, &other, err));
    TRY(view_find_changes(request->arena, manifest, other, &changes, err));
    options->fragments = changes.fresh;
    json_object_set_new(body, "since",
                        json_pack("{s:o, s:o, s:o}", "version", json_u64(since), "timestamp",
                                  json_time(manifest_time_ns(other)), "outdated_fragment_ids",
                                  u64s_to_json(changes.outdated.items, changes.outdated.count)));
    return STATUS_OK;
}

static enum status handle_view(struct request *request, struct error *err)
{
    struct view_options options = {0};
    struct table_state state;
    const struct manifest *manifest;
    json_t *body;
    TRY(request_query_bool(request, "indices", &options.indices, err));
    TRY(lookup_snapshot(request, 0, &state, &manifest, err));
    TRY(request_reserve(request, request->arena, manifest->file_size * view_bytes_per_file_byte,
                        err));
    TRY(snapshot_outline(request->arena, manifest, request_query(request, "output_encodings"),
                         &body, err));
    enum status status = add_changes(request, &state, manifest, &options, body, err);
    if (status == STATUS_OK)
        status = snapshot_add_views(request->arena, manifest, options,
                                    request_query(request, "fields"), body, err);
    return reply_with_place(request, &state, body, status);
}

/* Adds the first `count` of `listed`; the one after them, if any, is read for its schema. */
static enum status add_versions(const struct table_state *state, const char *branch,
                                const struct version_entry *listed, size_t count, bool has_earlier,
                                json_t *page, struct error *err)
{
    struct arena *arena = arena_new();
    struct version *versions = NEW_ARRAY(arena, struct version, count + 1);
    for (size_t i = 0; i < count + has_earlier; i++)
        versions[i].number = listed[i].version;
    versions_read(&state->log, arena, state->head, versions, count + has_earlier);
    struct authors authors = {state->log.store, state->entry.uid, branch};
    struct version_origin *origins = NULL;
    enum status status =
        origins_read(&authors, &state->log, arena, NULL, versions, count, &origins, err);
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        const struct version *version = &versions[i];
        if (version->status == STATUS_OK)
            json_array_append_new(page, history_entry_to_json(arena, version->manifest,
                                                              version->transaction,
                                                              versions[i + 1].manifest));
        else if (version->status == STATUS_DAMAGED)
            json_array_append_new(page, json_pack("{s:o, s:s, s:o}", "version",
                                                  json_u64(version->number), "operation", "unknown",
                                                  "error", json_text(version->failure)));
        else if (version->status != STATUS_VERSION_NOT_FOUND)
            status = error_set(err, version->status, "%s", version->failure);
        if (origins[i].author != NULL && *origins[i].author->caller != '\0')
            json_object_set_new(json_array_get(page, json_array_size(page) - 1), "caller",
                                json_text(origins[i].author->caller));
    }
    arena_free(arena);
    return status;
}

static enum status handle_history(struct request *request, struct error *err)
{
    uint64_t limit = versions_default, before = INT64_MAX;
    struct table_state state;
    version_list listed;
    const char *branch;
    TRY(lookup_branch(request, &branch, err));
    TRY(request_query_u64(request, "limit", versions_max, &limit, err));
    TRY(request_query_u64(request, "before", INT64_MAX, &before, err));
    TRY(request_query_u64(request, "page_token", INT64_MAX, &before, err));
    TRY(lookup_table(request, &state, err));
    TRY(versions_list_before(&state.log, request->arena, before, limit + 1, &listed, err));

    json_t *page = json_array(), *body = json_pack("{s:o}", "versions", page);
    size_t shown = MIN(listed.count, limit), batch = versions_batch_size(state.head);
    enum status status = STATUS_OK;
    for (size_t start = 0; start < shown && status == STATUS_OK; start += batch) {
        size_t count = MIN(batch, shown - start);
        status = add_versions(&state, branch, listed.items + start, count,
                              start + count < listed.count, page, err);
    }
    if (status != STATUS_OK) {
        json_decref(body);
        return status;
    }
    if (shown > 0 && shown < listed.count)
        json_object_set_new(body, "page_token",
                            json_sprintf("%" PRIu64, listed.items[shown - 1].version));
    return reply_json(request, 200, body);
}

static enum status handle_diff(struct request *request, struct error *err)
{
    struct table_state state;
    const struct manifest *before, *after;
    if (request_query(request, "from") == NULL)
        return error_set(err, STATUS_INVALID, "from: missing; give the version to compare with");
    TRY(lookup_table(request, &state, err));
    uint64_t from = 0, to = state.head->version;
    TRY(request_query_u64(request, "from", INT64_MAX, &from, err));
    TRY(request_query_u64(request, "to", INT64_MAX, &to, err));
    TRY(lookup_version(request, &state, from, &before, err));
    TRY(lookup_version(request, &state, to, &after, err));
    return reply_json(
        request, 200,
        json_pack("{s:o, s:o, s:o}", "from", json_u64(from), "to", json_u64(to), "schema_changes",
                  schema_changes_to_json(request->arena, before, after,
                                         versions_share_field_ids(request->arena, before, after))));
}

const struct route reading_routes[] = {
    {"GET", "/v1/table/{id}/snapshot", SCOPE_TABLE, ROLE_READ, handle_snapshot,
     .query = "branch version tag limit page_token output_encodings"},
    {"GET", "/v1/table/{id}/view", SCOPE_TABLE, ROLE_READ, handle_view,
     .query = "branch version tag table_uid since indices fields output_encodings"},
    {"GET", "/v1/table/{id}/history", SCOPE_TABLE, ROLE_READ, handle_history,
     .query = "branch limit page_token before"},
    {"GET", "/v1/table/{id}/diff", SCOPE_TABLE, ROLE_READ, handle_diff, .query = "branch from to"},
    {0},
};
