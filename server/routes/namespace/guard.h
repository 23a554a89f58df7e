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
    id_list former_names; /* for ACTION_REGISTER: those that the location has had, whose locks still
                             bind */
};

/* Call just before the change is written. Judges it, and lets a name that is being left keep its
 * schema and rules for its next table. `findings` receives the violations or, with STATUS_OK, the
 * warnings; auditing them is up to the caller. */
MUST_USE enum status guard_table(struct request *request, const struct guarded_change *change,
                                 finding_list *findings, struct error *err);
