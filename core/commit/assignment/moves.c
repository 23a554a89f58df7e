#include "core/commit/assignment/moves.h"

enum { numbers_per_move = 5, short_run_rows = 64, slice_rows = 1 << 16 };

/* Takes up to `length` places of the current target. */
static struct move take_places(struct placer *placer, uint64_t length)
{
    const Pb__Fragment *target = placer->targets[0];
    struct move places = {.to_fragment = (uint32_t)target->id,
                          .to_offset = (uint32_t)placer->offset,
                          .length = (uint32_t)MIN(length, target->physical_rows - placer->offset)};
    placer->offset += places.length;
    if (placer->offset == target->physical_rows) {
        placer->targets++;
        placer->target_count--;
        placer->offset = 0;
    }
    return places;
}

static bool continues(const struct move *last, const struct move *next)
{
    return last->from_fragment == next->from_fragment && last->to_fragment == next->to_fragment &&
           last->from_offset + last->length == next->from_offset &&
           last->to_offset + last->length == next->to_offset;
}

void placer_move(struct placer *placer, uint32_t fragment_id, uint64_t offset, uint64_t length)
{
    move_list *moves = placer->moves;
    while (length > 0 && placer->target_count > 0) {
        struct move move = take_places(placer, length);
        move.from_fragment = fragment_id;
        move.from_offset = (uint32_t)offset;
        if (moves->count > 0 && continues(&moves->items[moves->count - 1], &move))
            moves->items[moves->count - 1].length += move.length;
        else if (move.length > 0)
            LIST_PUSH(placer->arena, moves, move);
        offset += move.length;
        length -= move.length;
    }
    placer->surplus += length;
}

void placer_skip(struct placer *placer, uint64_t length)
{
    while (length > 0 && placer->target_count > 0)
        length -= take_places(placer, length).length;
    placer->surplus += length;
}

bool placer_is_even(const struct placer *placer)
{
    for (size_t i = 0; i < placer->target_count; i++) {
        if (placer->targets[i]->physical_rows > 0)
            return false;
    }
    return placer->surplus == 0;
}

static void add_span(rowset *rows, uint32_t first, uint32_t length)
{
    if (length == 1)
        roaring_bitmap_add(rows, first);
    else
        roaring_bitmap_add_range_closed(rows, first, first + (length - 1));
}

/* Only for a map whose sets were all made here. */
static void add_to_own(struct arena *arena, struct row_map *map, uint32_t fragment_id,
                       uint32_t first, uint32_t length)
{
    rowset *known = (rowset *)row_map_get(map, fragment_id);
    rowset *rows = known != NULL ? known : rowset_new(arena);
    add_span(rows, first, length);
    if (known == NULL)
        row_map_add(arena, map, fragment_id, rows);
}

struct row_map moves_sources(struct arena *arena, const move_list *moves)
{
    struct row_map map = {0};
    for (size_t i = 0; i < moves->count; i++) {
        const struct move *move = &moves->items[i];
        add_to_own(arena, &map, move->from_fragment, move->from_offset, move->length);
    }
    return map;
}

struct row_map moves_targets(struct arena *arena, const move_list *moves)
{
    struct row_map map = {0};
    for (size_t i = 0; i < moves->count; i++) {
        const struct move *move = &moves->items[i];
        add_to_own(arena, &map, move->to_fragment, move->to_offset, move->length);
    }
    return map;
}

static void carry_slice(const rowset *from, uint32_t first, uint32_t length, rowset *to,
                        uint32_t target)
{
    if (length <= short_run_rows) {
        for (uint32_t i = 0; i < length; i++) {
            if (roaring_bitmap_contains(from, first + i))
                roaring_bitmap_add(to, target + i);
        }
        return;
    }
    struct arena *scratch = arena_new();
    rowset *window = rowset_new(scratch);
    add_span(window, first, length);
    const rowset *members = rowset_common(scratch, from, window);
    uint64_t count = rowset_count(members);
    if (count == length) {
        add_span(to, target, length);
    } else {
        uint32_t *offsets = rowset_values(scratch, members);
        for (size_t i = 0; i < count; i++)
            offsets[i] = offsets[i] - first + target;
        roaring_bitmap_add_many(to, count, offsets);
    }
    arena_free(scratch);
}

void moves_carry(struct arena *arena, const move_list *moves, const struct row_map *from,
                 struct row_map *to)
{
    for (size_t i = 0; i < moves->count;) {
        uint32_t target = moves->items[i].to_fragment;
        rowset *carried = rowset_new(arena);
        for (; i < moves->count && moves->items[i].to_fragment == target; i++) {
            const struct move *move = &moves->items[i];
            const rowset *rows = row_map_get(from, move->from_fragment);
            for (uint64_t done = 0; rows != NULL && done < move->length; done += slice_rows)
                carry_slice(rows, (uint32_t)(move->from_offset + done),
                            (uint32_t)MIN(move->length - done, slice_rows), carried,
                            (uint32_t)(move->to_offset + done));
        }
        row_map_add(arena, to, target, carried);
    }
}

void moves_encode(struct arena *arena, const move_list *moves, Pb__AssignmentChange *record)
{
    record->n_moved_runs = moves->count * numbers_per_move;
    uint32_t *at = record->moved_runs = NEW_ARRAY(arena, uint32_t, record->n_moved_runs);
    for (size_t i = 0; i < moves->count; i++) {
        const struct move *move = &moves->items[i];
        *at++ = move->from_fragment;
        *at++ = move->from_offset;
        *at++ = move->to_fragment;
        *at++ = move->to_offset;
        *at++ = move->length;
    }
}

bool moves_decode(struct arena *arena, const Pb__AssignmentChange *record, move_list *out)
{
    if (record->n_moved_runs % numbers_per_move != 0)
        return false;
    for (size_t i = 0; i < record->n_moved_runs; i += numbers_per_move) {
        const uint32_t *at = record->moved_runs + i;
        struct move move = {at[0], at[1], at[2], at[3], at[4]};
        if (move.length == 0 || move.length > UINT32_MAX - MAX(move.from_offset, move.to_offset))
            return false;
        LIST_PUSH(arena, out, move);
    }
    return true;
}
