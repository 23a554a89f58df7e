/* Which table a name stands for. All of it lives in the warehouse. Any thread. */
#pragma once

#include "server/catalog/object_id.h"
#include "server/store/store.h"

struct table_entry {
    const char *location; /* where the table is, or would be created */
    const char *uid;      /* 32 hex digits; survives a rename, and never a drop */
    bool declared;        /* it exists even without a version */
    bool withdrawn; /* it was declared until its first version was refused, and may still get one */
    bool may_move;  /* from catalog_resolve: a change that saw no version may yet take the name */
};

/* Answers for any name, also one that has no table: creating the first version at `location` is
 * all it takes to make one. Adds to `watches` as record_read does. */
MUST_USE enum status catalog_resolve(struct store *store, struct arena *arena,
                                     const struct object_id *id, struct table_entry *out,
                                     text_list *watches, struct error *err);
/* Call between publishing the first version at `entry` and acknowledging it, and before building on
 * a version of an entry that `may_move`. STATUS_TABLE_EXISTS if
 * a rename, a registration or a repeated declaration took the name meanwhile; after STATUS_OK, none
 * can. */
MUST_USE enum status catalog_confirm(struct store *store, struct arena *arena,
                                     const struct object_id *id, const struct table_entry *entry,
                                     struct error *err);
