/* Whether a commit shows that it keeps a key unique. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Sets `*fault` to NULL if it does, or if it cannot add or change a value of these columns.
 * Otherwise `*fault` says what is missing and what to use, for the policy to report. A schema
 * that lacks the columns is the policy's own concern. Call this once the fragments are judged. */
MUST_USE enum status keys_find_fault(struct draft *draft, const text_list *columns,
                                     const char **fault, struct error *err);
/* A staged manifest has met no conflict rule. This refuses one whose filter of inserted keys may
 * meet those of a version after the one that it read. */
MUST_USE enum status keys_check_staged(struct draft *draft, const text_list *columns,
                                       struct error *err);
