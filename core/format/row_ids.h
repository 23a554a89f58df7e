/* The per-row sequences of a table with stable row ids: each row's id, and the versions in which
 * it was created and last updated. Results live in the arena. Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* `length` rows. In an id sequence they have the ids `value`, `value` + 1, and so on; in a
 * version sequence they all have the version `value`. */
struct run {
    uint64_t value, length;
};

typedef LIST(struct run) run_list;

uint64_t runs_length(const run_list *runs);
/* These add rows at the end, extending the last run where they continue it. */
void row_ids_push(struct arena *arena, run_list *ids, uint64_t first, uint64_t length);
void row_versions_push(struct arena *arena, run_list *versions, uint64_t version, uint64_t length);

/* Empty bytes are an empty sequence. STATUS_INVALID if malformed or longer than `rows_max`. */
MUST_USE enum status row_ids_decode(struct arena *arena, struct bytes encoded, uint64_t rows_max,
                                    run_list *out, struct error *err);
MUST_USE enum status row_versions_decode(struct arena *arena, struct bytes encoded,
                                         uint64_t rows_max, run_list *out, struct error *err);
/* Compact also for scattered ids, and readable by every Lance release. */
struct bytes row_ids_encode(struct arena *arena, const run_list *ids);
struct bytes row_versions_encode(struct arena *arena, const run_list *versions);
