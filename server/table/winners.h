/* The versions that this daemon has just published from staged manifests. With many Lance clients
 * on a table, most attempts come too late for their version, and each loser then asks twice who
 * won. These answer both without a storage call. That matters beyond its cost, because a client's
 * pauses are multiples of the time that its first attempt took.
 *
 * They count only while the newest of them is the cached head, and only for a moment, since nothing
 * here notices a table that is removed and made anew. Under the lock of the table's cache entry. */
#pragma once

#include "server/table/snapshot.h"

struct winner {
    struct version_entry entry;
    char tag[96]; /* the store's */
};

/* All of these take a `struct winners *` that starts as NULL, and is freed with free(). */
struct winners;

size_t winners_memory(const struct winners *winners);
/* The snapshot's head came from the staged file at `staged`. */
void winners_add(struct winners **winners, const struct snapshot *snapshot, const char *staged);
/* STATUS_CONFLICT if `version` is known to have come from another staged file than `staged`. */
MUST_USE enum status winners_check(struct winners *winners, const struct snapshot *snapshot,
                                   uint64_t version, const char *staged, struct error *err);
/* Finds `version` if a loser has just been refused it. */
bool winners_find(struct winners *winners, const struct snapshot *snapshot, uint64_t version,
                  struct winner *out);
