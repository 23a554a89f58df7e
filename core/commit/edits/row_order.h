/* Where the rows of a rewrite group go when it keeps their order: the nth live row of its old
 * fragments is the nth live row of its new ones. Only the deletion files of the fragments that are
 * asked about are read. Everything lives in the draft's arena. The draft's thread. */
#pragma once

#include "core/commit/draft.h"
#include "core/format/row_ids.h"

/* A run of rows that changes its address. */
struct move {
    uint32_t from_fragment, from_offset, to_fragment, to_offset, length;
};

typedef LIST(struct move) move_list;

struct row_order;

/* STATUS_INVALID unless the old and the new fragments have equally many live rows. */
MUST_USE enum status row_order_new(struct draft *draft, const Pb__RewriteGroup *group,
                                   struct row_order **out, struct error *err);
/* Reads what row_order_move needs for the old fragment at position `old` in the group. */
MUST_USE enum status row_order_load(struct row_order *order, size_t old, struct error *err);
/* Adds the moves of a run of offsets in that fragment, which has been loaded. Returns false if
 * one of those rows was not live. */
MUST_USE bool row_order_move(const struct row_order *order, size_t old, struct run offsets,
                             move_list *moves);
/* Adds the moves of all the group's live rows. */
MUST_USE enum status row_order_move_all(struct draft *draft, const Pb__RewriteGroup *group,
                                        move_list *moves, struct error *err);

/* How many of a fragment's rows are not deleted. */
MUST_USE enum status row_order_count_live(struct draft *draft, const Pb__Fragment *fragment,
                                          uint64_t *out, struct error *err);
/* A set as runs of offsets. */
run_list row_order_runs(struct arena *arena, const rowset *rows);
