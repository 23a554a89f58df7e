#include "core/base/map.h"

#define uthash_malloc(size) arena_reserve(arena, size)
#define uthash_free(memory, size) ((void)0)
#include <uthash.h>

struct map_entry {
    void *value;
    UT_hash_handle hh;
};

static struct map_entry *find(const struct map *map, struct bytes key)
{
    struct map_entry *entry;
    HASH_FIND(hh, map->entries, key.data, key.len, entry);
    return entry;
}

void *map_get(const struct map *map, struct bytes key)
{
    const struct map_entry *entry = find(map, key);
    return entry == NULL ? NULL : entry->value;
}

void map_put(struct arena *arena, struct map *map, struct bytes key, void *value)
{
    struct map_entry *entry = find(map, key);
    if (entry == NULL) {
        entry = NEW(arena, struct map_entry);
        HASH_ADD_KEYPTR(hh, map->entries, key.data, key.len, entry);
    }
    entry->value = value;
}
