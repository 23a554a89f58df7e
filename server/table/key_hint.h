/* Which columns a table's upserts match on.
 *
 * An upsert has to search every append that does not list its keys, and on a busy table the next
 * one lands first. So the reply to an append names those columns, and its writer lists them from
 * then on. No safety rests on this, so memory is enough. One thread; all zeros is no hint. */
#pragma once

#include "core/commit/keys/key.h"

struct key_hint {
    int32_t field_ids[key_columns_max];
    size_t count;
    int64_t noted_ns; /* on the monotonic clock */
};

/* From a version, whichever daemon wrote it. `transaction` may be NULL. */
void key_hint_note_version(struct key_hint *hint, const Pb__Transaction *transaction);
/* From a request that was told to look at its keys again; `schema` is the head's. */
void key_hint_note_refusal(struct key_hint *hint, const key_claim_list *claims,
                           const struct schema *schema);
/* Empty if no upsert has been seen for some minutes. */
u64_list key_hint_field_ids(const struct key_hint *hint, struct arena *arena);
