/* The indices of a staged manifest. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Once the draft has its edits: no index is lost unasked, or claims rows that it has not seen. */
MUST_USE enum status staged_check_indices(struct draft *draft, struct error *err);
