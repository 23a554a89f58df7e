/* Stable row ids, and the versions in which each row was created and last updated. On a table
 * without stable row ids these only remove what a request sent. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Gives every row of a new fragment a fresh id. */
void lineage_start(struct draft *draft, Pb__Fragment *fragment);
/* Marks `rows` (NULL: all) as updated by this version. */
MUST_USE enum status lineage_touch(struct draft *draft, Pb__Fragment *fragment, const rowset *rows,
                                   struct error *err);
/* The rows whose update version differs between two forms of a fragment; NULL if none does. */
MUST_USE enum status lineage_touched(struct draft *draft, const Pb__Fragment *before,
                                     const Pb__Fragment *after, const rowset **out,
                                     struct error *err);
/* For an update's new fragments, once its other edits are made: the first rows keep the ids that
 * they bring and their creation, and the others start afresh. `only_moved` has room for `count`. */
MUST_USE enum status lineage_move(struct draft *draft, Pb__Fragment *const *fragments, size_t count,
                                  bool *only_moved, struct error *err);
/* Gives the new fragments of a rewrite, if they bring none, the lineage of the old live rows. If
 * it keeps their order, any ids that they bring must agree. */
MUST_USE enum status lineage_carry(struct draft *draft, const Pb__RewriteGroup *group,
                                   struct error *err);
/* Checks that the request's edits leave every row with an id of its own. */
MUST_USE enum status lineage_check(struct draft *draft, struct error *err);
