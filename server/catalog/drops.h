/* Tables that have been dropped and not yet forgotten. Results live in the arena. Any thread.
 *
 * Each drop first leaves a note in _catalog/dropped/, which never changes. The notes only make
 * drops easy to find: what became of one is read from its intent and from its location's claim. */
#pragma once

#include "server/catalog/locations.h"

struct drop {
    struct intent intent; /* that took the name away; its token names the drop */
    struct table_entry entry;
    json_t *properties;     /* or NULL; borrowed */
    uint64_t earlier_drops; /* at this location */
    const char *caller;
    int64_t dropped_ns;
    int64_t kept_until_ns; /* 0 if the files were not to be kept */
};

typedef LIST(struct drop) drop_list;

enum drop_state {
    DROP_PENDING,  /* the name has not been taken away yet */
    DROP_VOID,     /* it never happened, or was undone */
    DROP_KEPT,     /* it can be undone */
    DROP_DELETING, /* someone is deleting the files, or was until they failed */
    DROP_DELETED,
};

MUST_USE enum status drop_note(struct store *store, struct arena *arena, const struct drop *drop,
                               struct error *err);
MUST_USE enum status drop_forget(struct store *store, struct arena *arena, const struct drop *drop,
                                 struct error *err);
/* The notes, by name, and the newest of a name first. */
MUST_USE enum status drops_list(struct store *store, struct arena *arena, bool only_kept,
                                drop_list *out, struct error *err);
/* Also gives the claim that the answer rests on, from DROP_KEPT on. */
MUST_USE enum status drop_read_state(struct store *store, struct arena *arena,
                                     const struct drop *drop, enum drop_state *out,
                                     struct claim *claim, struct error *err);
/* The drops that can be undone, in that order: those of the name `id`, or with NULL all. */
MUST_USE enum status drops_kept(struct store *store, struct arena *arena,
                                const struct object_id *id, drop_list *out, struct error *err);

/* Deletes the files and frees the location, for whoever wrote `claim` as deleting. */
MUST_USE enum status drop_delete(struct store *store, struct arena *arena, const struct drop *drop,
                                 struct claim *claim, struct error *err);
/* Ends a kept drop's period and deletes it. STATUS_TABLE_NOT_FOUND if it is not kept. */
MUST_USE enum status drop_purge(struct store *store, struct arena *arena, const struct drop *drop,
                                struct error *err);
/* Deletes the files that somebody else set out to, given the claim as DROP_DELETING. They may only
 * be slow, so the location is never freed for another table. */
MUST_USE enum status drop_take_over(struct store *store, struct arena *arena,
                                    const struct drop *drop, struct claim *claim,
                                    struct error *err);
