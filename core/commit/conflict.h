/* Whether a commit may land after versions that its author did not see. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Fills in draft->since. Refuses a read_version that is ahead of the table or behind its history.
 */
MUST_USE enum status conflict_load_history(struct draft *draft, struct error *err);

/* Checks the draft's transaction against each version since, by its operation's rules. Races over
 * single rows are settled later, against the fragments themselves. */
MUST_USE enum status conflict_check(struct draft *draft, struct schema_effect effect,
                                    struct error *err);
