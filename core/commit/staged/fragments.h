/* The fragments of a staged manifest. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Sets the draft's edits to what leads from its origin to `staged`, admits the new files, and
 * checks that the transaction accounts for each edit and that the manifest has all that it lists.
 */
MUST_USE enum status staged_take_fragments(struct draft *draft, const struct manifest *staged,
                                           struct error *err);
