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

/* The policy of a table or, where `entry` is NULL, of a namespace, as the API shows it: its own
 * rules, their version, and the rules in force. The caller owns `*out`. */
MUST_USE enum status policies_describe(struct store *store, struct arena *arena,
                                       const struct object_id *id, const struct table_entry *entry,
                                       json_t **out, struct error *err);

/* Replaces those own rules with the ones in `document`, which is checked first. If it has a
 * "version" and the policy is at another, that is STATUS_CONFLICT. */
MUST_USE enum status policies_replace(struct store *store, struct arena *arena,
                                      const struct object_id *id, const struct table_entry *entry,
                                      json_t *document, const char *caller, struct error *err);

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
