#include "api/map_update_json.h"

#include "core/format/map_update.h"

Pb__MapUpdate *map_update_from_json(const struct json_at *at, bool replace)
{
    json_t *members = json_members(at), *value;
    if (members == NULL)
        return NULL;
    struct arena *arena = at->reader->arena;
    Pb__MapUpdate *update = map_update_new(arena, json_object_size(members), replace);
    const char *key;
    json_object_foreach (members, key, value)
        map_update_add(arena, update, arena_strdup(arena, key),
                       json_read_text(json_member(at, key)));
    return update;
}
