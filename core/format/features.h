/* Feature flags: which we implement, what they mean, and who may use a table that has them.
 * Any thread. */
#pragma once

#include "core/format/fragments.h"

#define FLAG_DELETIONS ((uint64_t)1 << 0)
#define FLAG_STABLE_ROW_IDS ((uint64_t)1 << 1)
#define FLAG_OBSOLETE_V2 ((uint64_t)1 << 2)
#define FLAG_CONFIG ((uint64_t)1 << 3)
#define FLAG_BASE_PATHS ((uint64_t)1 << 4)
#define FLAG_NO_TRANSACTION_FILE ((uint64_t)1 << 5)
#define FLAG_COVERING_INDEX ((uint64_t)1 << 7)
#define FLAG_MIXED_VERSIONS ((uint64_t)1 << 8)
#define FLAG_TAGGED_REUSE_INDEX ((uint64_t)1 << 10)
#define FLAG_MANAGED_BLOBS ((uint64_t)1 << 14)
#define FLAG_FIELD_ID_COUNTER ((uint64_t)1 << 15)
#define FLAG_ZONE_SEEDS ((uint64_t)1 << 16)
#define FLAG_ADDRESS_INDICES ((uint64_t)1 << 18)
/* Lance has given these two numbers other meanings; a guard bit selects ours. */
#define FLAG_FIELD_ASSIGNMENT ((uint64_t)1 << 8)
#define FLAG_SEMANTIC_TYPES ((uint64_t)1 << 11)
#define GUARD_SEMANTIC_TYPES ((uint64_t)1 << 61)
#define GUARD_FIELD_ASSIGNMENT ((uint64_t)1 << 62)

/* The features that a client must name; a set of them is an `unsigned`. */
enum feature {
    FEATURE_SEMANTIC_TYPES = 1,
    FEATURE_FIELD_ASSIGNMENT = 2,
    FEATURES_ALL = 3,
};

/* Versions of our own stored forms. */
enum { SEMANTIC_FORMAT = 1, ASSIGNMENT_FORMAT = 1 };

const char *feature_name(enum feature feature);
/* Reads a Lance-Features header, or NULL. Names that we do not know are passed over. */
unsigned features_parse(const char *header);
unsigned features_of(const Pb__Manifest *header);

/* STATUS_DAMAGED for flags that contradict each other, STATUS_UNSUPPORTED_FEATURE for ones that
 * we do not implement or that are not among those `named` by the client. */
MUST_USE enum status features_check_read(const Pb__Manifest *header, unsigned named,
                                         struct error *err);
MUST_USE enum status features_check_write(const Pb__Manifest *header, unsigned named,
                                          struct error *err);
MUST_USE enum status features_require(unsigned used, unsigned named, struct error *err);

/* Whether bit 256 holds in its released meaning. */
bool features_mixed_versions(const Pb__Manifest *header);
/* Adds the released flags of `from` that stay once set, for a restore. */
void features_inherit(Pb__Manifest *header, const Pb__Manifest *from);
/* Whether the index may hold row addresses even where row ids are stable, and so cannot follow a
 * row that moves. True for every kind and version that is not known to hold ids. */
bool features_index_holds_addresses(const Pb__Index *index);
/* Sets both flag words from what the manifest holds, keeping those that stay once set. */
void features_derive(Pb__Manifest *header, const struct fragment_totals *totals,
                     const Pb__IndexSection *indices);
/* What a single bit means in this manifest, such as "stable row ids"; NULL if unknown. */
const char *features_describe(const Pb__Manifest *header, uint64_t bit);
