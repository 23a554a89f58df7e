/* A job that finds a table's queue idle sets a worker to it at once, so a lone writer waits for
 * nobody, and the requests that arrive during a write share the next version.
 *
 * No worker sleeps on a queue's behalf. When fairness or pacing asks for a wait, the queue is
 * parked and its worker goes back to the pool; a timer hands the queue to another when the wait is
 * over.
 *
 *     IDLE --job--> RUNNING --empty--> IDLE
 *                   RUNNING --the committer backs off--> PAUSED --timer--> RUNNING
 *                   RUNNING --only held jobs wait--> HELD --timer or awaited job--> RUNNING
 *                   RUNNING --more jobs are expected--> GATHERING --timer or enough--> RUNNING */
#include "server/commit/queue.h"

#include "core/base/map.h"
#include "core/commit/plan.h"
#include "server/audit/audit.h"
#include "server/base/background.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/commit/committer.h"
#include "server/commit/fairness.h"
#include "server/commit/pacing.h"
#include "server/metrics.h"
#include "server/table_metrics.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { group_size_max = 1024 };

struct queues {
    struct commit_service commit;
    size_t length_max;
    struct background *timer;
    pthread_mutex_t lock; /* for `parked`; taken after a queue's own */
    struct queue *parked;
};

enum queue_state { QUEUE_IDLE, QUEUE_RUNNING, QUEUE_PAUSED, QUEUE_HELD, QUEUE_GATHERING };

/* It is attached to the table's entry in the cache, and owns one use of that unless it is idle. */
struct queue {
    struct queues *queues;
    struct table *table;

    pthread_mutex_t lock;       /* for this paragraph */
    struct commit_job *waiting; /* oldest first */
    size_t waiting_count;
    enum queue_state state;
    bool is_held; /* appends had to wait when the last group was chosen */
    struct pacing pacing;
    struct prefetch *prefetch; /* for the next group, or NULL */
    bool is_next_group_full;   /* it takes only the jobs that the prefetch covers */

    /* Under the lock of `queues`. Whoever takes the queue off the list runs it. */
    struct queue *prev, *next;
    int64_t parked_until_ns; /* 0 unless it is on the list */

    /* The running worker's. */
    struct committer *committer;
    struct hold for_long_work;
    struct commit_job **group; /* with the committer; NULL between groups */
    size_t group_size;
    int64_t group_started_ns;
    int64_t checks_started_ns; /* earlier than that, if it was read ahead */
    int64_t write_started_ns;  /* or 0 */
};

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

void queue_note_refusal(struct queues *queues, struct commit_job *job, const struct error *err)
{
    job->queued_ns = system_monotonic_ns();
    job->result.operation = job->request.operation;
    error_copy(&job->error, err);
    record(queues->commit.service, job);
}

/* What identifies the requests of a group. */
struct group_keys {
    struct arena *arena;
    struct map keys, uuids, receipts;
};

/* A repeat of a request in the same group waits, to be answered from the first one's outcome. */
static bool repeats(const struct commit_request *request, const struct group_keys *taken)
{
    for (size_t i = 0; i < request->receipts.count; i++) {
        if (map_get(&taken->receipts, bytes_of_text(request->receipts.items[i]->key)) != NULL)
            return true;
    }
    return (request->key != NULL && map_get(&taken->keys, bytes_of_text(request->key)) != NULL) ||
           map_get(&taken->uuids, bytes_of_text(request->transaction->uuid)) != NULL;
}

static void add_keys(struct group_keys *taken, struct commit_request *request)
{
    for (size_t i = 0; i < request->receipts.count; i++)
        map_put(taken->arena, &taken->receipts, bytes_of_text(request->receipts.items[i]->key),
                request);
    if (request->key != NULL)
        map_put(taken->arena, &taken->keys, bytes_of_text(request->key), request);
    if (*request->transaction->uuid != '\0')
        map_put(taken->arena, &taken->uuids, bytes_of_text(request->transaction->uuid), request);
}

/* Takes the jobs that share a version with `job` off the queue, which is locked. Requests that wait
 * together are concurrent, so they may pass the others. */
static void take_group(struct queue *queue, struct commit_job *job)
{
    struct commit_job **group =
        heap_alloc(MIN(queue->waiting_count, group_size_max), sizeof(*group));
    struct group_keys taken = {.arena = arena_new()};
    size_t count = 0;
    for (struct commit_job *next; job != NULL && count < group_size_max; job = next) {
        next = job->next;
        if (count > 0 && queue->is_next_group_full &&
            job->queued_ns > prefetch_started_ns(queue->prefetch))
            break;
        if (count > 0 && (job->request.operation != group[0]->request.operation ||
                          !commit_can_share(&job->request) || repeats(&job->request, &taken)))
            continue;
        DL_DELETE(queue->waiting, job);
        group[count++] = job;
        if (next == NULL || !commit_can_share(&job->request))
            break;
        add_keys(&taken, &job->request);
    }
    arena_free(taken.arena);
    queue->waiting_count -= count;
    queue->group = group;
    queue->group_size = count;
}

