/* A table's cleanup horizon, in _catalog/tables/<uid>/, and the holds that close the gap between
 * checking it and publishing. Results live in the arena. Any thread.
 *
 * A writer takes a hold, checks the horizon, publishes, and lets go. Cleanup records the horizon,
 * waits for the holds that exist then, and only afterwards looks at what the table needs. So
 * either the writer sees the horizon, or cleanup sees what was published. */
#pragma once

#include "core/commit/horizon.h"
#include "server/store/store.h"

struct stored_horizon {
    uint64_t generation; /* 0 before the first cleanup */
    struct horizon horizon;
};

/* Adds to `watches` as record_read does. */
MUST_USE enum status horizons_read(struct store *store, struct arena *arena, const char *uid,
                                   struct stored_horizon *out, text_list *watches,
                                   struct error *err);
/* Writes the next generation, and counts that in `stored`. STATUS_CONFLICT if another came first.
 */
MUST_USE enum status horizons_write(struct store *store, struct arena *arena, const char *uid,
                                    struct stored_horizon *stored, struct error *err);

/* Takes a hold, and then reads the horizon. On failure there is no hold. */
MUST_USE enum status horizons_hold(struct store *store, struct arena *arena, const char *uid,
                                   const char **hold, struct stored_horizon *out,
                                   struct error *err);
/* Lets go, unless `outcome` says that a write may still land; such a hold lapses in an hour. */
void horizons_release(struct store *store, const char *hold, enum status outcome);
/* Waits a while for the present holds to go. STATUS_BUSY if they stay. */
MUST_USE enum status horizons_await_holds(struct store *store, struct arena *arena, const char *uid,
                                          struct error *err);
