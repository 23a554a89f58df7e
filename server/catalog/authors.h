/* Who committed the versions that Lance clients staged. Such a manifest is published unchanged, so
 * it cannot say; its author is stored in the catalog just before it. A version with neither members
 * nor an author was therefore written around the daemon. Results live in the arena. Any thread. */
#pragma once

#include "core/history/horizon.h"
#include "server/store/store.h"

/* The authors of one branch; `branch` is NULL for main. */
struct authors {
    struct store *store;
    const char *uid, *branch;
};

/* The call that stores the author of `manifest`. */
struct store_call authors_call(const struct authors *authors, struct arena *arena,
                               const struct manifest *manifest, const Pb__Member *author);
/* Reads in one batch. `out[i]` is NULL if `manifests[i]` is, or if it has no author. */
MUST_USE enum status authors_read(const struct authors *authors, struct arena *arena,
                                  const struct manifest *const *manifests, size_t count,
                                  Pb__Member **out, struct error *err);
/* Removes the authors of the versions that `horizon` has expired. */
MUST_USE enum status authors_expire(struct store *store, struct arena *arena, const char *uid,
                                    const struct horizon *horizon, struct error *err);
