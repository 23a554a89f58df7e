/* Which tables there are: the warehouse's folders, as corrected by the catalog's records. A page
 * costs what it holds, however many tables follow. Results live in the arena. Any thread. */
#pragma once

#include "server/catalog/catalog.h"

typedef LIST(struct object_id) id_list;

/* One page of tables or namespaces. */
struct listing {
    const struct object_id *after; /* the last one of the page before, or NULL */
    size_t limit;
    bool recursive;    /* those of the namespaces below too */
    bool only_created; /* tables only: leave out those without a version */
    /* Whether to show a table, or to look into a namespace. NULL shows all. */
    bool (*visible)(const void *context, const struct object_id *id, bool is_table);
    const void *context;

    id_list found;
    bool more;
};

MUST_USE enum status listing_tables(struct store *store, struct arena *arena,
                                    const struct object_id *parent, struct listing *listing,
                                    struct error *err);
/* Adds `id` to the page, or notes that it is full and returns false. */
bool listing_add(struct arena *arena, struct listing *listing, const struct object_id *id);
/* Whether a manifest has been published at `location`. */
MUST_USE enum status listing_has_version(struct store *store, struct arena *arena,
                                         const char *location, bool *out, struct error *err);

/* Walks the names in a namespace that have a folder or a record. */
struct folder_walk {
    struct store *store;
    struct arena *arena;
    struct object_id parent;
    struct store_call pages[2]; /* of the warehouse and of the records */
    size_t taken[2];
};

struct folder_item {
    struct object_id id; /* without parts at the end of the walk */
    bool is_table;
    bool has_record;
};

/* Starts after the table or namespace called `after`, or with NULL at the beginning. */
struct folder_walk folder_walk_start(struct store *store, struct arena *arena,
                                     const struct object_id *parent, const char *after,
                                     bool after_table, size_t page_size);
MUST_USE enum status folder_walk_next(struct folder_walk *walk, struct folder_item *out,
                                      struct error *err);
