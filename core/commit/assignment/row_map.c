#include "core/commit/assignment/row_map.h"

#include "core/wire/wire.h"

static struct bytes key_of(const uint32_t *id)
{
    return (struct bytes){(const uint8_t *)id, sizeof(*id)};
}

const rowset *row_map_get(const struct row_map *map, uint32_t fragment_id)
{
    const struct fragment_rows *known = map_get(&map->by_id, key_of(&fragment_id));
    return known == NULL ? NULL : known->rows;
}

void row_map_add(struct arena *arena, struct row_map *map, uint32_t fragment_id, const rowset *rows)
{
    if (roaring_bitmap_is_empty(rows))
        return;
    struct fragment_rows *known = map_get(&map->by_id, key_of(&fragment_id));
    if (known != NULL) {
        known->rows = rowset_union(arena, known->rows, rows);
        return;
    }
    known = NEW(arena, struct fragment_rows);
    *known = (struct fragment_rows){fragment_id, rows};
    LIST_PUSH(arena, &map->fragments, known);
    map_put(arena, &map->by_id, key_of(&known->id), known);
}

void row_map_add_all(struct arena *arena, struct row_map *map, const struct row_map *more)
{
    for (size_t i = 0; i < more->fragments.count; i++)
        row_map_add(arena, map, more->fragments.items[i]->id, more->fragments.items[i]->rows);
}

Pb__FragmentRows **row_map_encode(struct arena *arena, const struct row_map *map)
{
    Pb__FragmentRows **encoded = NEW_ARRAY(arena, Pb__FragmentRows *, map->fragments.count);
    for (size_t i = 0; i < map->fragments.count; i++) {
        encoded[i] = wire_new(arena, &pb__fragment_rows__descriptor);
        encoded[i]->fragment_id = map->fragments.items[i]->id;
        encoded[i]->bitmap = wire_data(rowset_encode(arena, map->fragments.items[i]->rows));
    }
    return encoded;
}

enum status row_map_decode(struct arena *arena, Pb__FragmentRows *const *fragments, size_t count,
                           struct row_map *map, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        rowset *rows;
        TRY(rowset_decode(arena, wire_bytes(fragments[i]->bitmap), &rows, err));
        row_map_add(arena, map, fragments[i]->fragment_id, rows);
    }
    return STATUS_OK;
}
