/* The routes that list, describe and delete versions, and describe their transactions. */
#include "api/schema_json.h"
#include "server/catalog/refs.h"
#include "server/routes/lookup.h"
#include "server/routes/namespace/protocol.h"

#include <inttypes.h>
#include <string.h>

enum { deletions_per_batch = 256, transactions_per_batch = 16, transactions_searched = 1024 };

static json_t *head_to_json(struct arena *arena, const struct table_state *state)
{
    const struct manifest *head = state->head;
    struct version_entry entry = {head->version, head->file_size, manifest_time_ns(head)};
    return protocol_version_json(arena, &state->log, &entry, state->head_tag);
}

/* `after` is the last version of the page before, or 0. */
static enum status reply_versions(struct request *request, struct table_state *state, size_t limit,
                                  uint64_t after, bool descending, struct error *err)
{
    version_list all = {0};
    TRY(versions_list(&state->log, request->arena, true, &all, err));
    json_t *versions = json_array();
    const char *token = NULL;
    uint64_t last = 0;
    for (size_t i = 0; i < all.count && token == NULL; i++) {
        const struct version_entry *entry = &all.items[descending ? all.count - 1 - i : i];
        if (after != 0 && (descending ? entry->version >= after : entry->version <= after))
            continue;
        if (json_array_size(versions) == limit)
            token = arena_printf(request->arena, "%" PRIu64, last);
        else
            json_array_append_new(versions,
                                  protocol_version_json(request->arena, &state->log, entry, NULL));
        last = entry->version;
    }
    return protocol_reply_page(request, "versions", versions, token);
}

static enum status handle_list(struct request *request, struct error *err)
{
    struct page page;
    const char *branch;
    bool descending = false;
    uint64_t after = 0;
    TRY(protocol_page(request, NULL, &page, err));
    TRY(protocol_query_branch(request, &branch, err));
    TRY(request_query_bool(request, "descending", &descending, err));
    if (page.token != NULL && !text_to_u64(page.token, strlen(page.token), &after))
        return error_set(err, STATUS_INVALID, "page_token: not one that this list gave");
    struct table_state state;
    TRY(protocol_table(request, branch, &state, err));
    if (state.head == NULL)
        return protocol_reply_page(request, "versions", json_array(), NULL);
    if (!descending || page.limit != 1 || after != 0)
        return reply_versions(request, &state, page.limit, after, descending, err);

    /* This is how a client asks for the head, before every commit. The next page may be empty. */
    uint64_t head = state.head->version;
    return protocol_reply_page(request, "versions",
                               json_pack("[o]", head_to_json(request->arena, &state)),
                               head == 1 ? NULL : arena_printf(request->arena, "%" PRIu64, head));
}

/* What a client asks next after it has lost a version to another. NULL unless memory knows. */
static json_t *recall_winner(struct request *request, const char *branch, uint64_t version)
{
    struct table *table = table_acquire(request->service->tables, &request->id, branch);
    struct table_state state;
    struct winner winner;
    bool found =
        table_peek(table, request->arena, &state) && table_find_winner(table, version, &winner);
    table_release(table);
    return found ? protocol_version_json(request->arena, &state.log, &winner.entry, winner.tag)
                 : NULL;
}

static enum status handle_describe(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, NULL, &reader, &body, err));
    const char *branch = protocol_branch(json_member(&body, "branch"));
    struct json_at given = json_member(&body, "version");
    uint64_t version = json_read_u64(given, UINT64_MAX);
    TRY(json_status(&body));
    json_t *winner = recall_winner(request, branch, version);
    if (winner != NULL)
        return reply_json(request, 200, json_pack("{s:o}", "version", winner));
    struct table_state state;
    const struct manifest *head = NULL;
    TRY(protocol_table(request, branch, &state, err));
    TRY(protocol_version(request, &state, 0, &head, err));
    if (given.value == NULL || version == head->version) {
        lookup_note_reader(request, &state, head->version);
        return reply_json(request, 200,
                          json_pack("{s:o}", "version", head_to_json(request->arena, &state)));
    }

    struct store_call stat = {.verb = STORE_STAT,
                              .location = path_of_manifest(request->arena, state.log.location,
                                                           state.log.naming, version)};
    if (store_do(state.log.store, request->arena, &stat, err) == STATUS_NOT_FOUND)
        return error_set(err, STATUS_VERSION_NOT_FOUND,
                         "the table \"%s\" has no version %" PRIu64 "; its newest is %" PRIu64,
                         request->id.text, version, head->version);
    TRY(stat.status);
    lookup_note_reader(request, &state, version);
    struct version_entry entry = {version, stat.size, stat.modified_ns};
    return reply_json(
        request, 200,
        json_pack("{s:o}", "version",
                  protocol_version_json(request->arena, &state.log, &entry, stat.tag)));
}

