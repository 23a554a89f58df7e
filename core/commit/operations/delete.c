/* Delete: takes rows, or whole fragments, out of the table. */
#include "core/commit/draft.h"
#include "core/commit/edits/join.h"
#include "core/commit/edits/rows.h"
#include "core/commit/indices.h"

enum { shared_fragments_max = 16 };

static enum status apply_delete(struct draft *draft, struct error *err)
{
    if (draft->request->lacks_rows)
        return error_set(err, STATUS_INVALID,
                         "a delete needs \"deleted_rows\", \"deleted_fragment_ids\" or "
                         "\"updated_fragments\". The daemon does not evaluate predicates: "
                         "\"predicate\" is only a note in the history, so find the rows with Lance "
                         "and name them");
    struct row_changes changes = ROW_CHANGES(draft->transaction->deletion);
    TRY(rows_change(draft, &changes, err));
    STORE_ROW_CHANGES(draft->transaction->deletion, changes);
    return indices_follow_edits(draft, err);
}

/* Each delete looks through the edits of those before it, so only small ones share. */
static bool can_share(const Pb__Transaction *transaction)
{
    const Pb__Delete *deletion = transaction->deletion;
    return deletion->base.n_unknown_fields == 0 &&
           deletion->n_updated_fragments + deletion->n_removed_fragment_ids <= shared_fragments_max;
}

static enum status join(struct draft *draft, struct error *err)
{
    struct row_changes changes;
    TRY(join_row_changes(draft, &changes, err));
    STORE_ROW_CHANGES(draft->transaction->deletion, changes);
    return STATUS_OK;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(DELETE) | AFTER(UPDATE), RETRY, if_rows_cannot_be_rebased},
    {AFTER(REWRITE) | AFTER(REPLACEMENT), RETRY, if_rows_cannot_be_followed},
    {AFTER(MERGE), RETRY, always},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_delete = {
    .effects = EFFECT_DELETES_ROWS | EFFECT_REMOVES_FRAGMENTS,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_delete,
    .can_share = can_share,
    .join = join,
};
