/* One queue per table. Whoever finds it idle becomes its committer until it is empty, so a lone
 * writer waits for nobody, and those that arrive during a write share the next version. */
#include "core/commit/plan.h"
#include "server/audit/audit.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/commit/committer.h"
#include "server/commit/prefetch.h"
#include "server/metrics.h"

#include <semaphore.h>
#include <utlist.h>

enum { group_size_max = 1024 };

static void record(const struct service *service, const struct commit_job *job)
{
    const struct commit_result *result = &job->result;
    bool refused = job->error.status != STATUS_OK;
    if (!job->request.dry_run)
        metrics_commit(result->operation, job->error.status, result->replayed,
                       system_monotonic_ns() - job->queued_ns);
    /* A Lance client that loses a race simply tries the next version. */
    bool routine =
        job->request.staged != NULL && job->error.other_version == job->request.staged->version;
    if (!job->request.dry_run && (refused ? !routine : result->warnings.count > 0))
        audit_record(service->audit,
                     &(struct audit_event){
                         .object = job->id.text,
                         .is_table = true,
                         .action = operation_name(result->operation),
                         .caller = job->request.caller,
                         .request_id = job->request.request_id,
                         .refusal = refused ? &job->error : NULL,
                         .findings = refused ? &result->violations : &result->warnings,
                     });
}

static void answer(const struct service *service, struct commit_job *job)
{
    record(service, job);
    job->done(job);
}

void tables_note_refusal(struct tables *tables, struct commit_job *job, const struct error *err)
{
    job->queued_ns = system_monotonic_ns();
    job->result.operation = job->request.operation;
    error_copy(&job->error, err);
    record(tables->service, job);
}

/* A repeat of a request in the same group waits, to be answered from the first one's outcome. */
static bool repeats(const struct commit_job *job, struct commit_job *const *group, size_t count)
{
    const struct commit_request *request = &job->request;
    for (size_t i = 0; i < count && (request->key != NULL || *request->transaction->uuid != '\0');
         i++) {
        const struct commit_request *other = &group[i]->request;
        if ((request->key != NULL && other->key != NULL && text_equal(request->key, other->key)) ||
            (*request->transaction->uuid != '\0' &&
             text_equal(request->transaction->uuid, other->transaction->uuid)))
            return true;
    }
    return false;
}

static struct commit_job *first_staged(const struct table *table)
{
    struct commit_job *job = table->queue;
    while (job != NULL && job->request.staged == NULL)
        job = job->next;
    return job;
}

/* Takes the next jobs off the queue, with the table locked. Requests that are waiting together
 * are concurrent, so those that share a version may pass the others. */
static size_t take_group(struct table *table, struct commit_job **group)
{
    while (table->queue != NULL && table->hold_until_ns != 0 && first_staged(table) == NULL) {
        if (!system_wait_until(&table->arrived, &table->lock, table->hold_until_ns))
            table->hold_until_ns = 0;
    }
    bool holds = system_monotonic_ns() < table->hold_until_ns;
    table->hold_until_ns = holds ? table->hold_until_ns : 0;
    struct commit_job *job = holds ? first_staged(table) : table->queue, *next;
    size_t count = 0;
    for (; job != NULL && count < group_size_max; job = next) {
        next = job->next;
        if (count > 0 && (job->request.operation != group[0]->request.operation ||
                          !commit_can_share(&job->request) || repeats(job, group, count)))
            continue;
        DL_DELETE(table->queue, job);
        group[count++] = job;
        if (!commit_can_share(&job->request))
            break;
    }
    table->queue_length -= count;
    return count;
}

/* With the store down, each waiting job would sit out the deadline in its turn. */
static size_t take_overdue(struct table *table, struct commit_job **group, size_t count,
                           int64_t started_ns)
{
    const struct error *outage = &group[0]->error;
    if (!group[0]->store_failed)
        return count;
    pthread_mutex_lock(&table->lock);
    int64_t spent_ns = system_monotonic_ns() - started_ns;
    while (table->queue != NULL && count < group_size_max && spent_ns > NS_PER_SECOND) {
        struct commit_job *job = group[count++] = table->queue;
        DL_DELETE(table->queue, job);
        table->queue_length--;
        error_copy(&job->error, outage);
        metrics_queue_moved(-1);
    }
    pthread_mutex_unlock(&table->lock);
    return count;
}

/* Owns one use of the table. */
static void drain(void *argument)
{
    struct table *table = argument;
    struct commit_job *group[group_size_max];
    for (;;) {
        size_t follower_bytes = follower_memory(&table->follower);
        pthread_mutex_lock(&table->lock);
        size_t count = take_group(table, group);
        table->running = count > 0;
        table->follower_memory = follower_bytes;
        pthread_mutex_unlock(&table->lock);
        if (count == 0)
            break;
        metrics_queue_moved(-(int64_t)count);
        int64_t started_ns = system_monotonic_ns();
        committer_run(table, group, count);
        size_t taken = count;
        count = take_overdue(table, group, count, started_ns);
        if (count > taken)
            prefetch_drop(table);
        for (size_t i = 0; i < count; i++)
            answer(table->tables->service, group[i]);
    }
    table_release(table);
}

/* Returns the table if the caller is to start draining it. */
static struct table *enqueue(struct tables *tables, struct commit_job *job)
{
    job->queued_ns = system_monotonic_ns();
    job->result = (struct commit_result){.operation = job->request.operation};
    struct table *table = table_acquire(tables, &job->id, job->branch);
    pthread_mutex_lock(&table->lock);
    bool full = table->queue_length >= tables->settings.queue_length_max;
    bool starts = !full && !table->running;
    if (!full) {
        if (job->request.staged != NULL)
            pthread_cond_signal(&table->arrived);
        metrics_queue_moved(1);
        DL_APPEND(table->queue, job);
        table->queue_length++;
        table->running = true;
    }
    pthread_mutex_unlock(&table->lock);
    if (starts)
        return table;
    table_release(table);
    if (full) {
        error_set(&job->error, STATUS_BUSY,
                  "%zu commits are waiting for \"%s\", which is the limit; try again shortly",
                  tables->settings.queue_length_max, job->id.text);
        answer(tables->service, job);
    }
    return NULL;
}

void tables_submit(struct tables *tables, struct commit_job *job)
{
    struct table *table = enqueue(tables, job);
    if (table != NULL)
        drain(table);
}

static void wake(struct commit_job *job)
{
    sem_post(job->context);
}

enum status tables_commit(struct tables *tables, struct commit_job *job)
{
    sem_t answered;
    sem_init(&answered, 0, 0);
    job->done = wake;
    job->context = &answered;
    struct table *table = enqueue(tables, job);
    if (table != NULL)
        pool_submit_urgent(tables->service->pool, drain, table);
    while (sem_wait(&answered) != 0) {
    }
    sem_destroy(&answered);
    job->context = NULL;
    return job->error.status;
}
