/* The version that a reading route is asked about. Runs on the request's worker. */
#pragma once

#include "server/request.h"
#include "server/table/tables.h"

/* Follows the request's `branch`, `version` and `tag` parameters; `version`, unless 0, stands in
 * for the parameter. Refuses a missing table and features that the client has not named. The
 * results live in the request's arena. */
MUST_USE enum status lookup_snapshot(struct request *request, uint64_t version,
                                     struct table_state *state, const struct manifest **out,
                                     struct error *err);
