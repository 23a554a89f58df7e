/* Turns a table into one with semantic types. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Respells the draft's schema and sets its flags, or lists the obstacles as the result's
 * violations. */
MUST_USE enum status semantic_types_enable(struct draft *draft, struct error *err);