/* The queue is locked. A large group is read as soon as it is complete, and any other beside the
 * write before it. */
static void read_ahead(struct queue *queue, bool is_writing)
{
    bool is_complete = queue->waiting_count >= queue->pacing.expected;
    bool is_large = queue->pacing.expected >= pacing_large_group;
    if (queue->prefetch != NULL || queue->is_held || !(is_large ? is_complete : is_writing))
        return;
    struct snapshot snapshot = table_snapshot(queue->table);
    queue->prefetch =
        prefetch_start(queue->queues->commit.service, queue->waiting, &snapshot, is_complete);
    queue->is_next_group_full = is_large && queue->prefetch != NULL;
    snapshot_release(&snapshot);
}

/* The queue is locked. */
static struct prefetch *take_prefetch(struct queue *queue)
{
    struct prefetch *prefetch = queue->prefetch;
    queue->prefetch = NULL;
    queue->is_next_group_full = false;
    return prefetch;
}

/* The queue is locked. */
static void park(struct queue *queue, enum queue_state state, int64_t until_ns)
{
    assert(queue->state == QUEUE_RUNNING && until_ns != 0);
    struct queues *queues = queue->queues;
    queue->state = state;
    pthread_mutex_lock(&queues->lock);
    queue->parked_until_ns = until_ns;
    DL_APPEND(queues->parked, queue);
    pthread_mutex_unlock(&queues->lock);
    background_wake(queues->timer, system_ms_until(until_ns));
}

/* The queue is locked. Accepts NULL. */
static bool is_in_round(const struct queue *queue, const struct commit_job *job)
{
    return job != NULL && job->queued_ns <= queue->pacing.began_ns;
}

static bool is_staged(const struct commit_job *job)
{
    return job->request.staged != NULL;
}

/* The retry that the others are held for may begin with a dry run. */
static bool is_long_work(const struct commit_job *job)
{
    return job->request.holds_writers || job->request.dry_run;
}

/* In each of the next two the queue is locked, and is parked if jobs wait but none may go. */

static struct commit_job *next_while_held(struct queue *queue, int64_t until_ns,
                                          bool (*may_go)(const struct commit_job *))
{
    struct commit_job *job = queue->waiting;
    while (job != NULL && !may_go(job))
        job = job->next;
    if (job == NULL && queue->waiting != NULL)
        park(queue, QUEUE_HELD, until_ns);
    return job;
}

static struct commit_job *next_by_pacing(struct queue *queue)
{
    struct commit_job *first = queue->waiting;
    if (first == NULL || is_in_round(queue, first))
        return first;
    if (queue->is_next_group_full) {
        pacing_begin_round(&queue->pacing, prefetch_started_ns(queue->prefetch));
        return first;
    }
    int64_t now_ns = system_monotonic_ns();
    int64_t until_ns = pacing_waits_until(&queue->pacing, queue->waiting_count, now_ns);
    /* A job that cannot share gains nothing by waiting. A dry run changes nothing, so it can pass
     * the others; any other starts the round. */
    struct commit_job *loner = first;
    while (until_ns != 0 && loner != NULL && commit_can_share(&loner->request))
        loner = loner->next;
    if (loner == NULL)
        park(queue, QUEUE_GATHERING, until_ns);
    if (loner == NULL || loner->request.dry_run)
        return loner;
    pacing_begin_round(&queue->pacing, now_ns);
    return first;
}

/* Starts the next group, or else leaves the queue idle or parked. Returns the queue's state. */
static enum queue_state start_group(struct queue *queue)
{
    table_set_attached_memory(queue->table, committer_memory(queue->committer));
    int64_t held_until_ns = committer_held_until(queue->committer);
    int64_t long_work_ns = hold_until(&queue->for_long_work, system_monotonic_ns());
    pthread_mutex_lock(&queue->lock);
    struct commit_job *first =
        long_work_ns != 0    ? next_while_held(queue, long_work_ns, is_long_work)
        : held_until_ns != 0 ? next_while_held(queue, held_until_ns, is_staged)
                             : next_by_pacing(queue);
    struct prefetch *prefetch = NULL;
    queue->is_held = long_work_ns != 0 || held_until_ns != 0;
    if (first != NULL && !prefetch_suits(first))
        prefetch_drop(take_prefetch(queue));
    if (first != NULL) {
        take_group(queue, first);
        prefetch = take_prefetch(queue);
        read_ahead(queue, false);
    } else if (queue->waiting == NULL) {
        queue->state = QUEUE_IDLE;
    }
    enum queue_state state = queue->state;
    pthread_mutex_unlock(&queue->lock);
    if (state == QUEUE_RUNNING) {
        metrics_queue_moved(-(int64_t)queue->group_size);
        queue->group_started_ns = system_monotonic_ns();
        queue->checks_started_ns =
            prefetch != NULL ? prefetch_started_ns(prefetch) : queue->group_started_ns;
        queue->write_started_ns = 0;
        committer_begin(queue->committer, queue->group, queue->group_size, prefetch);
    }
    return state;
}

