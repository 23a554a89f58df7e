/* The tables that the daemon has in memory: a bounded cache, and one commit queue for each.
 * Any thread. The calls block on storage, so they belong on workers. */
#pragma once

#include "core/commit/request.h"
#include "server/catalog/catalog.h"
#include "server/service.h"
#include "server/table/versions.h"

struct tables_settings {
    size_t cache_bytes;
    size_t queue_length_max; /* per table */
    uint64_t idempotency_window_s;
};

/* Uses the service's store, pool and audit. */
struct tables *tables_open(const struct service *service, const struct tables_settings *settings);
/* Call once every commit has been answered. Checkpoints what is still only in memory. */
void tables_close(struct tables *tables);

/* A table, or one branch of it, as it is now. Everything lives in the caller's arena. */
struct table_state {
    struct table_entry entry;
    const struct policy *policy; /* or NULL */
    struct version_log log;      /* the branch's */
    const struct manifest *head; /* NULL if there is no version */
    const char *head_tag;        /* the store's tag of the head's file */
};

/* Finds the true head, whoever wrote it. `branch` is NULL for main. A name without a table gives
 * a NULL head, not a failure. Looks at no feature flag. */
MUST_USE enum status tables_read(struct tables *tables, struct arena *arena,
                                 const struct object_id *id, const char *branch,
                                 struct table_state *out, struct error *err);
/* The same without asking storage, if `version` is the head of main as last seen, and the name was
 * read as standing for the table `uid` within a second. The head may have moved on since. */
bool tables_recall(struct tables *tables, struct arena *arena, const struct object_id *id,
                   const char *uid, uint64_t version, struct table_state *out);

struct commit_job {
    struct arena *arena; /* the submitter's; it is the committer's until `done` */
    struct object_id id;
    const char *branch; /* NULL for main */
    struct commit_request request;
    void (*done)(struct commit_job *job); /* called once, on some worker */
    void *context;

    struct error error; /* its status is the outcome */
    struct commit_result result;
    const char *location; /* of the table or the branch; with `uid`, NULL if never resolved */
    const char *uid;
    const char *manifest_tag; /* the store's, for a new version */

    /* The queue's own. */
    struct commit_job *prev, *next;
    int64_t queued_ns;
    bool store_failed;
};

/* Queues the job, and may run the table's queue on this thread. Records metrics and audit. */
void tables_submit(struct tables *tables, struct commit_job *job);
/* Records a job that was refused before it could be queued. */
void tables_note_refusal(struct tables *tables, struct commit_job *job, const struct error *err);
/* Queues the job and waits for it; `done` and `context` are not the caller's to set. */
MUST_USE enum status tables_commit(struct tables *tables, struct commit_job *job);
