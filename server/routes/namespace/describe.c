/* The routes that tell about one table. */
#include "api/arrow_json.h"
#include "api/schema_json.h"
#include "core/format/features.h"
#include "server/catalog/names.h"
#include "server/catalog/refs.h"
#include "server/routes/credentials.h"
#include "server/routes/lookup.h"
#include "server/routes/namespace/protocol.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { small_fragment_rows = 100000 }; /* as LanceDB counts them */

static const char *uri_of(struct arena *arena, const char *location)
{
    if (*location != '/')
        return location;
    char *path = arena_alloc(arena, strlen(location) + 1, 3), *end = path;
    for (const unsigned char *at = (const unsigned char *)location; *at != '\0'; at++) {
        if ((*at < 0x80 && isalnum(*at)) || strchr("/-._~@", *at) != NULL)
            *end++ = (char)*at;
        else
            end += snprintf(end, 4, "%%%02X", *at);
    }
    return arena_printf(arena, "file://%s", path);
}

static void add_details(struct request *request, const struct manifest *manifest, json_t *reply)
{
    const Pb__Manifest *header = manifest->header;
    const struct fragment_totals *totals = &manifest->fragments.totals;
    json_object_set_new(reply, "version", json_u64(manifest->version));
    json_object_set_new(
        reply, "schema",
        arrow_schema_to_json(request->arena, manifest->schema, ENTRIES(header, schema_metadata)));
    json_object_set_new(reply, "metadata", entries_to_json(ENTRIES(header, table_metadata)));
    json_object_set_new(reply, "stats",
                        json_pack("{s:o, s:o}", "num_deleted_rows", json_u64(totals->deleted_rows),
                                  "num_fragments", json_u64(totals->count)));
}

/* The version that the body asks for; NULL if it asks for none and the table is only declared. */
static enum status read_described(struct request *request, const struct json_at *body,
                                  struct table_state *state, const struct manifest **out,
                                  struct error *err)
{
    const char *branch = protocol_branch(json_member(body, "branch"));
    const char *tag = json_read_text(json_member(body, "tag"));
    uint64_t version = json_read_u64(json_member(body, "version"), INT64_MAX);
    if (tag != NULL && (branch != NULL || version != 0))
        json_refuse(body, "a tag names its own version and branch; give it alone");
    TRY(json_status(body));
    TRY(protocol_table(request, branch, state, err));
    if (tag != NULL)
        TRY(refs_resolve_tag(request->service->store, request->arena, state->entry.location, tag,
                             &branch, &version, err));
    if (tag != NULL && branch != NULL)
        TRY(protocol_table(request, branch, state, err));
    *out = NULL;
    if (state->head == NULL && version == 0)
        return STATUS_OK;
    return protocol_version(request, state, version, out, err);
}

static enum status read_flag(const struct request *request, const struct json_at *body,
                             const char *name, bool *value, struct error *err)
{
    *value = json_read_bool(json_member(body, name), *value);
    TRY(json_status(body));
    return request_query_bool(request, name, value, err);
}

static enum status handle_describe(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, NULL, &reader, &body, err));
    /* Unasked, LanceDB takes a reply without version and schema for a table yet to be written. */
    bool with_uri = false, detailed = true, check_declared = false, vend = true;
    TRY(read_flag(request, &body, "with_table_uri", &with_uri, err));
    TRY(read_flag(request, &body, "load_detailed_metadata", &detailed, err));
    TRY(read_flag(request, &body, "check_declared", &check_declared, err));
    /* Lance leaves it unset when it opens a table, and expects keys all the same. */
    TRY(read_flag(request, &body, "vend_credentials", &vend, err));
    struct table_state state;
    const struct manifest *manifest = NULL;
    TRY(read_described(request, &body, &state, &manifest, err));
    if (manifest != NULL && json_member(&body, "tag").value == NULL)
        lookup_note_reader(request, &state, manifest->version);

    struct name name = {0};
    if (state.entry.declared || state.entry.withdrawn)
        TRY(name_read(request->service->store, request->arena, &request->id, &name, NULL, err));
    json_t *reply = json_pack("{s:o}", "properties", protocol_properties_json(name.properties));
    if (protocol_add_access(request, state.entry.location, manifest, vend, reply, err) !=
        STATUS_OK) {
        json_decref(reply);
        return err->status;
    }
    if (with_uri)
        json_object_set_new(reply, "table_uri",
                            json_text(uri_of(request->arena, state.entry.location)));
    if (check_declared || detailed)
        json_object_set_new(reply, "is_only_declared", json_boolean(manifest == NULL));
    if (!detailed)
        return reply_json(request, 200, reply);

    json_t *parents = json_array();
    for (size_t i = 0; i + 1 < request->id.count; i++)
        json_array_append_new(parents, json_text(request->id.parts[i]));
    json_object_set_new(reply, "namespace", parents);
    json_object_set_new(reply, "table", json_text(request->id.parts[request->id.count - 1]));
    /* A client that knows more flags than we do can still be told where the table is. */
    struct error unreadable;
    if (manifest != NULL &&
        features_check_read(manifest->header, FEATURES_ALL, &unreadable) == STATUS_OK)
        add_details(request, manifest, reply);
    return reply_json(request, 200, reply);
}

