/* Whether another commit has brought one of a request's keys into the table since its writer
 * looked. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Makes the request's claims the draft's `keys`, and compares each with the versions after the
 * one that it was checked against, and with the earlier members. A possible clash is a conflict. It
 * sets the result's `recheck_keys` if a look at the new fragments can settle it. */
MUST_USE enum status keys_check_claims(struct draft *draft, struct error *err);
