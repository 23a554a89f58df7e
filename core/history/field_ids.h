/* Compares the field ids of two versions of a table. Any thread. */
#pragma once

#include "core/format/manifest.h"

/* Whether field ids seem to mean the same in both versions, judging by the two alone: an overwrite
 * in between leaves no fragment in common. Good enough to show a difference, not for a rule. */
bool versions_share_field_ids(struct arena *arena, const struct manifest *a,
                              const struct manifest *b);
