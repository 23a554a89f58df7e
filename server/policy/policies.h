/* The policies kept in the warehouse. Any thread. */
#pragma once

#include "api/json.h"
#include "core/policy/policy.h"
#include "server/catalog/catalog.h"

/* The policy in force for a table, inherited rules included, in `arena`; NULL if there is none.
 * Adds to `watches` as record_read does. */
MUST_USE enum status policies_resolve(struct store *store, struct arena *arena,
                                      const struct object_id *id, const struct table_entry *entry,
                                      const struct policy **out, text_list *watches,
                                      struct error *err);

/* Rules to judge by in place of the stored ones. Borrowed, and already checked; either may be NULL.
 */
struct policy_proposal {
    const json_t *namespaces; /* rules by namespace id, from policies_read_assumed */
    const json_t *own;        /* of the table or namespace in question */
};

/* Reads an object from namespace id to policy. The reader's arena owns the result. */
json_t *policies_read_assumed(struct json_at at);
/* As policies_resolve, if the proposal were stored. `*out` is never NULL. */
MUST_USE enum status policies_resolve_proposed(struct store *store, struct arena *arena,
                                               const struct object_id *id,
                                               const struct table_entry *entry,
                                               const struct policy_proposal *proposal,
                                               const struct policy **out, struct error *err);

/* The policy of a table or, where `entry` is NULL, of a namespace, as the API shows it: its own
 * rules, their version, and the rules in force. `proposal` may be NULL. The caller owns `*out`. */
MUST_USE enum status policies_describe(struct store *store, struct arena *arena,
                                       const struct object_id *id, const struct table_entry *entry,
                                       const struct policy_proposal *proposal, json_t **out,
                                       struct error *err);

struct policy_change {
    json_t *document;
    const char *caller;
    bool dry_run;
    const json_t *assumed; /* in a dry run, as `namespaces` in a proposal */

    finding_list violations,
        warnings; /* the locked and the other inherited rules that it loosens */
};

/* Replaces those own rules with the ones in the document, which is checked first. If it has a
 * "version" and the policy is at another, that is STATUS_CONFLICT. */
MUST_USE enum status policies_change(struct store *store, struct arena *arena,
                                     const struct object_id *id, const struct table_entry *entry,
                                     struct policy_change *change, struct error *err);

/* Call before a table leaves its name. The name keeps the table's rules and `schema` (NULL if it
 * has none) for its next table. Nothing changes for this table, so the drop or rename may fail. */
MUST_USE enum status policies_remember(struct store *store, struct arena *arena,
                                       const struct object_id *id, const struct table_entry *entry,
                                       const struct schema *schema, struct error *err);
/* Makes the rules that a table has from its name its own, so that they survive a rename. */
MUST_USE enum status policies_adopt(struct store *store, struct arena *arena,
                                    const struct object_id *id, const struct table_entry *entry,
                                    struct error *err);
/* Whether a table that was under a policy has left this name. */
MUST_USE enum status policies_has_former(struct store *store, struct arena *arena,
                                         const struct object_id *id, bool *out, struct error *err);
/* Writes the table's own policy again as it is, which ends every cached answer about the table. */
MUST_USE enum status policies_touch(struct store *store, struct arena *arena,
                                    const struct table_entry *entry, struct error *err);
