#include "api/assigned_json.h"

#include "api/rows_json.h"

#include <inttypes.h>
#include <string.h>

enum { offsets_limit_default = 100000, offsets_limit_max = 1000000 };

static const row_selection *read_among(const struct json_at *body)
{
    struct arena *arena = body->reader->arena;
    struct json_at ids = json_member(body, "fragments"), rows = json_member(body, "rows");
    if (ids.value == NULL && rows.value == NULL)
        return NULL;
    if (ids.value != NULL && rows.value != NULL)
        json_refuse(body, "give \"fragments\" or \"rows\", not both");
    row_selection *among = NEW(arena, row_selection);
    *among = selection_from_json(&rows);
    for (size_t i = 0; i < json_count(&ids); i++) {
        uint32_t id = (uint32_t)json_read_u64(json_item(&ids, i), UINT32_MAX);
        LIST_PUSH(arena, among, (struct selected_rows){.fragment_id = id});
    }
    selection_settle(arena, among);
    return among;
}

/* Five numbers joined by dots. */
static void read_page_token(struct json_at at, struct assigned_request *out)
{
    const char *text = json_read_text(at);
    if (text == NULL)
        return;
    uint64_t version = 0;
    uint64_t *parts[] = {&version, &out->question.start, &out->count, &out->total_rows,
                         &out->fingerprint};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        size_t length = strcspn(text, ".");
        bool last = i + 1 == ARRAY_LEN(parts);
        if (!text_to_u64(text, length, parts[i]) || last != (text[length] == '\0') ||
            version == 0) {
            json_refuse(&at, "not a token that this route gave");
            return;
        }
        text += length + !last;
    }
    if (out->version != 0 && out->version != version)
        json_refuse(&at, "it is for version %" PRIu64 ", not %" PRIu64, version, out->version);
    out->version = version;
    out->question.counts = false;
}

enum status assigned_request_from_json(struct arena *arena, json_t *body,
                                       struct assigned_request *out, struct error *err)
{
    struct json_reader reader;
    struct json_at root = json_root(&reader, arena, body, err);
    json_only(&root, "where version count_only format limit fragments rows page_token");
    *out = (struct assigned_request){.question.counts = true};
    out->question.where =
        json_read_text(json_member(&root, "rows").value != NULL ? json_member(&root, "where")
                                                                : json_need(&root, "where"));
    out->question.among = read_among(&root);
    out->count_only = json_read_bool(json_member(&root, "count_only"), false);

    struct json_at version = json_member(&root, "version");
    out->version = json_read_u64(version, INT64_MAX);
    if (version.value != NULL && out->version == 0)
        json_refuse(&version, "expected a version, and they start at 1");

    struct json_at format = json_member(&root, "format");
    const char *name = json_read_text(format);
    out->as_offsets = name != NULL && strcmp(name, "offsets") == 0;
    if (name != NULL && !out->as_offsets && strcmp(name, "roaring") != 0)
        json_refuse(&format, "expected \"roaring\" or \"offsets\", found \"%.100s\"", name);

    struct json_at limit = json_member(&root, "limit");
    out->question.limit = json_read_u64(limit, out->as_offsets ? offsets_limit_max : INT64_MAX);
    if (out->count_only)
        out->question.limit = 0;
    else if (limit.value == NULL)
        out->question.limit = out->as_offsets ? offsets_limit_default : UINT64_MAX;

    read_page_token(json_member(&root, "page_token"), out);
    return json_status(&root);
}

static uint64_t fingerprint(struct arena *arena, const struct assigned_question *question,
                            const struct manifest *manifest)
{
    const row_selection *among = question->among;
    bytes_list parts = {0};
    LIST_PUSH(arena, &parts, bytes_of_text(manifest->header->transaction_file));
    LIST_PUSH(arena, &parts, bytes_of_text(question->where == NULL ? "" : question->where));
    if (among == NULL)
        LIST_PUSH(arena, &parts, bytes_of_text("all"));
    for (size_t i = 0; among != NULL && i < among->count; i++) {
        uint8_t *id = arena_reserve(arena, sizeof(uint64_t));
        store_le(id, sizeof(uint64_t), among->items[i].fragment_id);
        LIST_PUSH(arena, &parts, (struct bytes){id, sizeof(uint64_t)});
        if (among->items[i].rows != NULL)
            LIST_PUSH(arena, &parts, rowset_encode(arena, among->items[i].rows));
    }
    return bytes_hash(bytes_join(arena, parts.items, parts.count));
}

enum status assigned_request_check(struct arena *arena, const struct assigned_request *request,
                                   const struct manifest *manifest, struct error *err)
{
    if (request->question.counts ||
        request->fingerprint == fingerprint(arena, &request->question, manifest))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "page_token: it was given for another table, where, fragments or rows");
}

static json_t *rows_to_json(const rowset *rows, bool as_offsets)
{
    struct arena *scratch = arena_new();
    json_t *out;
    if (as_offsets) {
        out = json_array();
        const uint32_t *offsets = rowset_values(scratch, rows);
        for (uint64_t i = 0, count = rowset_count(rows); i < count; i++)
            json_array_append_new(out, json_integer(offsets[i]));
    } else {
        out = json_pack("{so}", "roaring", json_base64(rowset_encode(scratch, rows)));
    }
    arena_free(scratch);
    return out;
}

json_t *assigned_reply_to_json(struct arena *arena, const struct assigned_request *request,
                               const struct assigned_query *query)
{
    uint64_t version = query->manifest->version;
    uint64_t count = request->question.counts ? query->count : request->count;
    uint64_t total_rows = request->question.counts ? query->total_rows : request->total_rows;
    json_t *reply = json_pack("{so so so}", "version", json_u64(version), "count", json_u64(count),
                              "total_rows", json_u64(total_rows));
    if (request->count_only)
        return reply;

    json_t *rows = json_object();
    for (size_t i = 0; i < query->rows.fragments.count; i++) {
        const struct fragment_rows *fragment = query->rows.fragments.items[i];
        json_object_set_new(rows, arena_printf(arena, "%" PRIu32, fragment->id),
                            rows_to_json(fragment->rows, request->as_offsets));
    }
    json_object_set_new(reply, "rows", rows);
    if (query->more) {
        const char *token = arena_printf(
            arena, "%" PRIu64 ".%" PRIu64 ".%" PRIu64 ".%" PRIu64 ".%" PRIu64, version, query->next,
            count, total_rows, fingerprint(arena, &request->question, query->manifest));
        json_object_set_new(reply, "page_token", json_text(token));
    }
    return reply;
}
