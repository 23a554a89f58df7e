/* What lies in a table's folder: its branches, their versions and every object. Results live in
 * the arena. Any thread. */
#pragma once

#include "server/catalog/refs.h"
#include "server/table/versions.h"

struct branch_inventory {
    const char *name; /* NULL for main */
    struct version_log log;
    version_list versions;            /* oldest first, and at least one */
    LIST(struct store_entry) objects; /* named relative to the branch */
};

struct inventory {
    LIST(struct branch_inventory) branches; /* main first; none if there is no version */
    ref_list refs[2];                       /* by `enum ref_kind` */
};

/* Finds branches by their versions, since their references are written later. Without `objects`
 * it lists no more than that takes. */
MUST_USE enum status inventory_take(struct store *store, struct arena *arena, const char *table,
                                    bool objects, struct inventory *out, struct error *err);
/* Whether `ref` stands on a version of that branch. */
bool inventory_ref_is_on(const struct ref *ref, const struct branch_inventory *branch);
