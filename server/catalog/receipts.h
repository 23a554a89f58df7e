/* Which staged manifest became which version, so that a repeated request is recognised after the
 * staged file has been deleted. A table keeps the receipts of its last thousand versions or so.
 * Results live in the arena. Any thread. */
#pragma once

#include "server/store/store.h"

struct receipt {
    const char *uid;
    const char *staged; /* the staged file's path within the table */
    uint64_t version;
};

/* The call that stores a receipt, borrowing nothing. `manifest` is the published file's content. */
struct store_call receipt_call(struct store *store, struct arena *arena,
                               const struct receipt *receipt, struct bytes manifest);
/* Whether there is such a receipt for `manifest`. */
MUST_USE enum status receipt_find(struct store *store, struct arena *arena,
                                  const struct receipt *receipt, struct bytes manifest, bool *out,
                                  struct error *err);
/* Removes those written before a time. */
MUST_USE enum status receipts_expire(struct store *store, struct arena *arena, const char *uid,
                                     int64_t before_ns, struct error *err);
MUST_USE enum status receipts_remove(struct store *store, struct arena *arena, const char *uid,
                                     struct error *err);
