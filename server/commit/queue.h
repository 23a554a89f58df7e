/* The one way in for commits: a queue for each table. Any thread. */
#pragma once

#include "server/commit/job.h"
#include "server/service.h"

struct queue_settings {
    size_t length_max; /* for each table */
    uint64_t idempotency_window_s;
};

/* Uses all other parts of the service. */
struct queues *queues_open(const struct service *service, const struct queue_settings *settings);
/* Call once every commit has been answered. Checkpoints what is still only in memory. */
void queues_close(struct queues *queues);

/* Queues the job, and records its metrics and its audit event when it ends. If the table's queue
 * was idle, the calling thread works through it, unless the job forbids that. It never waits for
 * another thread's commit. */
void queue_submit(struct queues *queues, struct commit_job *job);
/* Records a job that was refused before it could be queued. */
void queue_note_refusal(struct queues *queues, struct commit_job *job, const struct error *err);
