/* The commits that take a table's schema to a wanted one without writing data. Results live in the
 * arena, and borrow from the arguments. Any thread.
 *
 * Only a merge adds a field, and only a project renames or drops one, so it can take two. */
#pragma once

#include "core/schema/diff.h"

struct migration {
    const struct schema *wanted;
    const bool *id_given;            /* by position in `wanted` */
    const char *const *renamed_from; /* the same; an item may be NULL */
    /* `wanted` as a new table of this kind would spell it, or NULL if there can be none. */
    const struct schema *as_created;
    bool semantic;
};

struct migration_step {
    const struct schema *schema; /* of the next commit; NULL if there is nothing left to do */
    const bool *id_given;
    bool adds;           /* it is a merge, and otherwise a project */
    diff_list remaining; /* all that differs, this step included */
    bool reorders;       /* which a list of differences does not show */
};

/* The next step from `current`. A wanted field continues the field with its id, else the one that
 * it is renamed from, else the one with its name. STATUS_INVALID if a rename is in doubt. Whether
 * the step is allowed is for the commit to say. */
MUST_USE enum status migration_next(struct arena *arena, const struct migration *migration,
                                    const struct schema *current, struct migration_step *out,
                                    struct error *err);
