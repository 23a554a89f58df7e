/* Takes one table's groups of requests from its queue to storage, one group at a time. It belongs
 * to whichever worker is running that queue, and blocks on storage. */
#pragma once

#include "server/commit/job.h"
#include "server/commit/prefetch.h"
#include "server/idempotency/checkpointer.h"
#include "server/service.h"
#include "server/table/tables.h"

/* What all of a daemon's committers share. */
struct commit_service {
    const struct service *service;
    struct checkpointer *checkpointer;
    int64_t key_window_ns;
};

struct committer;

/* Borrows both. */
struct committer *committer_new(const struct commit_service *commit, struct table *table);
void committer_free(struct committer *committer);
size_t committer_memory(const struct committer *committer);

/* Takes one job, or several that can share a version. Borrows the array until they are answered.
 * Takes over `prefetch`, which may be NULL, and waits for it. */
void committer_begin(struct committer *committer, struct commit_job **jobs, size_t count,
                     struct prefetch *prefetch);

enum committer_progress {
    COMMITTER_ANSWERED, /* every job has its outcome */
    COMMITTER_PLANNED,  /* it is about to write a version; run it again at once */
    COMMITTER_PAUSED,   /* run it again at `*resume_ns`, by the monotonic clock */
};

enum committer_progress committer_run(struct committer *committer, int64_t *resume_ns);

/* Until when, by the monotonic clock, only staged manifests are to be begun; or 0. */
int64_t committer_held_until(const struct committer *committer);
