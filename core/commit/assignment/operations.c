/* Track, untrack and invalidate. They change assignment state alone, and are stored as an empty
 * update_config. */
#include "core/commit/draft.h"

/* assignment_advance does the work, as it does after any operation. */
static enum status apply_nothing(struct draft *draft, struct error *err)
{
    (void)draft;
    (void)err;
    return STATUS_OK;
}

const struct operation_type operation_type_track = {
    .needs_alter = true,
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_nothing,
};

const struct operation_type operation_type_untrack = {
    .needs_alter = true,
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_nothing,
};

const struct operation_type operation_type_invalidate = {
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_nothing,
};
