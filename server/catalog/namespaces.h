/* Namespaces. One exists if it was created, if it holds a table or a namespace, or if it has a
 * folder in the warehouse and was never dropped. Results live in the arena. Any thread. */
#pragma once

#include "api/json.h"
#include "server/catalog/listing.h"

struct namespace_state {
    bool exists;
    json_t *properties; /* or NULL; borrowed */
    uint64_t generation;
};

MUST_USE enum status namespace_read(struct store *store, struct arena *arena,
                                    const struct object_id *id, struct namespace_state *out,
                                    struct error *err);
/* The same, but STATUS_NAMESPACE_NOT_FOUND unless it exists. */
MUST_USE enum status namespace_need(struct store *store, struct arena *arena,
                                    const struct object_id *id, struct namespace_state *out,
                                    struct error *err);
/* Creates or drops it. STATUS_CONFLICT if it has changed since `state->generation` was read. */
MUST_USE enum status namespace_write(struct store *store, struct arena *arena,
                                     const struct object_id *id,
                                     const struct namespace_state *state, struct error *err);
MUST_USE enum status namespace_is_empty(struct store *store, struct arena *arena,
                                        const struct object_id *id, bool *out, struct error *err);
/* The namespaces directly in `parent`. They lie among its tables, whose names it must pass. */
MUST_USE enum status namespace_list(struct store *store, struct arena *arena,
                                    const struct object_id *parent, struct listing *listing,
                                    struct error *err);
