/* Rewrite, which is compaction: the same live rows in other fragments. */
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/new_fragments.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"

#include <inttypes.h>

/* Replaces `*old` with the head's form of it, and adds its live rows to `*live`. */
static enum status check_old(struct draft *draft, Pb__Fragment **old, uint64_t *live,
                             struct error *err)
{
    Pb__Fragment *current;
    TRY(draft_target_fragment(draft, (*old)->id, &current, err));
    if (!fragment_same_deletions(*old, current) ||
        fragment_moved_fields(draft->arena, *old, current, draft->schema) != NULL)
        return error_conflict(err, draft_last_writer(draft, current->id), true,
                              "fragment %" PRIu64 " has other rows or columns than were compacted",
                              current->id);
    *old = current;
    uint64_t rows, deleted = current->deletion_file ? current->deletion_file->deleted_rows : 0;
    TRY(draft_rows(draft, current, &rows, err));
    if (current->deletion_file != NULL && (deleted == 0 || !manifest_is_trusted(draft->head))) {
        const rowset *deletions;
        TRY(draft_deletions(draft, current, &deletions, err));
        deleted = rowset_count(deletions);
    }
    *live += rows - deleted;
    return STATUS_OK;
}

static enum status check_columns_kept(struct draft *draft, const Pb__RewriteGroup *group,
                                      struct error *err)
{
    const struct schema *schema = draft->schema;
    bool *stored = NEW_ARRAY(draft->arena, bool, schema->count);
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        const Pb__DataFile **holders =
            fragment_holders(draft->arena, group->old_fragments[i], schema);
        for (size_t j = 0; j < schema->count; j++)
            stored[j] |= holders[j] != NULL;
    }
    for (size_t i = 0; i < group->n_new_fragments; i++) {
        const Pb__DataFile **holders =
            fragment_holders(draft->arena, group->new_fragments[i], schema);
        for (size_t j = 0; j < schema->count; j++) {
            if (stored[j] && holders[j] == NULL)
                return error_in_field(err, STATUS_FILE_MISMATCH, schema->fields[j]->path,
                                      "the old fragments have values for it, but a new one has no "
                                      "column; a rewrite keeps every value");
        }
    }
    return STATUS_OK;
}

/* A group replaces fragments as the head has them, with as many rows as are live. */
static enum status check_group(struct draft *draft, Pb__RewriteGroup *group, struct error *err)
{
    if (group->n_old_fragments == 0)
        return error_set(err, STATUS_INVALID, "a rewrite group has no old fragments");
    uint64_t live = 0, written = 0;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++)
        GATHER(pending, check_old(draft, &group->old_fragments[i], &live, err));
    TRY(pending);
    for (size_t i = 0; i < group->n_new_fragments; i++)
        written += group->new_fragments[i]->physical_rows;
    if (written != live)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "the group of fragment %" PRIu64 " has %" PRIu64
                         " live rows, but its new fragments have %" PRIu64
                         "; a rewrite keeps every row",
                         group->old_fragments[0]->id, live, written);
    return check_columns_kept(draft, group, err);
}

static enum status rewrite_group(struct draft *draft, Pb__RewriteGroup *group, rowset *replaced,
                                 struct error *err)
{
    TRY(admit_fragments(draft, group->new_fragments, group->n_new_fragments, err));
    TRY(check_group(draft, group, err));
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        const Pb__Fragment *old = group->old_fragments[i];
        if (!roaring_bitmap_add_checked(replaced, (uint32_t)old->id))
            return error_set(err, STATUS_INVALID, "fragment %" PRIu64 " is rewritten twice",
                             old->id);
        draft_edit(draft, old, NULL);
    }
    TRY(new_fragments_number(draft, group->new_fragments, &group->n_new_fragments, err));
    return lineage_carry(draft, group, err);
}

static enum status apply_rewrite(struct draft *draft, struct error *err)
{
    const Pb__Rewrite *rewrite = draft->transaction->rewrite;
    TRY(admit_declared_input(draft, true, err));
    rowset *replaced = rowset_new(draft->arena);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < rewrite->n_groups; i++)
        GATHER(pending, rewrite_group(draft, rewrite->groups[i], replaced, err));
    TRY(pending);
    return indices_follow_rewrite(draft, rewrite, err);
}

static enum status check_staged(struct draft *draft, struct error *err)
{
    const Pb__Rewrite *rewrite = draft->transaction->rewrite;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < rewrite->n_groups; i++)
        GATHER(pending, check_group(draft, rewrite->groups[i], err));
    return pending;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(DELETE) | AFTER(UPDATE) | AFTER(REWRITE) | AFTER(REPLACEMENT), RETRY,
     if_it_touched_the_same_fragment},
    {AFTER(CREATE_INDEX), RETRY, if_the_index_covers_rewritten_fragments},
    {AFTER(MERGE) | AFTER(OVERLAY), RETRY, always},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_rewrite = {
    .effects = EFFECT_REMOVES_FRAGMENTS | EFFECT_BUILDS_INDICES,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_rewrite,
    .check_staged = check_staged,
};
