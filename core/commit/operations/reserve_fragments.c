/* Reserve fragments: sets fragment ids aside for a later rewrite. */
#include "core/commit/draft.h"

enum { reserve_count_max = 1 << 20 };

static enum status apply_reserve(struct draft *draft, struct error *err)
{
    uint32_t count = draft->transaction->reserve->count;
    if (count == 0 || count > reserve_count_max)
        return error_set(err, STATUS_INVALID, "num_fragments must be from 1 to %d",
                         reserve_count_max);
    /* In a new fragment the id 0 means "none yet", so it cannot be reserved. */
    draft->next_fragment_id = MAX(draft->next_fragment_id, 1);
    for (uint32_t i = 0; i < count; i++)
        LIST_PUSH(draft->arena, &draft->result->fragment_ids, draft->next_fragment_id + i);
    return draft_take_fragment_ids(draft, count, err);
}

const struct operation_type operation_type_reserve = {
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_reserve,
};
