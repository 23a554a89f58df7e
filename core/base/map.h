/* A hash map from bytes to pointers, living in an arena. All zeros is empty. One thread. */
#pragma once

#include "core/base/bytes.h"

struct map {
    struct map_entry *entries;
};

/* NULL if the key is absent. */
void *map_get(const struct map *map, struct bytes key);
/* Adds or replaces. The key is borrowed and must last as long as the map. */
void map_put(struct arena *arena, struct map *map, struct bytes key, void *value);

/* A number as a key, which borrows it. */
static inline struct bytes map_key_u64(const uint64_t *number)
{
    return (struct bytes){(const uint8_t *)number, sizeof(*number)};
}
