/* Reads the footers that waiting appends will need, on another worker, while the version before
 * theirs is being written. The calls are the table's committer's. */
#pragma once

#include "server/commit/job.h"
#include "server/service.h"
#include "server/table/snapshot.h"

struct prefetch;

/* Starts reading if appends are next in the queue. Returns NULL if they are not. */
struct prefetch *prefetch_start(const struct service *service, struct waiting_jobs *waiting,
                                const struct snapshot *snapshot);
/* Ends the reading. Returns its inputs, which `arena` then owns; or NULL if `prefetch` is NULL or
 * too old. They may predate a request, so they are no ground for refusing one. */
struct inputs *prefetch_take(struct prefetch *prefetch, struct arena *arena);
/* Forgets the reading, without waiting for it. Accepts NULL. */
void prefetch_drop(struct prefetch *prefetch);
