/* The descriptor of an operation: all that the two doors need to know of it. Each is defined in a
 * file under operations/, and has a row in core/history/operation.h. Constant; any thread.
 *
 * A change is checked against `conflicts`, and `apply` then makes the draft. A staged manifest is
 * a draft already: it may differ from the head only as `effects` allow, and must pass
 * `check_staged`. The judge comes next in both cases. */
#pragma once

#include "core/commit/conflict_rules.h"

/* What an operation may do to a table, beyond adding the fragments that its transaction lists. */
enum effect {
    EFFECT_STARTS_TABLE = 1 << 0,   /* it makes the first version, and no other */
    EFFECT_REPLACES_TABLE = 1 << 1, /* no fragment, index or field id carries over */
    EFFECT_COPIES_VERSION = 1 << 2, /* all comes from another version, which was judged then */
    EFFECT_CHANGES_SCHEMA = 1 << 3,
    EFFECT_ADDS_COLUMNS = 1 << 4, /* new fields, and new files in any fragment */
    EFFECT_CHANGES_CONFIG = 1 << 5,
    EFFECT_EDITS_METADATA = 1 << 6, /* of the table, the schema and the fields */
    EFFECT_ADDS_BASES = 1 << 7,
    EFFECT_BUILDS_INDICES = 1 << 8,
    /* These apply only to the fragments that its transaction names. */
    EFFECT_DELETES_ROWS = 1 << 9,
    EFFECT_REMOVES_FRAGMENTS = 1 << 10,
    EFFECT_REWRITES_COLUMNS = 1 << 11,
};

struct draft;

struct operation_type {
    /* The role: alter, or else write. Any commit that changes the schema needs alter too. */
    bool needs_alter;
    bool needs_read_version;
    unsigned effects;
    /* Ends with an empty rule. NULL if nothing is in its way. */
    const struct conflict_rule *conflicts;

    /* Turns the head, in the draft, into the next version, and leaves the draft's transaction as
     * it is to be stored. NULL if neither door takes the operation. */
    enum status (*apply)(struct draft *draft, struct error *err);
    /* Optional: what else must hold of a staged manifest, once the draft has its edits. */
    enum status (*check_staged)(struct draft *draft, struct error *err);
    /* With EFFECT_COPIES_VERSION: the version that is copied. */
    enum status (*find_source)(struct draft *draft, const struct manifest **out, struct error *err);

    /* For an operation whose requests can share a version: whether this one can, and how the
     * draft's empty transaction comes to hold the edits of them all. */
    bool (*can_share)(const Pb__Transaction *transaction);
    enum status (*join)(struct draft *draft, struct error *err);
};

const struct operation_type *operation_type_of(enum operation operation);
