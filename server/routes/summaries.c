/* A few facts about every table, a page at a time, for searches and overviews.
 *
 * Reading a table takes several round trips to storage, so a page is read in lanes. Each lane takes
 * the next table of the page, reads it, and goes to the back of the pool's queue, so that commits
 * get their turn. The last lane to end sends the reply. A table that cannot be read is listed with
 * its error, and hides no other. */
#include "api/time_text.h"
#include "core/schema/types.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/routes/namespace/protocol.h"

#include <stdatomic.h>
#include <string.h>

/* Wide schemas end a page early. A column counts as its path and about what its JSON value takes.
 */
enum { lanes_max = 16, page_bytes_max = 4 << 20, column_overhead_bytes = 64 };

struct summarizing {
    struct request *request;
    int64_t age_ns_max;
    struct listing page;
    json_t **summaries; /* by position in the page; those that were read come first */
    atomic_size_t next, bytes, lanes;
};

static json_t *summarize(struct summarizing *work, struct arena *arena, const struct object_id *id)
{
    struct tables *tables = work->request->service->tables;
    struct table_state state;
    struct error err;
    json_t *summary = json_pack("{s:o}", "table", json_text(id->text));
    if (!tables_recall_recent(tables, arena, id, work->age_ns_max, &state) &&
        tables_read(tables, arena, id, NULL, &state, &err) != STATUS_OK) {
        json_object_set_new(summary, "error", json_text(err.message));
        return summary;
    }
    if (state.head == NULL) /* dropped since it was listed */
        return summary;

    json_t *columns = json_array(), *extensions = json_object();
    size_t bytes = 0;
    for (size_t i = 0; i < state.head->schema->count; i++) {
        const struct field *field = state.head->schema->fields[i];
        const Pb__Extension *extension = field_extension(arena, field);
        json_array_append_new(columns, json_text(field->path));
        bytes += strlen(field->path) + column_overhead_bytes;
        if (extension != NULL) {
            json_object_set_new(extensions, field->path, json_text(extension->name));
            bytes += strlen(field->path) + strlen(extension->name) + column_overhead_bytes;
        }
    }
    work->bytes += bytes;
    finding_list faults = policy_faults(arena, state.policy, state.head);
    json_object_update_new(
        summary, json_pack("{s:o, s:o, s:o, s:b, s:o}", "version", json_u64(state.head->version),
                           "columns", columns, "extensions", extensions, "has_policy",
                           state.policy != NULL, "violations", json_findings(&faults)));
    return summary;
}

static void reply(const struct summarizing *work)
{
    const id_list *found = &work->page.found;
    size_t count = MIN(atomic_load(&work->next), found->count);
    json_t *tables = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(tables, work->summaries[i]);
    bool more = count < found->count || work->page.more;
    protocol_reply_page(work->request, "tables", tables,
                        more ? found->items[count - 1].text : NULL);
}

static void run_lane(void *argument)
{
    struct summarizing *work = argument;
    size_t index = work->bytes < page_bytes_max ? work->next++ : SIZE_MAX;
    if (index < work->page.found.count) {
        struct arena *scratch = arena_new();
        work->summaries[index] = summarize(work, scratch, &work->page.found.items[index]);
        arena_free(scratch);
        pool_submit(work->request->service->pool, run_lane, work);
    } else if (--work->lanes == 0) {
        reply(work);
    }
}

static enum status read_query(struct request *request, struct summarizing *work, struct error *err)
{
    TRY(protocol_listing(request, true, &work->page, err));
    work->page.only_created = true;
    const char *age = request_query(request, "max_age");
    uint64_t age_ms = 0;
    if (age != NULL && !duration_parse(age, &age_ms))
        return error_set(err, STATUS_INVALID,
                         "max_age: expected a duration such as 5m, found \"%.100s\"", age);
    work->age_ns_max = (int64_t)age_ms * NS_PER_MS;
    return STATUS_OK;
}

static enum status handle_summaries(struct request *request, struct error *err)
{
    struct summarizing *work = NEW(request->arena, struct summarizing);
    work->request = request;
    TRY(read_query(request, work, err));
    TRY(listing_tables(request->service->store, request->arena, &(struct object_id){.text = "$"},
                       &work->page, err));
    work->summaries = NEW_ARRAY(request->arena, json_t *, work->page.found.count);
    /* The last lane frees the request, possibly before this loop has ended. */
    struct pool *pool = request->service->pool;
    size_t lanes = MAX(MIN(work->page.found.count, (size_t)lanes_max), 1);
    work->lanes = lanes;
    for (size_t i = 0; i < lanes; i++)
        pool_submit(pool, run_lane, work);
    return STATUS_OK;
}

const struct route summary_routes[] = {
    {"GET", "/v1/summaries", SCOPE_CALLER, ROLE_READ, handle_summaries,
     .query = "page_token limit max_age"},
    {0},
};
