#include "server/maintenance/schedule.h"

#include "core/policy/rules.h"
#include "server/audit/audit.h"
#include "server/base/background.h"
#include "server/base/log.h"
#include "server/maintenance/leftovers.h"
#include "server/maintenance/temporaries.h"
#include "server/policy/policies.h"

#include <inttypes.h>
#include <stdlib.h>

/* A daemon that is restarted often must still get its turn. */
enum { first_wait_ms_max = 5 * 60 * 1000 };
/* Removing a table's old horizon generations adds one to its policy, so it must be worth that. */
enum { old_generations_min = 8 };

struct schedule {
    const struct service *service;
    uint64_t interval_ms, audit_retention_ms;
    struct background *background;
};

struct round {
    struct arena *arena;
    struct cleanup cleanup;
    struct table_list tables;
    LIST(struct listed_table) retained; /* those with a retention rule */
    bool knows_loans, failed; /* the loans are looked for once, if any table has the rule */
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

static uint64_t run_round(void *context, const atomic_bool *stopping)
{
    const struct schedule *schedule = context;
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
        struct arena *scratch = arena_new();
        enum status status = apply_retention(&round, scratch, &round.tables.tables.items[i], &err);
        if (status != STATUS_OK)
            log_line(status == STATUS_BUSY ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                     "cleanup of \"%s\" stopped: %s", round.tables.tables.items[i].id.text,
                     err.message);
        arena_free(scratch);
    }
    if (!atomic_load(stopping))
        clean_catalog(schedule, &round);
    arena_free(round.arena);
    return schedule->interval_ms;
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
    schedule->background =
        background_start(run_round, schedule, MIN(schedule->interval_ms, first_wait_ms_max));
    return schedule;
}

void schedule_stop(struct schedule *schedule)
{
    if (schedule == NULL)
        return;
    background_free(schedule->background);
    free(schedule);
}
