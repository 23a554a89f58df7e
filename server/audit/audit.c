/* The way of an event:
 *
 * 1. It joins the batch that is gathering, in memory. Its caller does not wait.
 * 2. A thread takes that batch a few times a second, or a caller does who needs it durable.
 * 3. The batch is appended to the log, less the versions that the log has (see audit_log.c).
 * 4. The same thread wakes those who wait for the log to grow, and while there are any, looks for
 *    other daemons' segments.
 *
 * The ways of failing:
 *
 * - Storage fails in step 3. The batch is kept and offered again, before any newer one.
 * - Events come faster than they are stored. Past a bound they are counted, refusals first, and the
 *   count becomes an event of its own.
 * - The daemon is killed before step 3. Versions are noted again from their tables, because a
 *   journal is checkpointed only after the audit has been flushed. Other events are lost. */
#include "server/audit/audit.h"

#include "api/json.h"
#include "server/audit/audit_batch.h"
#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/system.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    tick_ms = 200,
    retry_ms = 2000,
    waiters_max = 256,
    /* Bounds on the gathering batch. The last is reached only while storage fails. */
    refusal_bytes_max = 4 << 20,
    flush_early_bytes = 16 << 20,
    batch_bytes_max = 64 << 20,
};

struct audit {
    struct audit_log *log;
    struct background *background;

    pthread_mutex_t flush_lock;  /* taken before `lock`, and held while storing */
    struct audit_batch *storing; /* outlives a flush that failed */

    pthread_mutex_t lock;          /* for the rest */
    struct audit_batch *gathering; /* NULL if empty */
    size_t refusal_bytes;
    uint64_t refusals_lost, others_lost;
    bool failing;
    struct audit_waiter *waiters;
    size_t waiter_count;
    bool waits_ended;
};

struct audit_log *audit_log_of(struct audit *audit)
{
    return audit->log;
}

/* Under the lock. */
static struct audit_batch *gathering(struct audit *audit)
{
    if (audit->gathering == NULL) {
        audit->gathering = audit_batch_new();
        background_wake(audit->background, audit->failing ? retry_ms : tick_ms);
    }
    return audit->gathering;
}

void audit_record(struct audit *audit, const struct audit_event *event)
{
    assert(event->object != NULL && event->action != NULL);
    pthread_mutex_lock(&audit->lock);
    struct audit_batch *batch = gathering(audit);
    size_t before = audit_batch_bytes(batch);
    bool refused = event->refusal != NULL;
    if (before >= batch_bytes_max || (refused && audit->refusal_bytes >= refusal_bytes_max))
        ++*(refused ? &audit->refusals_lost : &audit->others_lost);
    else
        audit_batch_add_event(batch, event);
    if (refused)
        audit->refusal_bytes += audit_batch_bytes(batch) - before;
    pthread_mutex_unlock(&audit->lock);
}

void audit_version(struct audit *audit, const char *table, const char *uid, const char *branch,
                   const struct change *change, const struct version_origin *origin)
{
    pthread_mutex_lock(&audit->lock);
    struct audit_batch *batch = gathering(audit);
    if (audit_batch_bytes(batch) < batch_bytes_max)
        audit_batch_add_version(batch, table, uid, branch, change, origin);
    else
        audit->others_lost++;
    bool flush_early = audit_batch_bytes(batch) >= flush_early_bytes && !audit->failing;
    pthread_mutex_unlock(&audit->lock);

    struct error err;
    if (flush_early && audit_flush(audit, &err) != STATUS_OK)
        log_line(LOG_LEVEL_DEBUG, NULL, "audit events are piling up: %s", err.message);
}

/* Under the lock. The log itself says where it has a gap. */
static void note_losses(struct audit *audit)
{
    if (audit->refusals_lost == 0 && audit->others_lost == 0)
        return;
    struct error gap;
    error_set(&gap, STATUS_BUSY,
              "%" PRIu64 " refusals and %" PRIu64
              " other events were left out, because they came faster than they could be stored",
              audit->refusals_lost, audit->others_lost);
    audit_batch_add_event(gathering(audit),
                          &(struct audit_event){.object = "$", .action = "audit", .refusal = &gap});
    audit->refusals_lost = audit->others_lost = 0;
}

/* Under flush_lock. */
static enum status store_batch(struct audit *audit, struct error *err)
{
    if (audit->storing != NULL)
        TRY(audit_batch_store(audit->storing, audit->log, err));
    audit_batch_free(audit->storing);
    audit->storing = NULL;
    return STATUS_OK;
}

enum status audit_flush(struct audit *audit, struct error *err)
{
    pthread_mutex_lock(&audit->flush_lock);
    enum status status = store_batch(audit, err);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&audit->lock);
        note_losses(audit);
        assert(audit->storing == NULL); /* so batches are stored in order */
        audit->storing = audit->gathering;
        audit->gathering = NULL;
        audit->refusal_bytes = 0;
        pthread_mutex_unlock(&audit->lock);
        status = store_batch(audit, err);
    }
    pthread_mutex_lock(&audit->lock);
    bool began_to_fail = status != STATUS_OK && !audit->failing;
    audit->failing = status != STATUS_OK;
    if (began_to_fail)
        background_wake(audit->background, retry_ms);
    pthread_mutex_unlock(&audit->lock);
    pthread_mutex_unlock(&audit->flush_lock);
    if (began_to_fail)
        log_line(LOG_LEVEL_ERROR, NULL, "cannot store audit events, and will try again: %s",
                 err->message);
    return status;
}

