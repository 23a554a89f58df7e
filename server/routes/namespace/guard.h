/* Policy for what happens to a table without a commit. Runs on the request's worker. */
#pragma once

#include "core/policy/policy.h"
#include "server/catalog/listing.h"
#include "server/router/request.h"

struct guarded_change {
    enum table_action action;
    /* The table. For ACTION_REGISTER, the new name and the entry that it will have. */
    const struct object_id *id;
    const struct table_entry *entry;
    const struct manifest *head;    /* NULL if it has no version that can be read */
    const struct object_id *new_id; /* for ACTION_RENAME */
    /* For ACTION_REGISTER: the location's last name, if any, whose locks still bind, or the name
     * of the drop that is being undone. */
    struct object_id former_name;
    const struct object_id *dropped_as;

    uint64_t keep_dropped_ms; /* afterwards, as the table's policy has it */
};

/* Call just before the change is written. Judges it, and lets a name that is being left keep its
 * schema and rules for its next table. `findings` receives the violations or, with STATUS_OK, the
 * warnings; auditing them is up to the caller. */
MUST_USE enum status guard_table(struct request *request, struct guarded_change *change,
                                 finding_list *findings, struct error *err);
