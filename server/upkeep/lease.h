/* Which worker tends a table, so that several do not do the same job. A lease only saves work:
 * commits are judged alike with or without one, so it may rest on the wall clock, and two workers
 * that take over a lapsed lease at the same moment may both get it. Blocks on storage; any thread.
 */
#pragma once

#include "server/store/store.h"

enum { lease_seconds_max = 300 };

struct upkeep_lease {
    const char *holder; /* NULL if there is none */
    int64_t expires_ns;
};

/* Takes or renews the lease of the table `uid` for `holder`, or with 0 seconds gives it up, unless
 * another has it. `*out` is the lease afterwards, in `arena`. */
MUST_USE enum status upkeep_lease_ask(struct store *store, struct arena *arena, const char *uid,
                                      const char *holder, uint64_t seconds,
                                      struct upkeep_lease *out, struct error *err);
