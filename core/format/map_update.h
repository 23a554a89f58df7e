/* Changes to a map of configuration or metadata. Results live in the arena and borrow from the
 * arguments. Any thread. */
#pragma once

#include "core/wire/entries.h"
#include "proto/transaction.pb-c.h"

/* An empty update with room for `capacity` changes. */
Pb__MapUpdate *map_update_new(struct arena *arena, size_t capacity, bool replace);
/* Sets a key, or with `value` NULL deletes it. There must be room. */
void map_update_add(struct arena *arena, Pb__MapUpdate *update, const char *key, const char *value);
/* Sets each of the entries, whose values must be text. There must be room. */
MUST_USE enum status map_update_add_all(struct arena *arena, Pb__MapUpdate *update,
                                        struct entries entries, struct error *err);
/* Applies `update`, which may be NULL. Refuses to grow the map beyond entries_max. */
MUST_USE enum status map_update_apply(struct arena *arena, const Pb__MapUpdate *update,
                                      struct entries *map, struct error *err);

#define MAP_UPDATE(arena, message, map, update, err)                                               \
    do {                                                                                           \
        struct entries updated_ = ENTRIES(message, map);                                           \
        TRY(map_update_apply(arena, update, &updated_, err));                                      \
        ENTRIES_STORE(message, map, updated_);                                                     \
    } while (0)
