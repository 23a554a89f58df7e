/* The record of one table name, in _catalog/names/. Results live in the arena. Any thread.
 *
 * A name without a record stands for <warehouse>/a/b/t.lance. Each change is the next generation,
 * so writing one unchanged makes any change that was under way fail. */
#pragma once

#include "server/catalog/catalog.h"
#include "server/catalog/document.h"

/* A generation of a name's record that someone is about to write, with `token` in it. */
struct intent {
    struct object_id id;
    uint64_t generation; /* 0 for no intent */
    const char *token;
};

enum intent_fate { INTENT_FAILED, INTENT_PENDING, INTENT_DONE };

struct name {
    struct object_id id;
    uint64_t generation;
    struct table_entry entry;
    json_t *properties; /* or NULL; borrowed */
    /* Someone means to take the name if it has no table, and catalog_confirm must stop them. */
    bool fenced;
    /* A pending rename. Once it is done, this name is vacant, and stands for `vacancy`. */
    struct intent move;
    const char *vacancy;
};

/* The folder that holds the records of a namespace's tables, each named like a table's folder. */
const char *names_folder(struct store *store, struct arena *arena, const struct object_id *parent);
MUST_USE enum status name_read(struct store *store, struct arena *arena, const struct object_id *id,
                               struct name *out, text_list *watches, struct error *err);
MUST_USE enum status names_read(struct store *store, struct arena *arena,
                                const struct object_id *ids, size_t count, struct name *out,
                                struct error *err);
/* Writes `name` as its next generation, and counts that in it. `token` may be NULL. */
MUST_USE enum status name_write(struct store *store, struct arena *arena, struct name *name,
                                const char *token, struct error *err);
/* Where the name's first table is. */
const char *name_own_location(struct store *store, struct arena *arena, const struct object_id *id);
/* A location for the name's next table, that no table has had. */
const char *name_fresh_location(struct store *store, struct arena *arena,
                                const struct object_id *id);
/* Makes `name` stand for no table yet, at `location`. */
void name_vacate(struct store *store, struct arena *arena, struct name *name, const char *location);

MUST_USE enum status intent_fate(struct store *store, struct arena *arena,
                                 const struct intent *intent, enum intent_fate *out,
                                 text_list *watches, struct error *err);
/* For a change that a pending intent holds up: always fails, with STATUS_CONFLICT unless storage
 * does. From a few attempts on, it takes the intent's author for dead and makes the intent fail. */
MUST_USE enum status intent_give_way(struct store *store, struct arena *arena,
                                     const struct intent *intent, unsigned attempt,
                                     struct error *err);
/* Null for no intent. */
json_t *intent_to_json(const struct intent *intent);
struct intent intent_from_json(struct json_at at);

/* A location as the catalog stores it: relative inside the warehouse, which can then be moved. */
const char *location_stored(struct store *store, const char *location);
/* The uid of the table at `location`, after `drops` others were dropped there. */
const char *location_uid(struct store *store, struct arena *arena, const char *location,
                         uint64_t drops);
/* The location that location_stored, or a client's relative path, stands for. */
const char *location_absolute(struct store *store, struct arena *arena, const char *stored);
