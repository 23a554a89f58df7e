#include "server/maintenance/schedule.h"

#include "core/policy/rules.h"
#include "server/audit/audit.h"
#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/system.h"
#include "server/maintenance/busy_tables.h"
#include "server/maintenance/leftovers.h"
#include "server/maintenance/temporaries.h"
#include "server/policy/policies.h"
#include "server/table/tables.h"

#include <inttypes.h>
#include <stdlib.h>

/* A daemon that is restarted often must still get its turn. */
enum { first_wait_ms_max = 5 * 60 * 1000 };
/* Removing a table's old horizon generations adds one to its policy, so it must be worth that. */
enum { old_generations_min = 8 };
/* A round for busy tables still has to look for clones in all tables. The pause after it is this
 * many times as long as that took. */
enum { pause_factor = 10 };

struct schedule {
    const struct service *service;
    uint64_t interval_ms, audit_retention_ms;
    struct background *background;
    struct busy_tables *busy;
    struct table_watch watch;
    /* On the monotonic clock, and used by the schedule's thread alone. */
    int64_t full_round_ns, busy_round_ns_min;
};

struct round {
    struct arena *arena;
    struct cleanup cleanup;
    struct table_list tables;
    LIST(struct listed_table) retained; /* those with a retention rule */
    bool knows_loans, failed; /* the loans are looked for once, if any table has the rule */
    int64_t loans_known_ns;
};

static enum status apply_retention(struct round *round, struct arena *arena,
                                   const struct listed_table *table, struct error *err)
{
    const struct cleanup *cleanup = &round->cleanup;
    const struct policy *policy;
    TRY(policies_resolve(cleanup->store, arena, &table->id, &table->entry, &policy, NULL, err));
    if (policy == NULL || policy->retention == NULL)
        return STATUS_OK;
    LIST_PUSH(round->arena, &round->retained, *table);
    if (!round->knows_loans) {
        round->failed = table_list_find_loans(cleanup->store, round->arena, &round->tables,
                                              cleanup->stopping, err) != STATUS_OK;
        if (round->failed)
            return err->status;
        round->knows_loans = true;
        round->loans_known_ns = system_monotonic_ns();
    }
    bool only_reports = rule_warns(policy, RULE_RETENTION);
    struct cleanup reporting = *cleanup;
    reporting.audit = NULL;
    struct cleanup_report report;
    TRY(cleanup_table(only_reports ? &reporting : cleanup, arena, table, policy->retention, &report,
                      err));
    if (report.versions.count + report.files.count > 0)
        log_line(LOG_LEVEL_INFO, NULL,
                 "cleanup of \"%s\" %s %zu versions and %zu files, %" PRIu64 " bytes",
                 table->id.text, only_reports ? "would remove" : "removed", report.versions.count,
                 report.files.count, report.bytes);
    return STATUS_OK;
}

