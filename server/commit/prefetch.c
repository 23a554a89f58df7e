#include "server/commit/prefetch.h"

#include "core/commit/plan.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/commit/fairness.h"
#include "server/table/fetch.h"

#include <semaphore.h>

enum { files_max = 1024, lasts_ms = 2000 };

struct prefetch {
    struct shared_arena *shared; /* the reader allocates in it until `finished` */
    struct store *store;
    struct prefetched results;
    sem_t finished;
};

static void read_ahead(void *argument)
{
    struct prefetch *prefetch = argument;
    const struct probe *probe = &prefetch->results.probe;
    fetch_inputs(&(struct version_log){.store = prefetch->store}, NULL, NULL,
                 prefetch->results.inputs, probe->calls, probe->count + (probe->count > 0));
    prefetch->results.took_ns = system_monotonic_ns() - prefetch->results.started_ns;
    sem_post(&prefetch->finished);
    shared_unref(prefetch->shared);
}

bool prefetch_suits(const struct commit_job *job)
{
    return job != NULL && job->request.operation == OPERATION_APPEND &&
           commit_can_share(&job->request);
}

/* The event loop may be waiting for this, so `files_max` bounds it. */
static void list_footers(struct prefetched *results, const struct commit_job *first)
{
    const struct snapshot *snapshot = &results->snapshot;
    size_t files = 0;
    for (const struct commit_job *job = first; job != NULL; job = job->next) {
        if (!prefetch_suits(job))
            continue;
        const Pb__Append *append = job->request.transaction->append;
        files += append->n_fragments == 0;
        for (size_t i = 0; i < append->n_fragments && files <= files_max; i++)
            files += MAX(append->fragments[i]->n_files, 1);
        if (files > files_max)
            return;
        commit_ask_for_footers(results->inputs, snapshot->binding->location, snapshot->head,
                               &job->request);
        results->last_queued_ns = job->queued_ns;
    }
}

static void release_snapshot(void *snapshot)
{
    snapshot_release(snapshot);
}

struct prefetch *prefetch_start(const struct service *service, const struct commit_job *first,
                                const struct snapshot *snapshot, bool probes)
{
    if (snapshot->head == NULL || !prefetch_suits(first))
        return NULL;
    struct shared_arena *shared = shared_new();
    struct arena *arena = shared->arena;
    struct prefetch *prefetch = NEW(arena, struct prefetch);
    *prefetch = (struct prefetch){.shared = shared,
                                  .store = service->store,
                                  .results = {.inputs = NEW(arena, struct inputs),
                                              .started_ns = system_monotonic_ns(),
                                              .snapshot = snapshot_copy(snapshot)}};
    arena_defer(arena, release_snapshot, &prefetch->results.snapshot);
    prefetch->results.inputs->arena = arena;
    list_footers(&prefetch->results, first);
    /* Where folders have stamps, a probe takes no time worth hiding. */
    if (probes && snapshot->stamp == 0)
        prefetch->results.probe = fairness_probe(service->store, arena, snapshot);
    sem_init(&prefetch->finished, 0, 0);
    shared_ref(shared);
    pool_submit_urgent(service->pool, read_ahead, prefetch);
    return prefetch;
}

bool prefetch_has_footers(const struct prefetched *results, const struct commit_job *job)
{
    return results != NULL && job->queued_ns <= results->last_queued_ns;
}

int64_t prefetch_started_ns(const struct prefetch *prefetch)
{
    return prefetch->results.started_ns;
}

const struct prefetched *prefetch_take(struct prefetch *prefetch, struct arena *arena)
{
    bool is_recent = prefetch != NULL && system_monotonic_ns() - prefetch->results.started_ns <
                                             (int64_t)lasts_ms * NS_PER_MS;
    if (is_recent) {
        /* This stands in for a read of our own that would have started later. */
        while (sem_wait(&prefetch->finished) != 0) {
        }
        shared_keep(arena, prefetch->shared);
    }
    prefetch_drop(prefetch);
    return is_recent ? &prefetch->results : NULL;
}

void prefetch_drop(struct prefetch *prefetch)
{
    if (prefetch != NULL)
        shared_unref(prefetch->shared);
}
