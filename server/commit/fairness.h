/* Catching up with another daemon's version takes longer than that daemon takes to write its next,
 * so under steady load the loser of one race would lose them all. It takes the turn, an object in
 * _catalog/, and daemons that see it wait. This is courtesy only: no guarantee rests on it, and no
 * failure is reported. Blocks on storage; any thread. */
#pragma once

#include "server/table/snapshot.h"

/* Succeeds while some daemon has the turn at the binding's table. */
struct store_call turn_probe(struct store *store, struct arena *arena,
                             const struct binding *binding);
/* Waits for the turn, or takes it from a daemon that keeps it too long. Returns its location. */
const char *turn_take(struct store *store, struct arena *arena, const struct binding *binding);
void turn_release(struct store *store, struct arena *arena, const char *location);
