/* Index segments in JSON. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "proto/transaction.pb-c.h"

/* A new segment; `read_version` stands in for a missing dataset_version. */
Pb__Index *index_from_json(struct json_at at, uint64_t read_version);
/* A segment named by its uuid, or by an object that has one. */
Pb__Index *index_reference_from_json(struct json_at at);
Pb__RewrittenIndex *rewritten_index_from_json(struct json_at at);

/* In the form that index_from_json reads. */
json_t *index_to_json(struct arena *arena, const Pb__Index *index);