static void clean_catalog(const struct schedule *schedule, struct round *round)
{
    struct leftovers leftovers = {.cleanup = &round->cleanup,
                                  .grace_ms = GRACE_BY_POLICY,
                                  .generations_min = old_generations_min};
    struct error err;
    if (leftovers_of_drops(&leftovers, round->arena, &err) != STATUS_OK)
        log_line(err.status == STATUS_BUSY ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                 "cleanup of dropped tables stopped: %s", err.message);
    for (size_t i = 0; i < leftovers.purged.count; i++)
        log_line(LOG_LEVEL_INFO, NULL, "purged the dropped table \"%s\"",
                 leftovers.purged.items[i]);
    if (leftovers_of_horizons(&leftovers, round->arena, round->retained.items,
                              round->retained.count, &err) != STATUS_OK)
        log_line(err.status == STATUS_BUSY ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                 "cleanup of old horizons stopped: %s", err.message);
    size_t segments;
    if (schedule->audit_retention_ms != 0 &&
        audit_trim(round->cleanup.audit, schedule->audit_retention_ms, round->cleanup.caller, false,
                   &segments, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "cleanup of the audit log stopped: %s", err.message);
    if (round->knows_loans &&
        temporaries_remove_from_catalog(round->cleanup.store, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "cleanup of the catalog stopped: %s", err.message);
}

/* For the tables whose ids are in `only`, or with NULL for all tables and the catalog. */
static void run_round(struct schedule *schedule, const struct map *only,
                      const atomic_bool *stopping)
{
    int64_t began_ns = system_monotonic_ns();
    struct round round = {.arena = arena_new()};
    round.cleanup = (struct cleanup){schedule->service->store, schedule->service->audit,
                                     &round.tables, stopping, "retention"};
    struct error err;
    round.failed =
        table_list_read(round.cleanup.store, round.arena, &round.tables, &err) != STATUS_OK;
    if (round.failed)
        log_line(LOG_LEVEL_WARN, NULL, "cleanup could not list the tables: %s", err.message);
    for (size_t i = 0; i < round.tables.tables.count && !round.failed && !atomic_load(stopping);
         i++) {
        if (only != NULL &&
            map_get(only, bytes_of_text(round.tables.tables.items[i].id.text)) == NULL)
            continue;
        struct arena *scratch = arena_new();
        enum status status = apply_retention(&round, scratch, &round.tables.tables.items[i], &err);
        if (status != STATUS_OK)
            log_line(status == STATUS_BUSY ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                     "cleanup of \"%s\" stopped: %s", round.tables.tables.items[i].id.text,
                     err.message);
        arena_free(scratch);
    }
    if (only == NULL && !atomic_load(stopping))
        clean_catalog(schedule, &round);
    int64_t now_ns = system_monotonic_ns();
    int64_t search_ns = (round.knows_loans ? round.loans_known_ns : now_ns) - began_ns;
    schedule->busy_round_ns_min = now_ns + search_ns * pause_factor;
    arena_free(round.arena);
}

static uint64_t run_due_round(void *context, const atomic_bool *stopping)
{
    struct schedule *schedule = context;
    struct arena *arena = arena_new();
    struct map busy = {0};
    if (system_monotonic_ns() >= schedule->full_round_ns) {
        busy_tables_take(schedule->busy, arena, &busy);
        run_round(schedule, NULL, stopping);
        schedule->full_round_ns =
            system_monotonic_ns() + (int64_t)schedule->interval_ms * NS_PER_MS;
    } else if (system_monotonic_ns() >= schedule->busy_round_ns_min &&
               busy_tables_take(schedule->busy, arena, &busy) > 0) {
        run_round(schedule, &busy, stopping);
    }
    arena_free(arena);
    uint64_t busy_ms = busy_tables_wait_ms(schedule->busy),
             pause_ms = system_ms_until(schedule->busy_round_ns_min),
             full_ms = system_ms_until(schedule->full_round_ns);
    return MIN(MAX(busy_ms, pause_ms), full_ms);
}

static void on_change(void *context, const struct object_id *id, const char *branch,
                      const struct snapshot *snapshot)
{
    (void)branch;
    struct schedule *schedule = context;
    const struct policy *policy = snapshot->binding->policy;
    if (policy == NULL || policy->retention == NULL || rule_warns(policy, RULE_RETENTION))
        return;
    uint64_t delay_ms = busy_tables_note(schedule->busy, id->text, policy->retention);
    if (delay_ms != UINT64_MAX)
        background_wake(schedule->background, delay_ms);
}

struct schedule *schedule_start(const struct service *service, uint64_t interval_ms,
                                uint64_t audit_retention_ms)
{
    if (interval_ms == 0)
        return NULL;
    struct schedule *schedule = heap_alloc(1, sizeof(*schedule));
    schedule->service = service;
    schedule->audit_retention_ms = audit_retention_ms;
    schedule->interval_ms = MIN(interval_ms, RETENTION_MS_MAX);
    uint64_t first_wait_ms = MIN(schedule->interval_ms, first_wait_ms_max);
    schedule->full_round_ns = system_monotonic_ns() + (int64_t)first_wait_ms * NS_PER_MS;
    schedule->busy = busy_tables_new(schedule->interval_ms);
    schedule->background = background_start(run_due_round, schedule, first_wait_ms);
    schedule->watch = (struct table_watch){.changed = on_change, .context = schedule};
    tables_watch(service->tables, &schedule->watch);
    return schedule;
}

void schedule_stop(struct schedule *schedule)
{
    if (schedule == NULL)
        return;
    tables_unwatch(schedule->service->tables, &schedule->watch);
    background_free(schedule->background);
    busy_tables_free(schedule->busy);
    free(schedule);
}
