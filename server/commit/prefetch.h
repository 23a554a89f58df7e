/* Makes the storage calls that waiting appends will need, on another worker, while the group before
 * theirs is still at work. A prefetch belongs to the table's queue, and then to its committer. */
#pragma once

#include "server/commit/job.h"
#include "server/service.h"
#include "server/table/snapshot.h"

struct prefetch;

/* Starts reading the footers of the appends in the list, which it does not keep. With `probes`, it
 * tests the snapshot too. Returns NULL unless it suits the first job. */
struct prefetch *prefetch_start(const struct service *service, const struct commit_job *first,
                                const struct snapshot *snapshot, bool probes);
/* Whether the job is of the kind that is read ahead. Accepts NULL. */
bool prefetch_suits(const struct commit_job *job);
/* By the monotonic clock. It covers the jobs that had arrived by then. */
int64_t prefetch_started_ns(const struct prefetch *prefetch);

struct prefetched {
    /* They may predate a request, so they are no ground for refusing one. */
    struct inputs *inputs;
    int64_t started_ns, took_ns;
    int64_t last_queued_ns; /* of the jobs whose footers it has read */
    struct snapshot snapshot;
    struct probe probe; /* of that snapshot, with the lease's call after it; or empty */
};

/* Only a hint, since planning asks for whatever is missing. Accepts NULL for `results`. */
bool prefetch_has_footers(const struct prefetched *results, const struct commit_job *job);

/* Ends the reading. Returns its results, which `arena` then owns; or NULL if `prefetch` is NULL or
 * too old. */
const struct prefetched *prefetch_take(struct prefetch *prefetch, struct arena *arena);
/* Forgets the reading, without waiting for it. Accepts NULL. */
void prefetch_drop(struct prefetch *prefetch);
