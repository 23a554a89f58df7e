/* A few facts about every table, a page at a time, for searches and overviews.
 *
 * Reading a table takes several round trips to storage, so a page is read in lanes. Each lane takes
 * the next table of the page, reads it, and goes to the back of the pool's queue, so that commits
 * get their turn. The last lane to end sends the reply. A table that cannot be read is listed with
 * its error, and hides no other.
 *
 * Summaries have a cache of their own. The cache of tables could not hold a large warehouse, and to
 * read them all through it would push out the tables that are being written. */
#include "api/time_text.h"
#include "core/schema/types.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/routes/namespace/protocol.h"
#include "server/table/object_cache.h"

#include <stdatomic.h>

/* Wide schemas end a page early. */
enum { lanes_max = 32, page_bytes_max = 2 << 20 };

struct summarizing {
    struct request *request;
    int64_t age_ns_max;
    struct listing page;
    json_t **summaries; /* by position in the page; those that were read come first */
    atomic_size_t next, bytes, lanes;
};

static json_t *describe(struct arena *arena, const struct object_id *id,
                        const struct snapshot *snapshot)
{
    const struct manifest *head = snapshot->head;
    json_t *columns = json_array(), *extensions = json_object();
    for (size_t i = 0; i < head->schema->count; i++) {
        const struct field *field = head->schema->fields[i];
        const Pb__Extension *extension = field_extension(arena, field);
        json_array_append_new(columns, json_text(field->path));
        if (extension != NULL)
            json_object_set_new(extensions, field->path, json_text(extension->name));
    }
    const struct binding *binding = snapshot->binding;
    finding_list faults = policy_faults(arena, binding->policy, head);
    return json_pack("{s:o, s:s, s:o, s:o, s:o, s:b, s:o}", "table", json_text(id->text),
                     "table_uid", binding->entry.uid, "version", json_u64(head->version), "columns",
                     columns, "extensions", extensions, "has_policy", binding->policy != NULL,
                     "violations", json_findings(&faults));
}

/* The cached summary, or NULL if it is too old or this daemon has `seen` the table change since. */
static json_t *recall(struct summarizing *work, struct arena *arena, const struct object_id *id,
                      const struct snapshot *seen)
{
    struct bytes text;
    int64_t read_ns;
    json_t *summary;
    struct error ignored;
    if (!object_cache_get(work->request->service->summaries, arena, id->text, &text, &read_ns))
        return NULL;
    int64_t age_ns = system_monotonic_ns() - read_ns;
    if (age_ns >= work->age_ns_max || json_parse(arena, text, &summary, &ignored) != STATUS_OK)
        return NULL;
    uint64_t version = (uint64_t)json_integer_value(json_object_get(summary, "version"));
    const char *uid = json_string_value(json_object_get(summary, "table_uid"));
    if (seen->head != NULL &&
        (seen->head->version > version || !text_equal(seen->binding->entry.uid, uid)))
        return NULL;
    work->bytes += text.len;
    json_object_set_new(summary, "age_seconds", json_integer(age_ns / NS_PER_SECOND));
    return json_incref(summary);
}

static json_t *read_summary(struct summarizing *work, struct arena *arena,
                            const struct object_id *id, struct snapshot *snapshot)
{
    const struct service *service = work->request->service;
    int64_t read_ns = system_monotonic_ns();
    uint64_t cached_version = snapshot->head == NULL ? 0 : snapshot->head->version;
    struct error err;
    if (snapshot_refresh(service->store, id, NULL, snapshot, NULL, &err) != STATUS_OK)
        return json_pack("{s:o, s:o}", "table", json_text(id->text), "error",
                         json_text(err.message));
    if (snapshot->head == NULL) /* dropped since it was listed */
        return json_pack("{s:o}", "table", json_text(id->text));
    /* Someone else has written it. A read through the cache has the new versions audited now, and
     * not at the next sweep. */
    if (cached_version != 0 && cached_version != snapshot->head->version)
        (void)!tables_read(service->tables, arena, id, NULL, &(struct table_state){0}, &err);
    json_t *summary = describe(arena, id, snapshot);
    struct bytes text = json_render(arena, json_incref(summary));
    object_cache_put(service->summaries, id->text, text, read_ns);
    work->bytes += text.len;
    return summary;
}

static json_t *summarize(struct summarizing *work, const struct object_id *id)
{
    struct arena *arena = arena_new();
    struct snapshot snapshot = tables_peek(work->request->service->tables, id);
    json_t *summary = recall(work, arena, id, &snapshot);
    if (summary == NULL)
        summary = read_summary(work, arena, id, &snapshot);
    snapshot_release(&snapshot);
    arena_free(arena);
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
        work->summaries[index] = summarize(work, &work->page.found.items[index]);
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
