/* Keeps each index's coverage true as fragments and fields change. The draft's thread. */
#pragma once

#include "core/commit/draft.h"
#include "core/format/index_list.h"

/* Where some edits give fields other values, worked out once for all the indices. */
struct rewritten_values {
    struct draft *draft;
    rowset **fragments; /* by position in the draft's schema; NULL where there are none */
    /* The next version's fragments if the table defers remapping, and otherwise NULL. */
    const rowset *live;
};

struct rewritten_values indices_find_rewritten(struct draft *draft, const edit_list *edits);
/* The fragments in which one of the index's fields has other values; NULL if there are none. */
const rowset *index_stale_fragments(const struct rewritten_values *rewritten,
                                    const Pb__Index *index);
/* Takes those out of the index's coverage. */
MUST_USE enum status index_withdraw_stale(const struct rewritten_values *rewritten,
                                          Pb__Index **index, struct error *err);
/* After the edits are made: withdraws what they made stale, and drops indices of dropped fields
 * and segments that serve nothing. */
MUST_USE enum status indices_follow_edits(struct draft *draft, struct error *err);
/* With stable row ids, `targets` hold only rows from `sources` in which just the `changed` fields
 * got new values, so indices of other fields cover them too. */
MUST_USE enum status indices_extend(struct draft *draft, const rowset *sources,
                                    const rowset *targets, const uint32_t *changed,
                                    size_t changed_count, struct error *err);
/* Moves coverage to a rewrite's new fragments where an index can follow, and adds the segments that
 * it brings. `left_out` has the ids of new fragments that had no live row left. */
MUST_USE enum status indices_follow_rewrite(struct draft *draft, const Pb__Rewrite *rewrite,
                                            const rowset *left_out, struct error *err);
/* Checks each index that the commit brings: its fields, its coverage and its files. */
MUST_USE enum status indices_check_new(struct draft *draft, struct error *err);
