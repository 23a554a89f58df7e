#include "server/maintenance/schedule.h"

#include "core/policy/rules.h"
#include "server/governance/policies.h"
#include "server/log.h"
#include "server/maintenance/cleanup.h"
#include "server/maintenance/temporaries.h"
#include "server/system.h"

#include <inttypes.h>
#include <stdlib.h>

/* A daemon that is restarted often must still get its turn. */
enum { first_wait_ms_max = 5 * 60 * 1000 };

struct schedule {
    const struct service *service;
    uint64_t interval_ms;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool stopping;
};

struct round {
    struct arena *arena;
    struct cleanup cleanup;
    struct census census;
    bool knows_loans, failed; /* the loans are looked for once, if any table has the rule */
};

static enum status apply_retention(struct round *round, struct arena *arena,
                                   const struct census_table *table, struct error *err)
{
    const struct cleanup *cleanup = &round->cleanup;
    const struct policy *policy;
    TRY(policies_resolve(cleanup->store, arena, &table->id, &table->entry, &policy, NULL, err));
    if (policy == NULL || !policy->has_retention)
        return STATUS_OK;
    if (!round->knows_loans) {
        round->failed = census_find_loans(cleanup->store, round->arena, &round->census,
                                          cleanup->stopping, err) != STATUS_OK;
        if (round->failed)
            return err->status;
        round->knows_loans = true;
    }
    struct cleanup reporting = *cleanup;
    reporting.audit = NULL;
    struct cleanup_report report;
    TRY(cleanup_table(policy->warn_only ? &reporting : cleanup, arena, table, &policy->retention,
                      &report, err));
    if (report.versions.count + report.files.count > 0)
        log_line(LOG_LEVEL_INFO, NULL,
                 "cleanup of \"%s\" %s %zu versions and %zu files, %" PRIu64 " bytes",
                 table->id.text, policy->warn_only ? "would remove" : "removed",
                 report.versions.count, report.files.count, report.bytes);
    return STATUS_OK;
}

static void run_round(struct schedule *schedule)
{
    struct round round = {.arena = arena_new()};
    round.cleanup = (struct cleanup){schedule->service->store, schedule->service->audit,
                                     &round.census, &schedule->stopping, "retention"};
    struct error err;
    round.failed = census_take(round.cleanup.store, round.arena, &round.census, &err) != STATUS_OK;
    if (round.failed)
        log_line(LOG_LEVEL_WARN, NULL, "cleanup could not list the tables: %s", err.message);
    for (size_t i = 0;
         i < round.census.tables.count && !round.failed && !atomic_load(&schedule->stopping); i++) {
        struct arena *scratch = arena_new();
        enum status status = apply_retention(&round, scratch, &round.census.tables.items[i], &err);
        if (status != STATUS_OK)
            log_line(status == STATUS_BUSY ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                     "cleanup of \"%s\" stopped: %s", round.census.tables.items[i].id.text,
                     err.message);
        arena_free(scratch);
    }
    if (round.knows_loans && !atomic_load(&schedule->stopping) &&
        temporaries_remove_from_catalog(round.cleanup.store, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "cleanup of the catalog stopped: %s", err.message);
    arena_free(round.arena);
}

static void *run(void *argument)
{
    struct schedule *schedule = argument;
    for (uint64_t wait_ms = MIN(schedule->interval_ms, first_wait_ms_max);;
         wait_ms = schedule->interval_ms) {
        int64_t due = system_monotonic_ns() + (int64_t)wait_ms * NS_PER_MS;
        pthread_mutex_lock(&schedule->lock);
        while (!atomic_load(&schedule->stopping) &&
               system_wait_until(&schedule->changed, &schedule->lock, due)) {
        }
        pthread_mutex_unlock(&schedule->lock);
        if (atomic_load(&schedule->stopping))
            return NULL;
        run_round(schedule);
    }
}

struct schedule *schedule_start(const struct service *service, uint64_t interval_ms)
{
    if (interval_ms == 0)
        return NULL;
    struct schedule *schedule = heap_alloc(1, sizeof(*schedule));
    schedule->service = service;
    schedule->interval_ms = MIN(interval_ms, RETENTION_MS_MAX);
    atomic_init(&schedule->stopping, false);
    pthread_mutex_init(&schedule->lock, NULL);
    pthread_cond_init(&schedule->changed, NULL);
    if (pthread_create(&schedule->thread, NULL, run, schedule) != 0)
        abort();
    return schedule;
}

void schedule_stop(struct schedule *schedule)
{
    if (schedule == NULL)
        return;
    pthread_mutex_lock(&schedule->lock);
    atomic_store(&schedule->stopping, true);
    pthread_cond_signal(&schedule->changed);
    pthread_mutex_unlock(&schedule->lock);
    pthread_join(schedule->thread, NULL);
    pthread_cond_destroy(&schedule->changed);
    pthread_mutex_destroy(&schedule->lock);
    free(schedule);
}
