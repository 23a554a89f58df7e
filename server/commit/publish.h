/* Writes a planned version. Runs on the table's committer. */
#pragma once

#include "core/commit/plan.h"
#include "server/table/snapshot.h"

struct publication {
    struct store *store;
    const struct object_id *id;
    const char *branch;
    const struct commit_plan *plan;
    int64_t seen_ns; /* when, by the monotonic clock, the snapshot was last known to hold */
};

/* On success the manifest is durable and is the snapshot's head. STATUS_NEEDS_INPUTS: another
 * writer came first; plan again. STATUS_OUTCOME_UNKNOWN: it may have landed. Otherwise it has not.
 */
MUST_USE enum status publish(const struct publication *publication, struct arena *arena,
                             struct snapshot *snapshot, struct error *err);