/* With the store down, each waiting job would sit out the deadline in its turn. */
static struct commit_job *take_overdue(struct queue *queue)
{
    if (!queue->group[0]->store_failed ||
        system_monotonic_ns() - queue->group_started_ns <= NS_PER_SECOND)
        return NULL;
    pthread_mutex_lock(&queue->lock);
    struct commit_job *overdue = queue->waiting;
    metrics_queue_moved(-(int64_t)queue->waiting_count);
    queue->waiting = NULL;
    queue->waiting_count = 0;
    prefetch_drop(take_prefetch(queue));
    pthread_mutex_unlock(&queue->lock);
    for (struct commit_job *job = overdue; job != NULL; job = job->next)
        error_copy(&job->error, &queue->group[0]->error);
    return overdue;
}

/* A name without a table gets no label, since anyone who may write can make names up. */
static void count_for_table(const struct queue *queue)
{
    size_t commits = 0, refusals = 0;
    for (size_t i = 0; i < queue->group_size; i++) {
        const struct commit_job *job = queue->group[i];
        commits += !job->request.dry_run && job->error.status == STATUS_OK && !job->result.replayed;
        refusals += !job->request.dry_run && job->error.status != STATUS_OK;
    }
    struct snapshot snapshot = table_snapshot(queue->table);
    if (snapshot.head != NULL)
        table_metrics_note(table_id(queue->table)->text, commits, refusals,
                           table_branch(queue->table) == NULL ? snapshot.head : NULL);
    snapshot_release(&snapshot);
}

/* The round ends before anybody hears, or a writer who is back at once would count twice. */
static void note_for_pacing(struct queue *queue)
{
    int64_t now_ns = system_monotonic_ns();
    pthread_mutex_lock(&queue->lock);
    if (commit_can_share(&queue->group[0]->request))
        pacing_note_group(&queue->pacing, queue->group_size, now_ns - queue->group_started_ns);
    if (queue->write_started_ns != 0)
        pacing_note_version(&queue->pacing, queue->write_started_ns - queue->checks_started_ns,
                            now_ns - queue->write_started_ns);
    if (!is_in_round(queue, queue->waiting))
        pacing_end_round(&queue->pacing, queue->waiting_count, now_ns);
    pthread_mutex_unlock(&queue->lock);
}

/* A conflict with a version that the request had seen would only happen again. */
static void note_long_work(struct queue *queue, const struct commit_job *job)
{
    if (!job->request.holds_writers || job->request.dry_run)
        return;
    if (job->error.status == STATUS_CONFLICT && job->error.retryable &&
        job->error.other_version > job->request.transaction->read_version)
        hold_begin(&queue->for_long_work, system_monotonic_ns());
    else
        queue->for_long_work = (struct hold){0};
}

static void answer_group(struct queue *queue)
{
    note_long_work(queue, queue->group[0]);
    if (table_metrics_are_on())
        count_for_table(queue);
    const struct service *service = queue->queues->commit.service;
    struct commit_job *overdue = take_overdue(queue);
    note_for_pacing(queue);
    for (size_t i = 0; i < queue->group_size; i++)
        answer(service, queue->group[i]);
    for (struct commit_job *next; overdue != NULL; overdue = next) {
        next = overdue->next;
        answer(service, overdue);
    }
    free(queue->group);
    queue->group = NULL;
}

static void begin_write(struct queue *queue)
{
    queue->write_started_ns = system_monotonic_ns();
    pthread_mutex_lock(&queue->lock);
    read_ahead(queue, true);
    pthread_mutex_unlock(&queue->lock);
    for (size_t i = 0; i < queue->group_size; i++) {
        if (queue->group[i]->will_write != NULL)
            queue->group[i]->will_write(queue->group[i]);
    }
}

/* Works until the queue is idle or parked. Another worker may have it as soon as it is. */
static void run(void *argument)
{
    struct queue *queue = argument;
    struct table *table = queue->table;
    for (;;) {
        enum queue_state state = queue->group != NULL ? QUEUE_RUNNING : start_group(queue);
        if (state == QUEUE_IDLE)
            table_release(table);
        if (state != QUEUE_RUNNING)
            return;
        int64_t resume_ns;
        enum committer_progress progress = committer_run(queue->committer, &resume_ns);
        if (progress == COMMITTER_PAUSED) {
            pthread_mutex_lock(&queue->lock);
            park(queue, QUEUE_PAUSED, resume_ns);
            pthread_mutex_unlock(&queue->lock);
            return;
        }
        if (progress == COMMITTER_PLANNED)
            begin_write(queue);
        else
            answer_group(queue);
    }
}

