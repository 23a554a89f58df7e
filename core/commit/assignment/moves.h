/* Rows that change their address, as runs. Results live in the arena. One thread. */
#pragma once

#include "core/commit/assignment/row_map.h"
#include "core/commit/edits/row_order.h"

/* Deals rows out over new fragments, filling one after the other. */
struct placer {
    struct arena *arena;
    move_list *moves;
    Pb__Fragment *const *targets;
    size_t target_count;
    uint64_t offset;  /* in targets[0] */
    uint64_t surplus; /* rows for which no place was left */
};

void placer_move(struct placer *placer, uint32_t fragment_id, uint64_t offset, uint64_t length);
/* Passes over places that hold no moved row. */
void placer_skip(struct placer *placer, uint64_t length);
/* Whether there were exactly as many rows as places. */
bool placer_is_even(const struct placer *placer);

struct row_map moves_sources(struct arena *arena, const move_list *moves);
struct row_map moves_targets(struct arena *arena, const move_list *moves);
/* Adds to `to`, which may be `from`, the new address of each row of `from` that moves. It is
 * quickest if the moves into one fragment are next to each other. */
void moves_carry(struct arena *arena, const move_list *moves, const struct row_map *from,
                 struct row_map *to);

/* The form of AssignmentChange.moved_runs. Decoding gives false for malformed runs. */
void moves_encode(struct arena *arena, const move_list *moves, Pb__AssignmentChange *record);
MUST_USE bool moves_decode(struct arena *arena, const Pb__AssignmentChange *record, move_list *out);
