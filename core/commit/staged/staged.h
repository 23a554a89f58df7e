/* Judges a manifest that a Lance client built. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Parses the request's staged manifest into `*out`, which the draft's arena holds, and takes the
 * operation and the transaction from it. */
MUST_USE enum status staged_read(struct draft *draft, const struct manifest **out,
                                 struct error *err);
/* Makes the draft describe the step from the head to `staged`, admitting its new files, and
 * checks that the step is what its transaction claims and nothing more. The judge comes next. */
MUST_USE enum status staged_take(struct draft *draft, const struct manifest *staged,
                                 struct error *err);
