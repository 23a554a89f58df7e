/* Follows the rows that a delete or an update removes through the rewrites that came after its
 * read_version and kept their order, and deletes them where they are at the head. Everything lives
 * in the draft's arena. The draft's thread. */
#pragma once

#include "core/commit/edits/row_order.h"

struct followed_rows {
    /* The fragments that such rewrites have replaced. */
    const rowset *rewritten;
    /* From addresses at read_version to those at the head, ascending. follow_finish fills it in. */
    move_list moves;

    /* Private: where the rows are so far. */
    struct map places_by_id;
    LIST(struct place *) places;
};

/* NULL if there has been no such rewrite. */
struct followed_rows *follow_begin(struct draft *draft);
/* Adds rows that were live in `seen`, which is one of the rewritten fragments. */
void follow_add(struct draft *draft, struct followed_rows *followed, const Pb__Fragment *seen,
                const rowset *rows);
/* Edits the fragments that hold the rows now. It is a conflict if another commit has removed one of
 * the rows, or has rewritten a column of a fragment while they were in it. */
MUST_USE enum status follow_finish(struct draft *draft, struct followed_rows *followed,
                                   struct error *err);
/* The position in `moves` of the first move from that fragment which ends after `offset`, or else
 * of the first from a later fragment. */
size_t follow_seek(const struct followed_rows *followed, uint32_t fragment_id, uint64_t offset);
