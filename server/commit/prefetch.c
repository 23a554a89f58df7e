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
    struct prefetch *prefetch = argument;
    versions_fetch(&(struct version_log){.store = prefetch->store}, NULL, &prefetch->inputs);
    sem_post(&prefetch->finished);
    shared_unref(prefetch->shared);
}

static bool is_shared_append(const struct commit_job *job)
{
    return job != NULL && job->request.operation == OPERATION_APPEND &&
           commit_can_share(&job->request);
}

static struct prefetch *list_footers(struct store *store, const struct commit_job *first,
                                     const struct snapshot *snapshot)
{
    struct shared_arena *shared = shared_new();
    struct prefetch *prefetch = NEW(shared->arena, struct prefetch);
    *prefetch = (struct prefetch){.shared = shared,
                                  .store = store,
                                  .inputs = {.arena = shared->arena},
                                  .started_ns = system_monotonic_ns()};
    sem_init(&prefetch->finished, 0, 0);
    size_t files = 0;
    for (const struct commit_job *job = first; job != NULL; job = job->next) {
        if (!is_shared_append(job))
            continue;
        files += MAX(job->request.transaction->append->n_fragments, 1);
        if (files > files_max)
            break;
        commit_ask_for_footers(&prefetch->inputs, snapshot->binding->location, snapshot->head,
                               &job->request);
    }
    return prefetch;
}

struct prefetch *prefetch_start(const struct service *service, struct waiting_jobs *waiting,
                                const struct snapshot *snapshot)
{
    struct prefetch *prefetch = NULL;
    pthread_mutex_lock(&waiting->lock);
    if (snapshot->head != NULL && is_shared_append(waiting->first))
        prefetch = list_footers(service->store, waiting->first, snapshot);
    pthread_mutex_unlock(&waiting->lock);
    if (prefetch != NULL) {
        shared_ref(prefetch->shared);
        pool_submit_urgent(service->pool, read_footers, prefetch);
    }
    return prefetch;
}

struct inputs *prefetch_take(struct prefetch *prefetch, struct arena *arena)
{
    bool is_recent = prefetch != NULL &&
                     system_monotonic_ns() - prefetch->started_ns < (int64_t)lasts_ms * NS_PER_MS;
    if (is_recent) {
        /* This stands in for a read of our own that would have started later. */
        while (sem_wait(&prefetch->finished) != 0) {
        }
        shared_keep(arena, prefetch->shared);
    }
    prefetch_drop(prefetch);
    return is_recent ? &prefetch->inputs : NULL;
}

void prefetch_drop(struct prefetch *prefetch)
{
    if (prefetch != NULL)
        shared_unref(prefetch->shared);
}
