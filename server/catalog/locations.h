/* Keeps each location to one name. Results live in the arena. Any thread.
 *
 * Whoever gives a location to a name, or deletes it, first writes the location's claim, in
 * _catalog/locations/, with the generation of the name's record that will make it so. While that
 * generation is unwritten, nobody else may write the claim. */
#pragma once

#include "server/catalog/names.h"

struct claim {
    const char *location;
    uint64_t generation;
    struct object_id holder; /* the last name that it was given to; no parts if none */
    struct intent intent;
    bool deleting; /* the intent is a drop */
    /* The token of the drop whose files are kept, or NULL. Without `deleting`, the intent undoes
     * it. */
    const char *kept;
    uint64_t drops;           /* tables that were dropped here */
    const char *dropped_name; /* of the last of them, or NULL */
};

/* Reads a claim and settles its intent; `deleting` remains if a drop has not finished deleting.
 * For a pending intent, fails as intent_give_way does. */
MUST_USE enum status claim_read(struct store *store, struct arena *arena, const char *location,
                                unsigned attempt, struct claim *out, struct error *err);
/* The same for the location whose first table had `uid`. All zeros if there is no such claim. */
MUST_USE enum status claim_of_first_uid(struct store *store, struct arena *arena, const char *uid,
                                        struct claim *out, struct error *err);
/* When the claim's generation was stored. */
MUST_USE enum status claim_written_at(struct store *store, struct arena *arena,
                                      const struct claim *claim, int64_t *out, struct error *err);
/* Writes `claim` as its next generation, and counts that in it. */
MUST_USE enum status claim_write(struct store *store, struct arena *arena, struct claim *claim,
                                 struct error *err);

/* The name that a location in the warehouse has by its path; no parts if none. */
struct object_id location_own_name(struct store *store, struct arena *arena, const char *location);
/* A client's URI, or a path relative to the warehouse, as a location where a table may be. */
MUST_USE enum status location_accept(struct store *store, struct arena *arena, const char *uri,
                                     const char **out, struct error *err);
/* Deletes the files of a table or a branch, versions first. Spares the folders in which any of
 * the locations in `nested` lies. */
MUST_USE enum status location_clear(struct store *store, struct arena *arena, const char *location,
                                    const text_list *nested, struct error *err);