static void resume(void *argument)
{
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    assert(queue->state != QUEUE_IDLE && queue->state != QUEUE_RUNNING);
    queue->state = QUEUE_RUNNING;
    pthread_mutex_unlock(&queue->lock);
    run(queue);
}

/* `queues` is locked. */
static void unpark(struct queues *queues, struct queue *queue)
{
    DL_DELETE(queues->parked, queue);
    queue->parked_until_ns = 0;
    pool_submit_urgent(queues->commit.service->pool, resume, queue);
}

static uint64_t unpark_due(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct queues *queues = context;
    uint64_t wait_ms = BACKGROUND_IDLE;
    pthread_mutex_lock(&queues->lock);
    for (struct queue *queue = queues->parked, *next; queue != NULL; queue = next) {
        next = queue->next;
        uint64_t left_ms = system_ms_until(queue->parked_until_ns);
        if (left_ms == 0)
            unpark(queues, queue);
        else
            wait_ms = MIN(wait_ms, left_ms);
    }
    pthread_mutex_unlock(&queues->lock);
    return wait_ms;
}

/* The queue is locked. Whether it was parked to wait for this job. */
static bool was_awaited(const struct queue *queue, const struct commit_job *job)
{
    if (queue->state == QUEUE_GATHERING)
        return !commit_can_share(&job->request) ||
               pacing_waits_until(&queue->pacing, queue->waiting_count, job->queued_ns) == 0;
    return queue->state == QUEUE_HELD && (is_staged(job) || is_long_work(job));
}

/* The queue is locked. */
static void end_wait(struct queue *queue)
{
    pthread_mutex_lock(&queue->queues->lock);
    if (queue->parked_until_ns != 0)
        unpark(queue->queues, queue);
    pthread_mutex_unlock(&queue->queues->lock);
}

static void *queue_new(struct table *table, void *queues)
{
    struct queue *queue = heap_alloc(1, sizeof(*queue));
    queue->queues = queues;
    queue->table = table;
    pthread_mutex_init(&queue->lock, NULL);
    queue->committer = committer_new(&queue->queues->commit, table);
    return queue;
}

static void queue_free(void *attached)
{
    struct queue *queue = attached;
    assert(queue->state == QUEUE_IDLE && queue->waiting_count == 0 && queue->prefetch == NULL);
    committer_free(queue->committer);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

void queue_submit(struct queues *queues, struct commit_job *job)
{
    job->queued_ns = system_monotonic_ns();
    job->result = (struct commit_result){.operation = job->request.operation};
    struct table *table = table_acquire(queues->commit.service->tables, &job->id, job->branch);
    struct queue *queue = table_attach(table, queue_new, queue_free, queues);

    pthread_mutex_lock(&queue->lock);
    bool is_full = queue->waiting_count >= queues->length_max;
    bool starts = !is_full && queue->state == QUEUE_IDLE;
    if (!is_full) {
        metrics_queue_moved(1);
        DL_APPEND(queue->waiting, job);
        queue->waiting_count++;
        read_ahead(queue, false);
        if (starts)
            queue->state = QUEUE_RUNNING;
        else if (was_awaited(queue, job))
            end_wait(queue);
    }
    pthread_mutex_unlock(&queue->lock);

    if (starts && job->submitter_must_return)
        pool_submit(queues->commit.service->pool, run, queue);
    else if (starts)
        run(queue);
    else
        table_release(table);
    if (is_full) {
        error_set(&job->error, STATUS_BUSY,
                  "%zu commits are waiting for \"%s\", which is the limit; try again shortly",
                  queues->length_max, job->id.text);
        answer(queues->commit.service, job);
    }
}

struct queues *queues_open(const struct service *service, const struct queue_settings *settings)
{
    struct queues *queues = heap_alloc(1, sizeof(*queues));
    queues->commit = (struct commit_service){
        .service = service,
        .checkpointer = checkpointer_start(service->audit),
        .key_window_ns = (int64_t)settings->idempotency_window_s * NS_PER_SECOND};
    queues->length_max = settings->length_max;
    pthread_mutex_init(&queues->lock, NULL);
    queues->timer = background_start(unpark_due, queues, BACKGROUND_IDLE);
    return queues;
}

void queues_close(struct queues *queues)
{
    assert(queues->parked == NULL);
    background_free(queues->timer);
    checkpointer_stop(queues->commit.checkpointer);
    pthread_mutex_destroy(&queues->lock);
    free(queues);
}
