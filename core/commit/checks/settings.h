/* Checks what a commit sets in the table's configuration, metadata and base paths. The draft's
 * thread. */
#pragma once

#include "core/commit/draft.h"

/* Only new values are checked, so that a table with a bad one can still be put right. */
MUST_USE enum status settings_check(struct draft *draft, struct error *err);
