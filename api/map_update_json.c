#include "api/map_update_json.h"

#include "core/format/wire.h"

Pb__MapUpdate *map_update_from_json(const struct json_at *at, bool replace)
{
    json_t *members = json_members(at), *value;
    if (members == NULL)
        return NULL;
    struct arena *arena = at->reader->arena;
    Pb__MapUpdate *update = wire_new(arena, &pb__map_update__descriptor);
    update->replace = replace;
    update->changes = NEW_ARRAY(arena, Pb__MapChange *, json_object_size(members));
    const char *key;
    json_object_foreach (members, key, value) {
        Pb__MapChange *change = wire_new(arena, &pb__map_change__descriptor);
        change->key = arena_strdup(arena, key);
        char *text = json_read_text(json_member(at, key));
        if (text != NULL) {
            change->set_case = PB__MAP_CHANGE__SET_VALUE;
            change->value = text;
        }
        update->changes[update->n_changes++] = change;
    }
    return update;
}
