/* Delete: takes rows, or whole fragments, out of the table. */
#include "core/commit/draft.h"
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

/* Leaves one edit for each fragment: from the head's form of it to the last. */
static void merge_edits(struct draft *draft)
{
    struct map by_id = {0};
    size_t count = 0;
    for (size_t i = 0; i < draft->edits.count; i++) {
        struct fragment_edit *edit = &draft->edits.items[count];
        *edit = draft->edits.items[i];
        struct bytes key = {(const uint8_t *)&edit->id, sizeof(edit->id)};
        struct fragment_edit *first = map_get(&by_id, key);
        if (first != NULL) {
            first->after = edit->after;
        } else {
            map_put(draft->arena, &by_id, key, edit);
            count++;
        }
    }
    draft->edits.count = count;
}

static enum status join(struct draft *draft, struct error *err)
{
    Pb__Delete *deletion = draft->transaction->deletion;
    merge_edits(draft);
    deletion->updated_fragments = NEW_ARRAY(draft->arena, Pb__Fragment *, draft->edits.count);
    deletion->removed_fragment_ids = NEW_ARRAY(draft->arena, uint64_t, draft->edits.count);
    struct map in_use = {0};
    for (size_t i = 0; i < draft->edits.count; i++) {
        Pb__Fragment *after = draft->edits.items[i].after;
        if (after == NULL) {
            deletion->removed_fragment_ids[deletion->n_removed_fragment_ids++] =
                draft->edits.items[i].id;
            continue;
        }
        deletion->updated_fragments[deletion->n_updated_fragments++] = after;
        if (after->deletion_file == NULL)
            continue;
        const char *location;
        TRY(path_of_deletions(draft->arena, draft->context->location, &draft->header, after,
                              &location, err));
        map_put(draft->arena, &in_use, bytes_of_text(location), after);
    }
    /* Of the deletion files that the members made for a fragment, only the last is written. */
    size_t kept = 0;
    for (size_t i = 0; i < draft->side_objects.count; i++) {
        if (map_get(&in_use, bytes_of_text(draft->side_objects.items[i].location)) != NULL)
            draft->side_objects.items[kept++] = draft->side_objects.items[i];
    }
    draft->side_objects.count = kept;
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