static enum status trim(struct audit *audit, struct arena *arena, const struct audit_old *old,
                        int64_t before_ns, const char *caller, struct error *err)
{
    /* This event also makes sure that a segment stays. */
    const char *time = json_string_value(json_give(arena, json_time(before_ns)));
    audit_record(audit,
                 &(struct audit_event){
                     .object = "$",
                     .action = "trim_audit",
                     .caller = caller,
                     .detail = arena_printf(arena, "removes the events stored before %s", time)});
    TRY(audit_flush(audit, err));
    if (audit_log_known_end(audit->log) <= old->end)
        return error_set(err, STATUS_BUSY, "events come faster than they can be stored");
    return audit_log_remove(audit->log, arena, old, err);
}

enum status audit_trim(struct audit *audit, uint64_t age_ms, const char *caller, bool dry_run,
                       size_t *segments, struct error *err)
{
    struct arena *arena = arena_new();
    struct audit_old old = {0};
    int64_t before_ns = system_now_ns() - (int64_t)age_ms * NS_PER_MS;
    enum status status = audit_log_find_old(audit->log, arena, before_ns, &old, err);
    if (status == STATUS_OK && old.segments > 0 && !dry_run)
        status = trim(audit, arena, &old, before_ns, caller, err);
    *segments = old.segments;
    arena_free(arena);
    return status;
}

static void wake_waiters(struct audit *audit)
{
    uint64_t end = audit_log_known_end(audit->log);
    int64_t now = system_monotonic_ns();
    struct audit_waiter *due = NULL;
    pthread_mutex_lock(&audit->lock);
    bool ended = audit->waits_ended;
    for (struct audit_waiter **link = &audit->waiters; *link != NULL;) {
        struct audit_waiter *waiter = *link;
        if (!ended && waiter->end >= end && waiter->deadline_ns > now) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        waiter->next = due;
        due = waiter;
        assert(audit->waiter_count > 0);
        audit->waiter_count--;
    }
    pthread_mutex_unlock(&audit->lock);

    for (struct audit_waiter *next; due != NULL; due = next) {
        next = due->next;
        due->wake(due, !ended && due->end < end);
    }
}

enum status audit_wait(struct audit *audit, struct audit_waiter *waiter, struct error *err)
{
    pthread_mutex_lock(&audit->lock);
    bool full = audit->waiter_count >= waiters_max, ended = audit->waits_ended;
    if (!full && !ended) {
        waiter->next = audit->waiters;
        audit->waiters = waiter;
        audit->waiter_count++;
        background_wake(audit->background, audit->failing ? retry_ms : tick_ms);
    }
    pthread_mutex_unlock(&audit->lock);
    if (full)
        return error_set(err, STATUS_BUSY, "%d clients are following the audit log already",
                         waiters_max);
    if (ended)
        waiter->wake(waiter, false);
    return STATUS_OK;
}

void audit_end_waits(struct audit *audit)
{
    pthread_mutex_lock(&audit->lock);
    audit->waits_ended = true;
    pthread_mutex_unlock(&audit->lock);
    wake_waiters(audit);
}

static uint64_t tick(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct audit *audit = context;
    pthread_mutex_lock(&audit->lock);
    bool followed = audit->waiters != NULL;
    pthread_mutex_unlock(&audit->lock);

    struct error err;
    uint64_t end;
    enum status status = audit_flush(audit, &err);
    if (status == STATUS_OK && followed && audit_log_end(audit->log, &end, &err) != STATUS_OK)
        log_line(LOG_LEVEL_DEBUG, NULL, "cannot follow the audit log: %s", err.message);
    wake_waiters(audit);
    return status != STATUS_OK ? retry_ms : followed ? tick_ms : BACKGROUND_IDLE;
}

struct audit *audit_open(struct store *store)
{
    struct audit *audit = heap_alloc(1, sizeof(*audit));
    audit->log = audit_log_open(store);
    pthread_mutex_init(&audit->flush_lock, NULL);
    pthread_mutex_init(&audit->lock, NULL);
    audit->background = background_start(tick, audit, BACKGROUND_IDLE);
    return audit;
}

void audit_close(struct audit *audit)
{
    audit_end_waits(audit);
    background_stop(audit->background);

    struct error err;
    if (audit_flush(audit, &err) != STATUS_OK)
        log_line(LOG_LEVEL_ERROR, NULL, "the last audit events are lost: %s", err.message);
    audit_batch_free(audit->storing);
    audit_batch_free(audit->gathering);
    audit_log_close(audit->log);
    background_free(audit->background);
    pthread_mutex_destroy(&audit->lock);
    pthread_mutex_destroy(&audit->flush_lock);
    free(audit);
}
