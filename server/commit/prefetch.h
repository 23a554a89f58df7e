/* Reads the footers that waiting appends will need, on another worker, while the version before
 * theirs is being written. The calls are the table's committer's. */
#pragma once

#include "core/history/inputs.h"
#include "server/table/table.h"

/* Starts reading if appends are next in the queue, unless the table has a reading already. */
void prefetch_start(struct table *table, const struct snapshot *snapshot);
/* Ends the table's reading. Returns its inputs, which `arena` then owns; or NULL if there was none,
 * or it is too old. They may predate a request, so they are no ground for refusing one. */
struct inputs *prefetch_take(struct table *table, struct arena *arena);
/* Forgets the table's reading, without waiting for it. */
void prefetch_drop(struct table *table);
