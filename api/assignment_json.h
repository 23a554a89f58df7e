/* The parts of a commit's JSON that concern field assignment. One thread. */
#pragma once

#include "api/json.h"
#include "core/commit/request.h"

/* The keys that a commit of this kind may have for it, separated by spaces. */
const char *assignment_json_keys(enum operation operation);
/* Reads those keys of `body` into request->assignment, which stays NULL if there are none. */
void assignment_request_from_json(const struct json_at *body, struct commit_request *request);
