/* The commit route's JSON. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/commit/request.h"

/* Fills in what the body says; `request->dry_run` must be set first. Borrows nothing from `body`.
 */
MUST_USE enum status commit_from_json(struct arena *arena, json_t *body,
                                      struct commit_request *request, struct error *err);
/* The reply to a commit that succeeded, without what only the server knows. */
json_t *commit_result_to_json(struct arena *arena, const struct commit_result *result,
                              bool dry_run);
