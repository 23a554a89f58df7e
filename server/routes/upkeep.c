/* The routes that say what upkeep is due, and who is doing it. */
#include "api/health_json.h"
#include "core/format/features.h"
#include "server/base/system.h"
#include "server/routes/lookup.h"
#include "server/upkeep/board.h"
#include "server/upkeep/history_size.h"
#include "server/upkeep/lease.h"

#include <stdlib.h>
#include <string.h>

enum { wait_s_default = 20, wait_s_max = 60, holder_bytes_max = 200 };

static enum status add_history(struct request *request, const struct table_state *state,
                               const struct health *health, json_t *body, struct error *err)
{
    struct history_size size;
    enum status status = history_size_of(state, &size, err);
    /* Of a table that we only partly understand, we cannot tell which files are history. */
    if (status != STATUS_OK)
        return status == STATUS_UNSUPPORTED_FEATURE ? STATUS_OK : status;
    json_object_set_new(body, "versions", json_u64(size.versions));
    json_object_set_new(body, "history_bytes", json_u64(size.history_bytes));
    json_object_set_new(body, "history_complete", json_boolean(size.is_complete));
    const char *advice =
        history_size_advice(request->arena, &size, health->counts.data_bytes, state->policy);
    if (advice != NULL)
        json_array_append_new(json_object_get(body, "advice"), json_text(advice));
    return STATUS_OK;
}

/* A table whose folder was removed must leave the list of due tables when a worker comes for it. */
static enum status find_table(struct request *request, uint64_t tick, struct table_state *state,
                              struct error *err)
{
    enum status status = lookup_table(request, state, err);
    if (status == STATUS_TABLE_NOT_FOUND)
        board_note(request->service->board, tick, request->id.text, NULL);
    return status;
}

static enum status handle_health(struct request *request, struct error *err)
{
    struct board *board = request->service->board;
    bool with_history = true;
    const char *branch;
    struct table_state state;
    struct health health;
    TRY(request_query_bool(request, "history", &with_history, err));
    TRY(lookup_branch(request, &branch, err));
    uint64_t tick = board_tick(board);
    TRY(find_table(request, tick, &state, err));
    TRY(features_check_read(state.head->header, FEATURES_ALL, err));
    TRY(health_of(request->arena, state.head, state.policy, &health, err));
    if (branch == NULL)
        board_note(board, tick, request->id.text, &health);

    json_t *body =
        json_give(request->arena, health_to_json(&health, state.policy, system_now_ns()));
    json_t *advice = json_array();
    json_object_set_new(body, "version", json_u64(state.head->version));
    json_object_set_new(body, "table_uid", json_text(state.entry.uid));
    json_object_set_new(body, "advice", advice);
    if (health.obstacle != NULL)
        json_array_append_new(
            advice, json_text(arena_printf(request->arena, "No worker can change this table: %s",
                                           health.obstacle)));
    if (with_history)
        TRY(add_history(request, &state, &health, body, err));
    return reply_json(request, 200, json_incref(body));
}

static int compare_urgency(const void *a, const void *b)
{
    const struct due_table *first = a, *second = b;
    int order = compare_u64(&second->counts.small_fragments, &first->counts.small_fragments);
    return order != 0 ? order : strcmp(first->id, second->id);
}

static enum status handle_due_tables(struct request *request, struct error *err)
{
    uint64_t limit = INT64_MAX, wait_s = wait_s_default, total = 0;
    bool fresh = false;
    TRY(request_query_u64(request, "limit", INT64_MAX, &limit, err));
    TRY(request_query_u64(request, "wait", wait_s_max, &wait_s, err));
    TRY(request_query_bool(request, "fresh", &fresh, err));
    struct due_list due = board_list(request->service->board, request->arena, fresh, wait_s * 1000);
    if (due.tables.count > 0)
        qsort(due.tables.items, due.tables.count, sizeof(*due.tables.items), compare_urgency);

    json_t *tables = json_array();
    for (size_t i = 0; i < due.tables.count; i++) {
        const struct due_table *table = &due.tables.items[i];
        struct object_id id;
        if (object_id_parse(request->arena, table->id, NULL, &id, err) != STATUS_OK ||
            !request_may(request, ROLE_READ, &id, true) || ++total > limit)
            continue;
        json_t *item = health_summary_to_json(&table->counts, table->due);
        json_object_set_new(item, "table", json_text(table->id));
        json_array_append_new(tables, item);
    }
    return reply_json(request, 200,
                      json_pack("{s:o, s:o, s:b}", "tables", tables, "total", json_u64(total),
                                "complete", due.is_complete));
}

static enum status handle_lease(struct request *request, struct error *err)
{
    json_t *document;
    TRY(request_json(request, &document, err));
    struct json_reader reader;
    struct json_at body = json_root(&reader, request->arena, document, err);
    json_only(&body, "holder seconds");
    struct json_at named = json_need(&body, "holder");
    const char *holder = json_read_text(named);
    uint64_t seconds = json_read_u64(json_need(&body, "seconds"), lease_seconds_max);
    if (holder != NULL && (*holder == '\0' || strlen(holder) > holder_bytes_max))
        json_refuse(&named, "expected 1 to %d bytes", holder_bytes_max);
    TRY(json_status(&body));

    struct table_state state;
    struct upkeep_lease lease;
    TRY(find_table(request, board_tick(request->service->board), &state, err));
    TRY(upkeep_lease_ask(request->service->store, request->arena, state.entry.uid, holder, seconds,
                         &lease, err));
    return reply_json(request, 200,
                      json_pack("{s:o, s:o}", "holder", json_text(lease.holder), "expires",
                                lease.holder == NULL ? json_null() : json_time(lease.expires_ns)));
}

const struct route upkeep_routes[] = {
    {"GET", "/v1/table/{id}/health", SCOPE_TABLE, ROLE_READ, handle_health,
     .query = "branch history"},
    {"POST", "/v1/table/{id}/upkeep/lease", SCOPE_TABLE, ROLE_WRITE, handle_lease, .query = ""},
    {"GET", "/v1/upkeep", SCOPE_CALLER, ROLE_READ, handle_due_tables, .query = "limit wait fresh"},
    {0},
};
