/* The parts of a commit's JSON that concern field assignment. One thread. */
#pragma once

#include "api/json.h"
#include "core/commit/request.h"

#define TRACK_KEYS "field initial"
#define INVALIDATE_KEYS "field rows"

/* Reads those parts of `body` into request->assignment, which stays NULL if there are none. The
 * caller has refused the keys that the operation does not take. */
void assignment_request_from_json(const struct json_at *body, struct commit_request *request);
