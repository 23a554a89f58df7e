#include "core/format/map_update.h"

#include "core/base/map.h"

Pb__MapUpdate *map_update_new(struct arena *arena, size_t capacity, bool replace)
{
    Pb__MapUpdate *update = wire_new(arena, &pb__map_update__descriptor);
    update->changes = NEW_ARRAY(arena, Pb__MapChange *, capacity);
    update->replace = replace;
    return update;
}

void map_update_add(struct arena *arena, Pb__MapUpdate *update, const char *key, const char *value)
{
    Pb__MapChange *change = wire_new(arena, &pb__map_change__descriptor);
    change->key = (char *)key;
    if (value != NULL) {
        change->set_case = PB__MAP_CHANGE__SET_VALUE;
        change->value = (char *)value;
    }
    update->changes[update->n_changes++] = change;
}

enum status map_update_add_all(struct arena *arena, Pb__MapUpdate *update, struct entries entries,
                               struct error *err)
{
    for (size_t i = 0; i < entries.count; i++) {
        struct bytes value = wire_bytes(entries.items[i]->value);
        if (!bytes_are_text(value))
            return error_set(err, STATUS_INVALID, "the value of \"%.100s\" is not UTF-8 text",
                             entries.items[i]->key);
        map_update_add(arena, update, entries.items[i]->key, bytes_to_text(arena, value));
    }
    return STATUS_OK;
}

static struct entries updated(struct arena *arena, const Pb__MapUpdate *update, struct entries map)
{
    struct arena *scratch = arena_new();
    struct map last_change = {0};
    for (size_t i = 0; i < update->n_changes; i++)
        map_put(scratch, &last_change, bytes_of_text(update->changes[i]->key), update->changes[i]);

    struct entries next = {NEW_ARRAY(arena, Pb__Entry *, map.count + update->n_changes), 0};
    for (size_t i = 0; !update->replace && i < map.count; i++) {
        if (map_get(&last_change, bytes_of_text(map.items[i]->key)) == NULL)
            next.items[next.count++] = map.items[i];
    }
    for (size_t i = 0; i < update->n_changes; i++) {
        const Pb__MapChange *change = update->changes[i];
        if (change->set_case == 0 || map_get(&last_change, bytes_of_text(change->key)) != change)
            continue;
        Pb__Entry *entry = next.items[next.count++] = wire_new(arena, &pb__entry__descriptor);
        entry->key = change->key;
        entry->value = wire_data(bytes_of_text(change->value));
    }
    arena_free(scratch);
    return next;
}

enum status map_update_apply(struct arena *arena, const Pb__MapUpdate *update, struct entries *map,
                             struct error *err)
{
    if (update == NULL)
        return STATUS_OK;
    if (update->n_changes > entries_max)
        return error_set(err, STATUS_INVALID, "an update changes over %d keys of one map",
                         entries_max);
    struct entries next = updated(arena, update, *map);
    /* Lance knows no limit, and a map that it made larger can still be changed. */
    if (next.count > MAX(map->count, entries_max))
        return error_set(err, STATUS_INVALID, "a map would have %zu keys, over the limit of %d",
                         next.count, entries_max);
    *map = next;
    return STATUS_OK;
}
