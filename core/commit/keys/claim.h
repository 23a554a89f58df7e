/* What a commit request says about the keys that it writes. Plain values that never change, so
 * any thread may read them. */
#pragma once

#include "core/base/bytes.h"

enum { key_columns_max = 16, key_claims_max = 16, key_hash_bytes = 8 };

struct key_claim {
    text_list columns; /* top-level names in the next version, in the order of the hash */
    /* A hash of each key that the commit brings into the table, as ascending little-endian
     * numbers. Without `is_listed` it may bring any key. */
    bool is_listed;
    struct bytes hashes;
    /* The writer found none of those keys in this version; 0 if it did not look. */
    uint64_t checked_version;
    /* Nor in the fragments that were added from there up to this one; or 0. */
    uint64_t rechecked_version;
    bool is_unique;      /* the writer also found no null and no repeat among its own keys */
    bool passes_appends; /* those that do not list their keys count as coming after this commit */
};

typedef LIST(struct key_claim) key_claim_list;
