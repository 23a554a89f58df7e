/* Rows of a table, by fragment. A map lives in an arena and borrows its sets, which it never
 * changes. All zeros is empty. One thread. */
#pragma once

#include "core/base/map.h"
#include "core/format/rowset.h"
#include "proto/assignment.pb-c.h"

struct fragment_rows {
    uint32_t id;
    const rowset *rows;
};

struct row_map {
    LIST(struct fragment_rows *) fragments; /* in the order added; no set is empty */
    struct map by_id;
};

/* NULL if the map has no row of that fragment. */
const rowset *row_map_get(const struct row_map *map, uint32_t fragment_id);
void row_map_add(struct arena *arena, struct row_map *map, uint32_t fragment_id,
                 const rowset *rows);
void row_map_add_all(struct arena *arena, struct row_map *map, const struct row_map *more);

/* As a repeated field of `map->fragments.count` items, and back. */
Pb__FragmentRows **row_map_encode(struct arena *arena, const struct row_map *map);
MUST_USE enum status row_map_decode(struct arena *arena, Pb__FragmentRows *const *fragments,
                                    size_t count, struct row_map *map, struct error *err);