/* Not of the protocol. Unlike describe, it also answers for a table that the caller is about to
 * create. */
static enum status handle_credentials(struct request *request, struct error *err)
{
    const char *branch;
    TRY(protocol_query_branch(request, &branch, err));
    struct table_state state;
    TRY(tables_read(request->service->tables, request->arena, &request->id, branch, &state, err));
    if (state.head == NULL && !state.entry.declared &&
        !request_may(request, ROLE_ALTER, &request->id, true))
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table \"%s\"", request->id.text);
    json_t *reply =
        json_give(request->arena, json_pack("{s:o, s:{}}", "location",
                                            json_text(state.entry.location), "storage_options"));
    TRY(credentials_add_options(request, state.entry.location, state.head, true, reply, err));
    return reply_json(request, 200, json_incref(reply));
}

static enum status handle_exists(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "version", &reader, &body, err));
    struct table_state state;
    const struct manifest *manifest;
    TRY(read_described(request, &body, &state, &manifest, err));
    return reply_json(request, 200, json_object());
}

static enum status need_counts(const struct manifest *manifest, struct error *err)
{
    if (manifest_is_trusted(manifest) && !manifest->fragments.totals.has_unknown_counts)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "this version was written by an old Lance release and does not record its "
                     "row counts; open the table with a Lance client and count there");
}

/* `lengths` is sorted. */
static json_t *summarize(const u64_list *lengths, uint64_t rows)
{
    static const struct {
        const char *key;
        unsigned percent;
    } points[] = {{"min", 0}, {"p25", 25}, {"p50", 50}, {"p75", 75}, {"p99", 99}, {"max", 100}};
    size_t count = lengths->count, small = 0;
    json_t *summary = json_pack("{s:o}", "mean", json_u64(count == 0 ? 0 : rows / count));
    for (size_t i = 0; i < ARRAY_LEN(points); i++) {
        size_t at = MIN(count * points[i].percent / 100, count - 1);
        json_object_set_new(summary, points[i].key, json_u64(count == 0 ? 0 : lengths->items[at]));
    }
    while (small < count && lengths->items[small] < small_fragment_rows)
        small++;
    return json_pack("{s:o, s:o, s:o}", "num_fragments", json_u64(count), "num_small_fragments",
                     json_u64(small), "lengths", summary);
}

static enum status handle_stats(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "branch", &reader, &body, err));
    const char *branch = protocol_branch(json_member(&body, "branch"));
    TRY(json_status(&body));
    const struct manifest *manifest = NULL;
    TRY(protocol_snapshot(request, branch, 0, &manifest, err));
    TRY(need_counts(manifest, err));

    u64_list lengths = {0};
    uint64_t bytes = 0, rows = 0;
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        uint64_t its_bytes;
        TRY(fragment_data_bytes(entry, &its_bytes, err));
        bytes += its_bytes;
        LIST_PUSH(request->arena, &lengths, entry->physical_rows - entry->deleted_rows);
        rows += entry->physical_rows - entry->deleted_rows;
    }
    if (lengths.count > 0)
        qsort(lengths.items, lengths.count, sizeof(*lengths.items), compare_u64);
    return reply_json(request, 200,
                      json_pack("{s:o, s:o, s:o, s:o}", "total_bytes", json_u64(bytes), "num_rows",
                                json_u64(rows), "num_indices",
                                json_u64(protocol_index_names(request->arena, manifest).count),
                                "fragment_stats", summarize(&lengths, rows)));
}

static enum status handle_count_rows(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "version branch predicate", &reader, &body, err));
    const char *branch = protocol_branch(json_member(&body, "branch"));
    uint64_t version = json_read_u64(json_member(&body, "version"), INT64_MAX);
    const char *predicate = json_read_text(json_member(&body, "predicate"));
    TRY(json_status(&body));
    if (predicate != NULL)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the daemon has no query engine for a predicate; open the table with a "
                         "Lance client and count there");
    const struct manifest *manifest = NULL;
    TRY(protocol_snapshot(request, branch, version, &manifest, err));
    TRY(need_counts(manifest, err));
    const struct fragment_totals *totals = &manifest->fragments.totals;
    return reply_json(request, 200, json_u64(totals->physical_rows - totals->deleted_rows));
}

const struct route table_description_routes[] = {
    {"POST", "/v1/table/{id}/describe", SCOPE_TABLE, ROLE_READ, handle_describe, .query = NULL},
    {"POST", "/v1/table/{id}/credentials", SCOPE_TABLE, ROLE_READ, handle_credentials,
     .query = "branch"},
    {"POST", "/v1/table/{id}/exists", SCOPE_TABLE, ROLE_READ, handle_exists, .query = ""},
    {"POST", "/v1/table/{id}/stats", SCOPE_TABLE, ROLE_READ, handle_stats, .query = ""},
    {"POST", "/v1/table/{id}/count_rows", SCOPE_TABLE, ROLE_READ, handle_count_rows, .query = ""},
    {0},
};
