/* Who goes next when writers compete for a table. All of this is courtesy: no guarantee rests on
 * it, and no failure is reported. The state belongs to the table's committer, and starts as all
 * zeros. Times are by the monotonic clock.
 *
 * Between the two doors: a Lance client cannot share a version, and needs a whole round trip to try
 * again, so it would lose every race against a busy commit route. After such a loss the daemon
 * holds the route's requests for that table until the client is back. The hold doubles each time
 * that the client stays away too long, and halves again as time passes without a loss.
 *
 * For long work: a cast, a new column or a backfill conflicts with nearly any other commit, and its
 * retry must first catch up with them. If a request with `hold_writers` loses, all those without it
 * are held in the same way. The table's queue keeps that hold.
 *
 * Between daemons: catching up with another daemon's version takes longer than that daemon takes to
 * write its next, so the loser of one race would lose them all. It backs off and then takes the
 * table's lease, an object under _catalog/. Daemons that see a lease let its owner go first. */
#pragma once

#include "server/table/snapshot.h"

struct hold {
    int64_t until_ns;   /* of the latest; it may have passed */
    unsigned doublings; /* as of that time */
};

struct fairness {
    bool head_is_from_route; /* we published it, and not for a staged manifest */
    struct hold for_staged;

    /* For the group at hand. */
    unsigned retries;
    bool saw_other_lease;
    const char *lease;       /* its location, while we have it */
    int64_t lease_wanted_ns; /* since when we have waited for it, or 0 */
};

/* Starts a hold unless one is in force. It is twice as long as a recent one that ran out. */
void hold_begin(struct hold *hold, int64_t now_ns);
/* When it ends; 0 unless it is in force. */
int64_t hold_until(const struct hold *hold, int64_t now_ns);

/* Until when only staged manifests are to be committed; or 0. */
int64_t fairness_held_until(const struct fairness *fairness, int64_t now_ns);
void fairness_note_version(struct fairness *fairness, bool is_staged, int64_t now_ns);
void fairness_note_foreign_version(struct fairness *fairness);
/* A staged manifest was refused because another version had taken its number. */
void fairness_note_staged_loss(struct fairness *fairness, int64_t now_ns);

/* The snapshot's probe, and after it one more call, which looks for the table's lease. The caller
 * runs them all, and brings that call back. */
struct probe fairness_probe(struct store *store, struct arena *arena,
                            const struct snapshot *snapshot);
void fairness_note_lease_probe(struct fairness *fairness, const struct store_call *probe);
/* Whether the group should let another daemon go first. */
bool fairness_defers(const struct fairness *fairness);

/* Counts one more retry of the group, and returns the milliseconds to pause before it. */
unsigned fairness_back_off(struct fairness *fairness, struct store *store, struct arena *arena);
/* Takes the lease if the retry should have it, from a daemon that keeps it too long if need be.
 * Returns 0 once the retry can start, or else the milliseconds until this should be called again.
 * The lease's location lives in `arena`. Blocks on storage. */
unsigned fairness_take_lease(struct fairness *fairness, struct store *store, struct arena *arena,
                             const struct binding *binding);
/* The group has ended. Gives the lease back. */
void fairness_end_group(struct fairness *fairness, struct store *store, struct arena *arena);
