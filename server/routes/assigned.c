/* The route that asks which rows have a field assigned. */
#include "api/assigned_json.h"
#include "server/routes/lookup.h"
#include "server/table/object_cache.h"

static enum status open_query(void *query, struct inputs *inputs, struct error *err)
{
    return assigned_query_open(query, inputs, err);
}

static enum status step_query(void *query, struct inputs *inputs, struct error *err)
{
    return assigned_query_step(query, inputs, err);
}

static enum status handle_assigned(struct request *request, struct error *err)
{
    struct arena *arena = request->arena;
    json_t *body;
    struct assigned_request asked;
    TRY(request_json(request, &body, err));
    TRY(assigned_request_from_json(arena, body, &asked, err));
    uint64_t in_query = asked.version;
    TRY(request_query_u64(request, "version", INT64_MAX, &in_query, err));
    if (asked.version != 0 && in_query != asked.version)
        return error_set(err, STATUS_INVALID, "the body and ?version= name different versions");

    struct table_state table;
    const struct manifest *manifest;
    struct assigned_query query;
    TRY(lookup_snapshot(request, asked.version, &table, &manifest, err));
    TRY(assigned_request_check(arena, &asked, manifest, err));
    TRY(assigned_query_begin(arena, manifest, table.log.location, &asked.question, &query, err));

    struct object_cache *cache = request->service->objects;
    TRY(object_cache_run(cache, &table.log, arena, open_query, &query, err));
    while (!query.done) {
        struct arena *batch = arena_new();
        enum status status = object_cache_run(cache, &table.log, batch, step_query, &query, err);
        arena_free(batch);
        TRY(status);
    }
    return reply_json(request, 200, assigned_reply_to_json(arena, &asked, &query));
}

const struct route assigned_routes[] = {
    {"POST", "/v1/table/{id}/assigned", SCOPE_TABLE, ROLE_READ, handle_assigned,
     .query = "version tag branch table_uid"},
    {0},
};
