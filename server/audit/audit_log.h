/* The audit log in storage: segments numbered from 0, each written once with create-if-absent, so
 * that all daemons of a warehouse agree on one order. Above them is a tree of indices, which lets
 * a search pass over 64, 4,096, ... segments with one read. Any thread. */
#pragma once

#include "server/audit/audit_segment.h"
#include "server/store/store.h"

struct audit_log;

/* Reads nothing yet. */
struct audit_log *audit_log_open(struct store *store);
void audit_log_close(struct audit_log *log);

/* The number of the next segment: as last seen, and as it is in storage now. */
uint64_t audit_log_known_end(struct audit_log *log);
MUST_USE enum status audit_log_end(struct audit_log *log, uint64_t *out, struct error *err);
/* STATUS_EXISTS if another writer took the number. Safe to repeat with the same bytes. */
MUST_USE enum status audit_log_write(struct audit_log *log, uint64_t number, struct bytes segment,
                                     struct error *err);

struct audit_walk {
    struct audit_sieve sieve;
    uint64_t from, to; /* segments; `to` is excluded, and at most the log's end */
    bool oldest_first;
    bool skips_damage; /* takes a damaged segment for an empty one */
    /* Called for each segment that passes the sieve; `scratch` lasts for the call. */
    enum status (*visit)(struct audit_walk *walk, struct arena *scratch, uint64_t number,
                         const Pb__AuditBlock *segment, struct error *err);
    void *context;
    bool stopped; /* `visit` sets it to end the walk */
};

/* Segments that were deleted count as empty. */
MUST_USE enum status audit_log_walk(struct audit_log *log, struct audit_walk *walk,
                                    struct error *err);

/* The oldest segments, up to the first that was stored at `before_ns` or later. */
struct audit_old {
    text_list locations; /* with their indices, oldest first */
    size_t segments;
    uint64_t end; /* the number after the last of them */
};

MUST_USE enum status audit_log_find_old(struct audit_log *log, struct arena *arena,
                                        int64_t before_ns, struct audit_old *out,
                                        struct error *err);
/* A later segment must have been written. */
MUST_USE enum status audit_log_remove(struct audit_log *log, struct arena *arena,
                                      const struct audit_old *old, struct error *err);
