/* Removes what a crash left of the daemon's own writes to a disk. Nothing refers to such a file, so
 * no horizon is needed. Blocks on storage; any thread. */
#pragma once

#include "server/store/store.h"

/* At any depth of a table's folder. */
MUST_USE enum status temporaries_remove(struct store *store, const char *folder, struct error *err);
/* The same under the warehouse's _catalog. */
MUST_USE enum status temporaries_remove_from_catalog(struct store *store, struct error *err);
