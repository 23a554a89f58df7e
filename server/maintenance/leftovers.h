/* Cleans up the catalog: purges the dropped tables whose period is over, and removes the records
 * that no table needs any more. It is safe beside daemons and other cleanups, and may be cut off at
 * any point. Blocks on storage; any thread. */
#pragma once

#include "server/maintenance/cleanup.h"

/* For `grace_ms`: the grace period in the name's retention rule, or the default. */
#define GRACE_BY_POLICY UINT64_MAX

struct leftovers {
    const struct cleanup *cleanup; /* without an audit, nothing is removed */
    uint64_t grace_ms;
    size_t generations_min; /* a table with fewer old horizon generations keeps them */

    /* What was removed, or would be. */
    text_list purged; /* the names of dropped tables */
    size_t forgotten; /* dropped tables, whose last records went */
    size_t generations;
};

/* These go on past a failure with one table, and return the first. Results live in the arena. */
MUST_USE enum status leftovers_of_drops(struct leftovers *leftovers, struct arena *arena,
                                        struct error *err);
MUST_USE enum status leftovers_of_horizons(struct leftovers *leftovers, struct arena *arena,
                                           const struct listed_table *tables, size_t count,
                                           struct error *err);
