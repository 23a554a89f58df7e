/* Carries field assignment state through a commit. One thread, the draft's. */
#pragma once

#include "core/commit/draft.h"

/* Runs once per version, after the draft's schema and edits are final and have been judged; for
 * a group of requests, once for them all. Sets `header.assignments`, writes the objects that
 * changed and notes in the transaction what later commits must know. The flags follow from
 * `header.assignments`. Refuses a request that races with an invalidation or cannot be followed,
 * and one that turns tracking on without naming the feature. */
MUST_USE enum status assignment_advance(struct draft *draft, struct error *err);
