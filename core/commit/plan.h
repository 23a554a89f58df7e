/* From requests to the bytes of the next version. This is the one entry to the commit rules, for
 * both doors. It reads and writes nothing: see inputs.h. One thread. */
#pragma once

#include "core/commit/draft.h"

/* A request, and where its answer goes. */
struct commit_slot {
    const struct commit_request *request;
    struct commit_result *result;
    struct error *error; /* its status says whether the request is in the plan */
};

struct commit_plan {
    const struct manifest *manifest; /* NULL if every request was refused */
    bytes_list file;                 /* the manifest's */
    side_object_list side_objects;
    /* With a member for each request; a staged manifest's own copy has none. */
    const Pb__Transaction *transaction;
};

/* Whether the request may share a version with others of its operation that may. */
bool commit_can_share(const struct commit_request *request);

/* Asks for the footers that planning an append to `head` will want, at a fraction of the cost. */
void commit_ask_for_footers(struct inputs *inputs, const char *location,
                            const struct manifest *head, const struct commit_request *append);

/* Plans one request, or several that can share; a refused one leaves the others in. Returns
 * STATUS_NEEDS_INPUTS if inputs are wanted, and then the slots mean nothing yet. The plan and the
 * results live in `arena`, and borrow from the requests, the context and its inputs. */
MUST_USE enum status commit_plan(struct arena *arena, const struct commit_context *context,
                                 const struct commit_slot *slots, size_t count,
                                 struct commit_plan *plan);
