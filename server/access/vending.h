/* Decides what a caller's keys for a table may reach. Any thread; it reads the catalog. */
#pragma once

#include "proto/table.pb-c.h"
#include "server/access/tokens.h"
#include "server/store/store.h"

struct vending_request {
    const struct token *token; /* NULL if the daemon lets everyone do everything */
    const struct object_id *id;
    const char *location;
    const Pb__Manifest *header; /* of the version whose base paths count; or NULL */
};

/* Results live in `arena`. `left_out` gets the base paths that the caller may not read. */
MUST_USE enum status vending_scope(struct store *store, struct arena *arena,
                                   const struct vending_request *request, struct store_scope *out,
                                   text_list *left_out, struct error *err);
