/* A table's committer reports every version to the audit log when it follows the table to its head,
 * which it does before each commit. To have a table looked at, we therefore queue a dry run:
 *
 * 1. A read finds that a table has changed without this daemon's committer, and notes its name.
 * 2. A moment later, one thread queues a dry run for each noted table, and waits for it. So a table
 *    that is read and written without pause is followed a few times a second at most.
 * 3. At each interval, another thread does the same for the main branch of every table.
 *
 * If too many tables are noted at once, or a dry run fails, the versions are not lost. They wait
 * for the table's next commit, or the next sweep. */
#include "server/maintenance/sweep.h"

#include "core/base/map.h"
#include "server/audit/audit.h"
#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/catalog/lancedb.h"
#include "server/commit/queue.h"
#include "server/maintenance/table_list.h"
#include "server/table/tables.h"

#include <stdlib.h>

enum { noted_max = 4096, delay_ms = 200, first_wait_ms_max = 5 * 60 * 1000 };

struct noted_table {
    struct object_id id;
    const char *branch;
};

struct noted {
    struct arena *arena;
    struct map by_name;
    LIST(struct noted_table) tables;
};

struct sweep {
    const struct service *service;
    uint64_t interval_ms;
    struct background *after_reads, *periodic;
    pthread_mutex_t lock; /* for `noted`, and for each look's `is_done` */
    pthread_cond_t look_done;
    struct noted *noted; /* NULL if none */
};

struct look {
    struct commit_job job;
    struct sweep *sweep;
    bool is_done;
};

static void end_look(struct commit_job *job)
{
    struct look *look = job->context;
    struct sweep *sweep = look->sweep;
    pthread_mutex_lock(&sweep->lock);
    look->is_done = true;
    pthread_cond_broadcast(&sweep->look_done);
    pthread_mutex_unlock(&sweep->lock);
}

static void submit_look(void *argument)
{
    struct look *look = argument;
    queue_submit(look->sweep->service->queues, &look->job);
}

/* The dry run is an append of nothing. Its own verdict does not matter. */
static void look_at(struct sweep *sweep, const struct object_id *id, const char *branch)
{
    struct arena *arena = arena_new();
    struct look look = {
        .job = {.arena = arena, .id = *id, .branch = branch, .done = end_look, .context = &look},
        .sweep = sweep};
    request_begin(arena, &look.job.request, OPERATION_APPEND);
    look.job.request.dry_run = true;
    /* Whoever submits may have to work through the table's real commits, so a worker does. */
    pool_submit(sweep->service->pool, submit_look, &look);
    pthread_mutex_lock(&sweep->lock);
    while (!look.is_done)
        system_wait_until(&sweep->look_done, &sweep->lock, system_monotonic_ns() + NS_PER_SECOND);
    pthread_mutex_unlock(&sweep->lock);
    arena_free(arena);
}

static void note_table(void *context, const struct object_id *id, const char *branch)
{
    struct sweep *sweep = context;
    pthread_mutex_lock(&sweep->lock);
    if (sweep->noted == NULL) {
        struct arena *arena = arena_new();
        sweep->noted = CLONE(arena, &(struct noted){.arena = arena});
        background_wake(sweep->after_reads, delay_ms);
    }
    struct noted *noted = sweep->noted;
    struct arena *scratch = arena_new();
    struct bytes name =
        bytes_of_text(arena_printf(scratch, "%s@%s", id->text, branch == NULL ? "" : branch));
    struct noted_table table;
    struct error ignored;
    if (noted->tables.count < noted_max && map_get(&noted->by_name, name) == NULL &&
        object_id_parse(noted->arena, id->text, NULL, &table.id, &ignored) == STATUS_OK) {
        table.branch = branch == NULL ? NULL : arena_strdup(noted->arena, branch);
        map_put(noted->arena, &noted->by_name, bytes_copy(noted->arena, name), noted);
        LIST_PUSH(noted->arena, &noted->tables, table);
    }
    pthread_mutex_unlock(&sweep->lock);
    arena_free(scratch);
}

static uint64_t look_at_noted(void *context, const atomic_bool *stopping)
{
    struct sweep *sweep = context;
    pthread_mutex_lock(&sweep->lock);
    struct noted *noted = sweep->noted;
    sweep->noted = NULL;
    pthread_mutex_unlock(&sweep->lock);
    if (noted == NULL)
        return BACKGROUND_IDLE;
    for (size_t i = 0; i < noted->tables.count && !atomic_load(stopping); i++)
        look_at(sweep, &noted->tables.items[i].id, noted->tables.items[i].branch);
    arena_free(noted->arena);
    return BACKGROUND_IDLE;
}

static void adopt_lancedb(const struct service *service)
{
    struct arena *arena = arena_new();
    id_list adopted = {0};
    struct error err;
    if (lancedb_adopt(service->store, arena, &adopted, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "cannot look for LanceDB's tables: %s", err.message);
    for (size_t i = 0; i < adopted.count; i++)
        audit_record(service->audit,
                     &(struct audit_event){.object = adopted.items[i].text,
                                           .is_table = true,
                                           .action = "register_table",
                                           .detail = "found in a LanceDB directory"});
    arena_free(arena);
}

static uint64_t look_at_all(void *context, const atomic_bool *stopping)
{
    struct sweep *sweep = context;
    adopt_lancedb(sweep->service);
    struct arena *arena = arena_new();
    struct table_list all;
    struct error err;
    if (table_list_read(sweep->service->store, arena, &all, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the sweep could not list all tables: %s", err.message);
    for (size_t i = 0; i < all.tables.count && !atomic_load(stopping); i++)
        look_at(sweep, &all.tables.items[i].id, NULL);
    arena_free(arena);
    return sweep->interval_ms;
}

struct sweep *sweep_start(const struct service *service, uint64_t interval_ms)
{
    adopt_lancedb(service);
    struct sweep *sweep = heap_alloc(1, sizeof(*sweep));
    sweep->service = service;
    sweep->interval_ms = interval_ms;
    pthread_mutex_init(&sweep->lock, NULL);
    pthread_cond_init(&sweep->look_done, NULL);
    sweep->after_reads = background_start(look_at_noted, sweep, BACKGROUND_IDLE);
    if (interval_ms != 0)
        sweep->periodic =
            background_start(look_at_all, sweep, MIN(interval_ms, (uint64_t)first_wait_ms_max));
    tables_observe(service->tables, note_table, sweep);
    return sweep;
}

void sweep_stop(struct sweep *sweep)
{
    tables_observe(sweep->service->tables, NULL, NULL);
    background_free(sweep->periodic);
    background_free(sweep->after_reads);
    if (sweep->noted != NULL)
        arena_free(sweep->noted->arena);
    pthread_cond_destroy(&sweep->look_done);
    pthread_mutex_destroy(&sweep->lock);
    free(sweep);
}
