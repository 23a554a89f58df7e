/* Update bases: adds base paths. */
#include "core/commit/draft.h"
#include "core/commit/edits/bases.h"

static enum status apply_update_bases(struct draft *draft, struct error *err)
{
    const Pb__UpdateBases *update = draft->transaction->update_bases;
    return bases_add(draft, update->new_bases, update->n_new_bases, err);
}

const struct operation_type operation_type_update_bases = {
    .needs_alter = true,
    .effects = EFFECT_ADDS_BASES,
    .apply = apply_update_bases,
};
