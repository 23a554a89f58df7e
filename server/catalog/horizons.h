/* A table's cleanup horizon, in _catalog/tables/<uid>/, and the pins that close the gap between
 * checking it and publishing. Results live in the arena. Any thread.
 *
 * A writer takes a pin, checks the horizon, publishes, and lets go. Cleanup records the horizon,
 * waits for the pins that exist then, and only afterwards looks at what the table needs. So
 * either the writer sees the horizon, or cleanup sees what was published. */
#pragma once

#include "core/history/horizon.h"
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

/* Takes a pin, and then reads the horizon. On failure there is no pin. */
MUST_USE enum status horizons_pin(struct store *store, struct arena *arena, const char *uid,
                                  const char **pin, struct stored_horizon *out, struct error *err);
/* Lets go, unless `outcome` says that a write may still land; such a pin lapses in an hour. */
void horizons_unpin(struct store *store, const char *pin, enum status outcome);
/* Files are dated by the store's clock, which need not be ours. This reads it by taking a pin for a
 * moment, and reads the horizon too. */
MUST_USE enum status horizons_read_clock(struct store *store, struct arena *arena, const char *uid,
                                         int64_t *now_ns, struct stored_horizon *out,
                                         struct error *err);
/* Waits a while for the present pins to go. STATUS_BUSY if they stay. */
MUST_USE enum status horizons_await_pins(struct store *store, struct arena *arena, const char *uid,
                                         struct error *err);
