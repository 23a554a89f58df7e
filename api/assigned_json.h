/* The request and the reply of the `assigned` route. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/commit/assignment/query.h"

struct assigned_request {
    struct assigned_question question;
    uint64_t version; /* from the body or the page token; 0 if neither gives one */
    bool count_only, as_offsets;
    /* A page token carries the totals of the first page, and a hash of what they belong to. */
    uint64_t count, total_rows, fingerprint;
};

MUST_USE enum status assigned_request_from_json(struct arena *arena, json_t *body,
                                                struct assigned_request *out, struct error *err);
/* Refuses a page token that was given for another question or another table. */
MUST_USE enum status assigned_request_check(struct arena *arena,
                                            const struct assigned_request *request,
                                            const struct manifest *manifest, struct error *err);
json_t *assigned_reply_to_json(struct arena *arena, const struct assigned_request *request,
                               const struct assigned_query *query);
