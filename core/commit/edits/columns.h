/* Gives existing fragments new data files, for a merge, an update or a data replacement. The
 * draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Adds to `fragment`, a copy of the head's, the files that only `requested` has; they supersede
 * the same fields' older columns. Refuses a request that saw other data than the head has. */
MUST_USE enum status columns_add_files(struct draft *draft, Pb__Fragment *fragment,
                                       const Pb__Fragment *requested, struct error *err);
/* Adds the admitted files of `newer` to the fragment, and tombstones their fields' older columns.
 */
MUST_USE enum status columns_supersede(struct draft *draft, Pb__Fragment *fragment,
                                       const Pb__Fragment *newer, struct error *err);
/* Removes the files that hold no field of the draft's schema, and says whether there were any. */
bool columns_drop_dead_files(struct draft *draft, Pb__Fragment *fragment);

/* By position, whether fields_modified names the field, one above it, or a part of its column. */
bool *columns_find_listed(struct arena *arena, const struct schema *schema,
                          const Pb__Update *update);
/* The first column that the draft's update gives another file, by `moved`, without listing it in
 * fields_modified; or NULL. `deletes` is whether it also deletes rows of that fragment. */
const struct field *columns_find_unlisted(struct draft *draft, const bool *moved, bool deletes);