struct range {
    uint64_t first, end;
};

typedef LIST(struct range) range_list;

static range_list read_ranges(struct arena *arena, struct json_at at)
{
    range_list ranges = {0};
    for (size_t i = 0; i < json_count(&at); i++) {
        struct json_at item = json_item(&at, i);
        json_only(&item, "start_version end_version");
        uint64_t first = json_read_u64(json_need(&item, "start_version"), INT64_MAX);
        int64_t end = json_read_i64(json_need(&item, "end_version"), -1, INT64_MAX);
        if (end >= 0 && (uint64_t)end < first)
            json_refuse(&item, "ends before it starts");
        LIST_PUSH(arena, &ranges, (struct range){first, end < 0 ? UINT64_MAX : (uint64_t)end});
    }
    return ranges;
}

/* Those of the table's versions that lie in a range, oldest first. */
static enum status choose_versions(struct request *request, struct table_state *state,
                                   const range_list *ranges, u64_list *out, struct error *err)
{
    version_list all = {0};
    TRY(versions_list(&state->log, request->arena, false, &all, err));
    for (size_t i = 0; i < all.count; i++) {
        uint64_t version = all.items[i].version;
        bool chosen = false;
        for (size_t j = 0; j < ranges->count && !chosen; j++)
            chosen = version >= ranges->items[j].first && version < ranges->items[j].end;
        if (chosen && i + 1 == all.count)
            return error_set(err, STATUS_INVALID,
                             "version %" PRIu64 " is the newest and cannot be deleted; end the "
                             "range before it, or drop the table",
                             version);
        if (chosen)
            LIST_PUSH(request->arena, out, version);
    }
    return STATUS_OK;
}

static enum status delete_versions(struct audited_change *change, const char *branch,
                                   const range_list *ranges, u64_list *chosen, struct error *err)
{
    struct request *request = change->request;
    struct store *store = request->service->store;
    struct table_state state;
    TRY(protocol_table(request, branch, &state, err));
    TRY(choose_versions(request, &state, ranges, chosen, err));
    if (chosen->count == 0)
        return STATUS_OK;
    change->detail = arena_printf(
        request->arena, "%zu of the versions %" PRIu64 " to %" PRIu64 " of %s", chosen->count,
        chosen->items[0], chosen->items[chosen->count - 1], branch == NULL ? "main" : branch);
    TRY(refs_check_unused(store, request->arena, state.entry.location, branch, chosen, err));
    TRY(audited_guard_versions(change, &state, err));

    for (size_t at = 0; at < chosen->count; at += deletions_per_batch) {
        size_t count = MIN(chosen->count - at, (size_t)deletions_per_batch);
        struct store_call *calls = NEW_ARRAY(request->arena, struct store_call, count);
        for (size_t i = 0; i < count; i++)
            calls[i] = (struct store_call){
                .verb = STORE_DELETE,
                .location = path_of_manifest(request->arena, state.log.location, state.log.naming,
                                             chosen->items[at + i])};
        store_run(store, request->arena, calls, count);
        for (size_t i = 0; i < count; i++)
            TRY(store_call_status(&calls[i], err));
    }
    return STATUS_OK;
}

static enum status handle_delete(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "branch ranges", &reader, &body, err));
    const char *branch = protocol_branch(json_member(&body, "branch"));
    range_list ranges = read_ranges(request->arena, json_need(&body, "ranges"));
    TRY(json_status(&body));
    struct audited_change *change = audited_begin(request, "delete_versions", &request->id, true);
    u64_list chosen = {0};
    if (delete_versions(change, branch, &ranges, &chosen, err) != STATUS_OK)
        return audited_refuse(change, err);
    return audited_reply(change, json_pack("{s:o}", "deleted_count", json_u64(chosen.count)));
}

