/* A commit request on its way through the daemon, from either door. */
#pragma once

#include "core/commit/request.h"
#include "server/catalog/object_id.h"

/* The submitter fills in the first paragraph. From then until `done` is called, the job and its
 * arena belong to the table's committer. */
struct commit_job {
    struct arena *arena;
    struct object_id id;
    const char *branch; /* NULL for main */
    struct commit_request request;
    const char *staged_at; /* the location of the request's staged manifest, if it has one */
    bool reads_winner;     /* after a refusal, its client looks whether the version is its own */
    bool submitter_must_return; /* it is no worker, so it cannot work through the queue */
    /* Called once, on any thread. The table's next commit waits for it, so it must not block. */
    void (*done)(struct commit_job *job);
    /* NULL, or called in the same way each time that its version is about to be written. */
    void (*will_write)(struct commit_job *job);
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
