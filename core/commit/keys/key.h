/* A key: some top-level columns of one schema, from which it borrows. Any thread. */
#pragma once

#include "core/commit/keys/claim.h"
#include "core/schema/schema.h"
#include "proto/transaction.pb-c.h"

struct key {
    const struct field *fields[key_columns_max];
    size_t count;
};

/* Returns the first of the names that `schema` lacks, or NULL if `*out` is the whole key. */
const char *key_find(struct arena *arena, const struct schema *schema, const text_list *columns,
                     struct key *out);
/* Whether one of the key's columns has one of those ids. */
bool key_is_among(const struct key *key, const uint32_t *ids, size_t count);
/* Whether those are the ids of just the key's columns, in any order. */
bool key_has_ids(const struct key *key, const int32_t *ids, size_t count);
/* Whether `filter`, which may be NULL, is one of Lance's and has every inserted value of the key.
 */
bool key_is_in_filter(const struct key *key, const Pb__KeyFilter *filter);
