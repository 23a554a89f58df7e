/* Whether a version was built on one that we published. A slow write can succeed under a number
 * that cleanup has freed meanwhile, behind the true head, where no reader would look. Any thread.
 */
#pragma once

#include "core/history/change.h"

enum descent { DESCENT_YES, DESCENT_NO, DESCENT_UNSURE };

/* `ours` follows `parent` (or NULL). `later` is the next version that exists, made by `change`. */
enum descent descent_of(struct arena *arena, const struct manifest *parent,
                        const struct manifest *ours, const struct manifest *later,
                        const struct change *change);
/* Whether field ids seem to mean the same in both versions, judging by the two alone: an overwrite
 * in between leaves no fragment in common. Good enough to show a difference, not for a rule. */
bool descent_keeps_field_ids(struct arena *arena, const struct manifest *a,
                             const struct manifest *b);
