/* Carries field assignment state through a commit. One thread, the draft's. */
#pragma once

#include "core/commit/draft.h"

struct step;

/* Runs once per version, after the draft's schema and edits are final and have been judged; for
 * a group of requests, once for them all. Sets `header.assignments`, writes the objects that
 * changed and notes in the transaction what later commits must know. The flags follow from
 * `header.assignments`. Refuses a request that races with an invalidation or cannot be followed,
 * and one that turns tracking on without naming the feature. */
MUST_USE enum status assignment_advance(struct draft *draft, struct error *err);
/* For an update that may share its version, once it is judged: works out what it does to the
 * tracked fields, so that it can be refused alone. `*out` is NULL if the table has none. It goes
 * into the draft's member, from where assignment_advance takes it. */
MUST_USE enum status assignment_take_update(struct draft *draft, const struct step **out,
                                            struct error *err);
