/* Append: new fragments of new rows. */
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/new_fragments.h"

static enum status apply_append(struct draft *draft, struct error *err)
{
    Pb__Append *append = draft->transaction->append;
    TRY(admit_declared_input(draft, true, err));
    return new_fragments_add(draft, append->fragments, &append->n_fragments, err);
}

static bool can_share(const Pb__Transaction *transaction)
{
    return transaction->append->base.n_unknown_fields == 0;
}

static enum status join(struct draft *draft, struct error *err)
{
    (void)err;
    Pb__Append *append = draft->transaction->append;
    append->fragments = NEW_ARRAY(draft->arena, Pb__Fragment *, draft->edits.count);
    for (size_t i = 0; i < draft->edits.count; i++)
        append->fragments[append->n_fragments++] = draft->edits.items[i].after;
    return STATUS_OK;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(MERGE) | AFTER(PROJECT), RETRY, if_it_made_a_column_required},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_append = {
    .conflicts = conflicts,
    .apply = apply_append,
    .can_share = can_share,
    .join = join,
};
