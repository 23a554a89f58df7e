/* Takes one table's groups of requests from its queue to storage, one group at a time. It belongs
 * to whichever worker is running that queue, and blocks on storage. */
#pragma once

#include "server/commit/job.h"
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

/* Borrows all three. It looks at the waiting jobs only to read their files early. */
struct committer *committer_new(const struct commit_service *commit, struct table *table,
                                struct waiting_jobs *waiting);
void committer_free(struct committer *committer);
size_t committer_memory(const struct committer *committer);

/* Takes one job, or several that can share a version. Borrows the array until they are answered. */
void committer_begin(struct committer *committer, struct commit_job **jobs, size_t count);

enum committer_progress {
    COMMITTER_ANSWERED, /* every job has its outcome */
    COMMITTER_PAUSED,   /* run it again at `*resume_ns`, by the monotonic clock */
};

enum committer_progress committer_run(struct committer *committer, int64_t *resume_ns);

/* Until when, by the monotonic clock, only staged manifests are to be begun; or 0. */
int64_t committer_held_until(const struct committer *committer);
/* The waiting jobs have left the queue without being begun. */
void committer_forget_waiting(struct committer *committer);
