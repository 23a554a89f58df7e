/* What one version did, kept small, for judging the commits that did not see it. A change lives
 * in its arena, borrows nothing and never changes; any thread. */
#pragma once

#include "core/format/manifest.h"
#include "core/history/operation.h"

struct change {
    uint64_t version;
    int64_t time_ns;
    unsigned features;
    uint64_t next_fragment_id; /* afterwards */
    const char *transaction_file;
    enum operation operation; /* the Lance operation; unknown without a readable transaction */
    /* NULL if unreadable. Appended and merged fragments and schemas are left out, and the other
     * fragments keep only their id, row count and deletion file. Those of a rewrite that keeps its
     * rows' order also keep their data files, for the commits that follow rows through it. */
    const Pb__Transaction *transaction;
    u64_list touched, removed; /* fragment ids, ascending; see transaction.h */
    /* For an operation that can change the schema, its field ids afterwards, ascending. */
    bool sets_schema;
    u64_list field_ids;
};

/* `transaction` may be NULL. */
const struct change *change_new(struct arena *arena, const struct manifest *manifest,
                                const Pb__Transaction *transaction);
/* The operation as its author named it, such as create or upgrade. */
const char *change_operation_name(const struct change *change);
/* Whether it updated, removed, rewrote or replaced a file of that fragment. */
bool change_touches(const struct change *change, uint64_t fragment_id);
bool change_removes(const struct change *change, uint64_t fragment_id);
/* Whether it changed the schema and left the field out. */
bool change_lacks_field(const struct change *change, int32_t field_id);
