#include "server/commit/prefetch.h"

#include "core/commit/plan.h"
#include "server/base/pool.h"
#include "server/base/system.h"

#include <semaphore.h>

enum { files_max = 1024, lasts_ms = 2000 };

struct prefetch {
    struct shared_arena *shared; /* the reader allocates in it until `finished` */
    struct store *store;
    struct inputs inputs;
    int64_t started_ns;
    sem_t finished;
};

static void read_footers(void *argument)
{
    struct prefetch *ahead = argument;
    versions_fetch(&(struct version_log){.store = ahead->store}, NULL, &ahead->inputs);
    sem_post(&ahead->finished);
    shared_unref(ahead->shared);
}

static bool is_shared_append(const struct commit_job *job)
{
    return job != NULL && job->request.operation == OPERATION_APPEND &&
           commit_can_share(&job->request);
}

static struct prefetch *foresee(const struct table *table, const struct snapshot *snapshot)
{
    struct shared_arena *shared = shared_new();
    struct prefetch *ahead = NEW(shared->arena, struct prefetch);
    *ahead = (struct prefetch){.shared = shared,
                               .store = table->tables->service->store,
                               .inputs = {.arena = shared->arena},
                               .started_ns = system_monotonic_ns()};
    sem_init(&ahead->finished, 0, 0);
    size_t files = 0;
    for (const struct commit_job *job = table->queue; job != NULL; job = job->next) {
        if (!is_shared_append(job))
            continue;
        files += MAX(job->request.transaction->append->n_fragments, 1);
        if (files > files_max)
            break;
        commit_foresee(&ahead->inputs, snapshot->binding->location, snapshot->head, &job->request);
    }
    return ahead;
}

void prefetch_start(struct table *table, const struct snapshot *snapshot)
{
    if (table->ahead != NULL || snapshot->head == NULL)
        return;
    pthread_mutex_lock(&table->lock);
    table->ahead = is_shared_append(table->queue) ? foresee(table, snapshot) : NULL;
    pthread_mutex_unlock(&table->lock);
    if (table->ahead == NULL)
        return;
    shared_ref(table->ahead->shared);
    pool_submit_urgent(table->tables->service->pool, read_footers, table->ahead);
}

struct inputs *prefetch_take(struct table *table, struct arena *arena)
{
    struct prefetch *ahead = table->ahead;
    if (ahead == NULL)
        return NULL;
    bool is_recent = system_monotonic_ns() - ahead->started_ns < (int64_t)lasts_ms * NS_PER_MS;
    if (is_recent) {
        while (sem_wait(&ahead->finished) != 0) {
        }
        shared_keep(arena, ahead->shared);
    }
    prefetch_drop(table);
    return is_recent ? &ahead->inputs : NULL;
}

void prefetch_drop(struct table *table)
{
    if (table->ahead != NULL)
        shared_unref(table->ahead->shared);
    table->ahead = NULL;
}
