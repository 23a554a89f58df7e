/* The policies kept in the warehouse. Any thread. */
#pragma once

#include "core/policy/policy.h"
#include "server/catalog/catalog.h"

/* The policy in force for a table, inherited rules included, in `arena`; NULL if there is none.
 * Adds to `watches` as record_read does. */
MUST_USE enum status policies_resolve(struct store *store, struct arena *arena,
                                      const struct object_id *id, const struct table_entry *entry,
                                      const struct policy **out, text_list *watches,
                                      struct error *err);
