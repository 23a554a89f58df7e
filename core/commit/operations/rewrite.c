/* Rewrite, which is compaction: the same live rows in other fragments. One that declares
 * keeps_order says where each row went, so deletes and updates can pass it in both directions: see
 * edits/carry.h and edits/follow.h. */
#include "core/commit/assignment/request.h"
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/carry.h"
#include "core/commit/edits/new_fragments.h"
#include "core/commit/edits/row_order.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <inttypes.h>

/* Replaces `*old` with the head's form of it, which must be what was compacted. */
static enum status find_unchanged(struct draft *draft, Pb__Fragment **old, struct error *err)
{
    Pb__Fragment *current;
    TRY(draft_target_fragment(draft, (*old)->id, &current, err));
    if (!fragment_same_deletions(*old, current) ||
        fragment_moved_fields(draft->arena, *old, current, draft->schema) != NULL)
        return error_conflict(err, draft_last_writer(draft, current->id), true,
                              "fragment %" PRIu64 " has other rows or columns than were compacted",
                              current->id);
    *old = current;
    return STATUS_OK;
}

/* Replaces `*old` with the table's own form of it, and adds its live rows to `*live`. */
static enum status check_old(struct draft *draft, Pb__Fragment **old, uint64_t *live,
                             struct error *err)
{
    TRY(draft->transaction->rewrite->keeps_order ? carry_find_compacted(draft, old, err)
                                                 : find_unchanged(draft, old, err));
    uint64_t rows;
    TRY(row_order_count_live(draft, *old, &rows, err));
    *live += rows;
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

/* A group replaces fragments of the table with as many rows as were live in them. */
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
                                 rowset *left_out, struct error *err)
{
    TRY(admit_fragments(draft, group->new_fragments, group->n_new_fragments, err));
    TRY(check_group(draft, group, err));
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        uint64_t id = group->old_fragments[i]->id;
        if (!roaring_bitmap_add_checked(replaced, (uint32_t)id))
            return error_set(err, STATUS_INVALID, "fragment %" PRIu64 " is rewritten twice", id);
    }
    TRY(new_fragments_number(draft, group->new_fragments, &group->n_new_fragments, err));
    enum status pending = STATUS_OK;
    GATHER(pending, lineage_carry(draft, group, err));
    if (draft->transaction->rewrite->keeps_order)
        GATHER(pending, carry_deletions(draft, group, left_out, err));
    for (size_t i = 0; i < group->n_old_fragments; i++)
        draft_edit(draft, group->old_fragments[i], NULL);
    return pending;
}

static enum status apply_rewrite(struct draft *draft, struct error *err)
{
    Pb__Rewrite *rewrite = draft->transaction->rewrite;
    const struct assignment_request *assignment = draft->request->assignment;
    if (rewrite->keeps_order && assignment != NULL && assignment->sources != NULL)
        return error_set(err, STATUS_INVALID,
                         "keeps_order and source_rows both say where the rows came from; give one");
    TRY(admit_declared_input(draft, true, err));
    rowset *replaced = rowset_new(draft->arena), *left_out = rowset_new(draft->arena);
    enum status pending = STATUS_OK;
    size_t kept = 0;
    for (size_t i = 0; i < rewrite->n_groups; i++) {
        GATHER(pending, rewrite_group(draft, rewrite->groups[i], replaced, left_out, err));
        /* Others may have removed all of a group's fragments. */
        if (rewrite->groups[i]->n_old_fragments > 0)
            rewrite->groups[kept++] = rewrite->groups[i];
    }
    TRY(pending);
    rewrite->n_groups = kept;
    return indices_follow_rewrite(draft, rewrite, left_out, err);
}

static enum status check_staged(struct draft *draft, struct error *err)
{
    const Pb__Rewrite *rewrite = draft->transaction->rewrite;
    if (rewrite->keeps_order || rewrite->n_new_indices > 0)
        return error_set(
            err, STATUS_INVALID,
            "the staged manifest's transaction has fields that only the daemon writes");
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < rewrite->n_groups; i++)
        GATHER(pending, check_group(draft, rewrite->groups[i], err));
    return pending;
}

/* With keeps_order, the fragments themselves show whether more than rows has changed. */
static const char *if_deletions_cannot_be_carried(const struct race *race)
{
    return race->mine->rewrite->keeps_order ? NULL : if_it_touched_the_same_fragment(race);
}

/* Its files are then refused for declaring the column nullable, which doing it again mends. */
static const char *if_it_outdated_the_files(const struct race *race)
{
    return race->mine->rewrite->keeps_order ? if_it_made_a_column_required(race) : NULL;
}

/* The other's segments would lose the rewritten rows, unless this brings a segment for them. And
 * that one may not fit an index that was replaced after it was built. */
static const char *if_the_index_does_not_fit(const struct race *race)
{
    const Pb__Rewrite *mine = race->mine->rewrite;
    const Pb__CreateIndex *theirs = race->theirs->create_index;
    struct index_list brought = index_list_of(race->arena, mine->new_indices, mine->n_new_indices);
    for (size_t i = 0; i < theirs->n_removed_indices; i++) {
        const Pb__Index *segment = index_by_name(&brought, theirs->removed_indices[i]->name);
        if (segment != NULL && segment->dataset_version < race->change->version)
            return arena_printf(race->arena, "replaced or dropped the index \"%.100s\"",
                                segment->name);
    }
    for (size_t i = 0; i < theirs->n_new_indices; i++) {
        if (index_by_name(&brought, theirs->new_indices[i]->name) == NULL)
            return if_the_index_covers_rewritten_fragments(race);
    }
    return NULL;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(DELETE) | AFTER(UPDATE), RETRY, if_deletions_cannot_be_carried},
    {AFTER(REWRITE) | AFTER(REPLACEMENT), RETRY, if_it_touched_the_same_fragment},
    {AFTER(CREATE_INDEX), RETRY, if_the_index_does_not_fit},
    {AFTER(PROJECT), RETRY, if_it_outdated_the_files},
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
