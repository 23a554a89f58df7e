/* Lets a rewrite that keeps the order of its rows land after deletes and updates that its author
 * did not see: the rows that they removed are deleted from its new fragments. Everything lives in
 * the draft's arena. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Replaces a request's old fragment with the table's own record of it as it was compacted. It is a
 * conflict if more has happened to it since than the loss of rows. */
MUST_USE enum status carry_find_compacted(struct draft *draft, Pb__Fragment **old,
                                          struct error *err);
/* For a group of such fragments, whose new ones have just been numbered and added to the draft.
 * Leaves the group as a change to the head: the old fragments as the head has them, and the new
 * ones with their deletions. A new one without live rows is taken out of the draft again, and its
 * id is added to `left_out`. */
MUST_USE enum status carry_deletions(struct draft *draft, Pb__RewriteGroup *group, rowset *left_out,
                                     struct error *err);
