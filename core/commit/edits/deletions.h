/* Deletes rows from a fragment, beside those that others have deleted since the writer looked.
 * `seen` is the fragment as the writer saw it, and `*fragment` a copy of the head's `current`; it
 * becomes NULL when no row is left. Results live in the draft's arena. One thread. */
#pragma once

#include "core/commit/draft.h"

/* The rows at those offsets. */
MUST_USE enum status deletions_add_selected(struct draft *draft, const Pb__Fragment *seen,
                                            const Pb__Fragment *current, const rowset *selected,
                                            Pb__Fragment **fragment, struct error *err);
/* What the deletion file of `requested` has beyond that of `seen`; every row if it is NULL. */
MUST_USE enum status deletions_add_requested(struct draft *draft, const Pb__Fragment *seen,
                                             const Pb__Fragment *current,
                                             const Pb__Fragment *requested, Pb__Fragment **fragment,
                                             struct error *err);
/* Rows that were live when a rewrite brought them into `current`. */
MUST_USE enum status deletions_add_followed(struct draft *draft, const Pb__Fragment *current,
                                            const rowset *rows, Pb__Fragment **fragment,
                                            struct error *err);

/* The first halves of deletions_add_selected and deletions_add_requested, for a fragment that the
 * head no longer has: they make sure of the rows that the writer means. */
MUST_USE enum status deletions_check_selected(struct draft *draft, const Pb__Fragment *seen,
                                              const rowset *selected, struct error *err);
MUST_USE enum status deletions_find_requested(struct draft *draft, const Pb__Fragment *seen,
                                              const Pb__Fragment *requested, const rowset **out,
                                              struct error *err);
