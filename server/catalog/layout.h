/* Where everything lies under the warehouse's _catalog/. No other file spells these paths, and
 * docs/stored-formats.md says what each holds. Results live in the arena. Any thread. */
#pragma once

#include "server/store/store.h"

/* The name of the catalog's folder in the warehouse. */
extern const char layout_catalog_name[];

const char *layout_catalog(const struct store *store, struct arena *arena);
const char *layout_names(const struct store *store, struct arena *arena);
const char *layout_location(const struct store *store, struct arena *arena, const char *hash);
const char *layout_dropped(const struct store *store, struct arena *arena);
const char *layout_audit(const struct store *store, struct arena *arena);
const char *layout_tokens(const struct store *store, struct arena *arena);
/* An object that the readiness check asks for, and that need not exist. */
const char *layout_readiness(const struct store *store, struct arena *arena);

const char *layout_namespace_policies(const struct store *store, struct arena *arena);
const char *layout_table_policy(const struct store *store, struct arena *arena, const char *uid);
const char *layout_name_policy(const struct store *store, struct arena *arena, const char *hash);

/* A folder for each uid. */
const char *layout_tables(const struct store *store, struct arena *arena);
/* What belongs to the table `uid`. A `branch` of NULL is main. */
const char *layout_table(const struct store *store, struct arena *arena, const char *uid);
const char *layout_journal(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch);
const char *layout_authors(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch);
const char *layout_readers(const struct store *store, struct arena *arena, const char *uid,
                           const char *branch);
const char *layout_upkeep_lease(const struct store *store, struct arena *arena, const char *uid);
/* `branch_path` is what the branch's location adds to the table's. */
const char *layout_lease(const struct store *store, struct arena *arena, const char *uid,
                         const char *branch_path);
const char *layout_horizon(const struct store *store, struct arena *arena, const char *uid);
const char *layout_applied(const struct store *store, struct arena *arena, const char *uid);
const char *layout_pins(const struct store *store, struct arena *arena, const char *uid);
const char *layout_receipts(const struct store *store, struct arena *arena, const char *uid);