static bool has_uuid(const Pb__Transaction *transaction, const char *uuid)
{
    bool found = transaction != NULL && text_equal(transaction->uuid, uuid);
    for (size_t i = 0; transaction != NULL && i < transaction->n_members && !found; i++)
        found = text_equal(transaction->members[i]->transaction_uuid, uuid);
    return found;
}

/* Leaves `*out` alone if none of the versions from `newest` down has the transaction. */
static enum status search_batch(const struct table_state *state, uint64_t newest, const char *uuid,
                                uint64_t *out, struct error *err)
{
    struct version versions[transactions_per_batch] = {0};
    size_t count = MIN(newest, ARRAY_LEN(versions));
    for (size_t i = 0; i < count; i++)
        versions[i].number = newest - i;
    struct arena *scratch = arena_new();
    versions_read(&state->log, scratch, state->head, versions, count);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        if (versions[i].status == STATUS_UNAVAILABLE)
            status = error_set(err, STATUS_UNAVAILABLE, "%s", versions[i].failure);
        else if (versions[i].status == STATUS_OK && has_uuid(versions[i].transaction, uuid))
            *out = versions[i].number;
    }
    arena_free(scratch);
    return status;
}

/* `name` is a version's number or a transaction's uuid. */
static enum status find_transaction(struct request *request, const char *name, struct version *out,
                                    struct error *err)
{
    struct table_state state;
    TRY(protocol_table(request, NULL, &state, err));
    uint64_t head = state.head == NULL ? 0 : state.head->version, number = 0;
    if (!text_to_u64(name, strlen(name), &number)) {
        number = 0;
        for (uint64_t done = 0; number == 0 && done < MIN(head, (uint64_t)transactions_searched);
             done += transactions_per_batch)
            TRY(search_batch(&state, head - done, name, &number, err));
    }
    enum status status = STATUS_VERSION_NOT_FOUND;
    if (number > 0 && number <= head)
        status = versions_read_one(&state.log, request->arena, state.head, number, out, err);
    if (status == STATUS_OK && out->transaction != NULL)
        return STATUS_OK;
    if (status != STATUS_OK && status != STATUS_VERSION_NOT_FOUND)
        return status;
    error_set(err, STATUS_TRANSACTION_NOT_FOUND,
              "the table \"%s\" has no transaction \"%s\"; give a version's number, or the uuid of "
              "one of the last %d",
              request->id.text, name, transactions_searched);
    return STATUS_TRANSACTION_NOT_FOUND;
}

/* The id is the table's, with the transaction as one more part. */
static enum status handle_transaction(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "", &reader, &body, err));
    if (request->id.count < 2)
        return error_set(err, STATUS_INVALID,
                         "a transaction's id is its table's, and then a version or a uuid");
    const char *name = request->id.parts[request->id.count - 1];
    request->id = object_id_prefix(request->arena, &request->id, request->id.count - 1);
    TRY(request_require(request, ROLE_READ, &request->id, true, err));
    struct version found = {0};
    TRY(find_transaction(request, name, &found, err));

    const Pb__Transaction *transaction = found.transaction;
    const struct change *change = change_new(request->arena, found.manifest, transaction);
    json_t *properties = entries_to_json(ENTRIES(transaction, properties));
    json_object_set_new(properties, "uuid", json_text(transaction->uuid));
    json_object_set_new(properties, "version", protocol_transaction_id(found.number));
    json_object_set_new(properties, "read_version",
                        protocol_transaction_id(transaction->read_version));
    json_object_set_new(properties, "operation", json_text(change_operation_name(change)));
    return reply_json(request, 200,
                      json_pack("{s:s, s:o}", "status", "Succeeded", "properties", properties));
}

const struct route version_routes[] = {
    {"POST", "/v1/table/{id}/version/list", SCOPE_TABLE, ROLE_READ, handle_list, .query = NULL},
    {"POST", "/v1/table/{id}/version/describe", SCOPE_TABLE, ROLE_READ, handle_describe,
     .query = NULL},
    {"POST", "/v1/table/{id}/version/delete", SCOPE_TABLE, ROLE_ALTER, handle_delete, .query = ""},
    {"POST", "/v1/transaction/{id}/describe", SCOPE_CALLER, ROLE_READ, handle_transaction,
     .query = ""},
    {0},
};
