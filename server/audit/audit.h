/* Who did what, kept in the warehouse. Any thread; every call copies what it keeps. */
#pragma once

#include "core/base/error.h"
#include "core/history/change.h"
#include "server/store/store.h"

struct audit;

struct audit *audit_open(struct store *store);
/* Stores what is still in memory. */
void audit_close(struct audit *audit);

/* A refusal, or a change to the catalog or to a policy. */
struct audit_event {
    const char *object; /* the id of the table or namespace */
    bool is_table;
    const char *action; /* an operation's name, or such as "drop_table" */
    const char *caller;
    const char *request_id;
    const char *detail;           /* or NULL */
    const struct error *refusal;  /* NULL if it was done */
    const finding_list *findings; /* violations or warnings; or NULL */
};

/* Does not wait for storage. In a flood, refusals are counted rather than kept. */
void audit_record(struct audit *audit, const struct audit_event *event);

/* What is known of a version whose transaction has no members. */
struct version_origin {
    Pb__Member *author;  /* NULL if it was written around the daemon */
    finding_list broken; /* the rules that it would then have broken */
};

/* Notes a version, one event per member of its transaction. The same version may be noted again,
 * after a crash or by another daemon. `branch` and `origin` may be NULL.
 * Waits for storage only when much is pending. */
void audit_version(struct audit *audit, const char *table, const char *uid, const char *branch,
                   const struct change *change, const struct version_origin *origin);
/* Returns once all that was noted before the call is durable. What fails is kept. */
MUST_USE enum status audit_flush(struct audit *audit, struct error *err);

/* Removes the events that were stored over `age_ms` ago, and says so in the log. With `dry_run` it
 * only counts. `*segments` is how many batches of events that is. */
MUST_USE enum status audit_trim(struct audit *audit, uint64_t age_ms, const char *caller,
                                bool dry_run, size_t *segments, struct error *err);

/* For searching; it lasts as long as `audit`. */
struct audit_log *audit_log_of(struct audit *audit);

/* Someone who waits for the log to grow, without holding a thread. */
struct audit_waiter {
    uint64_t end;        /* of the log, as last seen */
    int64_t deadline_ns; /* by the monotonic clock */
    /* Called once, on any thread, and must not block. `more` is false if the wait ran out. */
    void (*wake)(struct audit_waiter *waiter, bool more);
    struct audit_waiter *next; /* the audit's own */
};

/* Borrows the waiter until it is woken, which may be before this returns. STATUS_BUSY if too many
 * are waiting. */
MUST_USE enum status audit_wait(struct audit *audit, struct audit_waiter *waiter,
                                struct error *err);
/* Ends every wait, now and from now on. Call when shutdown begins. */
void audit_end_waits(struct audit *audit);
