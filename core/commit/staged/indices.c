#include "core/commit/staged/indices.h"

#include "core/commit/indices.h"
#include "core/history/transaction.h"

#include <inttypes.h>

/* What is the same for every index of the staged manifest. */
struct step {
    struct draft *draft;
    struct index_list before; /* empty if the table is replaced */
    struct rewritten_values rewritten;
    rowset *new_fragments;
};

static enum status check_indices_kept(struct draft *draft, const struct manifest *source,
                                      struct error *err)
{
    struct index_list removed = {0}, staged = INDEX_LIST(draft->arena, &draft->indices);
    if (draft->operation == OPERATION_CREATE_INDEX) {
        const Pb__CreateIndex *change = draft->transaction->create_index;
        removed = index_list_of(draft->arena, change->removed_indices, change->n_removed_indices);
    }
    for (size_t i = 0; i < source->indices->n_indices; i++) {
        const Pb__Index *index = source->indices->indices[i];
        bool may_go = index_is_system(index) || index_by_name(&removed, index->name) != NULL;
        for (size_t j = 0; j < index->n_fields; j++)
            may_go |= schema_by_id(draft->schema, index->fields[j]) == NULL;
        if (!may_go && index_by_name(&staged, index->name) == NULL)
            return error_set(err, STATUS_INVALID, "the staged %s loses the index \"%.100s\"",
                             operation_name(draft->operation), index->name);
    }
    return STATUS_OK;
}

static bool is_same_index(struct draft *draft, const Pb__Index *was, const Pb__Index *is)
{
    Pb__Index left = PB__INDEX__INIT, right = PB__INDEX__INIT;
    left.fields = was->fields;
    left.n_fields = was->n_fields;
    right.fields = is->fields;
    right.n_fields = is->n_fields;
    return text_equal(was->name, is->name) && wire_equal(draft->arena, &left, &right);
}

/* Adds what an index that the commit does not build covers, and cannot have seen. */
static enum status find_unseen(const struct step *step, const Pb__Index *was, const rowset *covered,
                               rowset *unseen, struct error *err)
{
    struct draft *draft = step->draft;
    rowset *before;
    TRY(index_coverage(draft->arena, was, &before, err));
    /* Lance mends old coverage, and carries it through compactions whose remapping it put off. */
    if (before != NULL && manifest_is_trusted(draft->origin) &&
        index_by_name(&step->before, REUSE_INDEX_NAME) == NULL)
        roaring_bitmap_or_inplace(unseen, rowset_minus(draft->arena, covered, before));
    if (draft->operation == OPERATION_UPDATE && draft_has_stable_row_ids(draft))
        roaring_bitmap_andnot_inplace(unseen, step->new_fragments); /* it follows moved rows */
    else
        roaring_bitmap_or_inplace(unseen,
                                  rowset_common(draft->arena, covered, step->new_fragments));
    return STATUS_OK;
}

/* An index that claims rows which it does not hold hides them from searches. */
static enum status check_coverage(const struct step *step, const Pb__Index *index,
                                  struct error *err)
{
    struct draft *draft = step->draft;
    bool builds = draft_does(draft, EFFECT_BUILDS_INDICES);
    const Pb__Index *was = index_by_uuid(&step->before, index->uuid);
    if (!builds && (was == NULL || !is_same_index(draft, was, index)))
        return error_set(err, STATUS_INVALID, "the staged %s %s the index \"%.100s\"",
                         operation_name(draft->operation), was == NULL ? "brings" : "redefines",
                         index->name);
    rowset *covered;
    TRY(index_coverage(draft->arena, index, &covered, err));
    if (covered == NULL)
        return STATUS_OK;
    bool keeps_values =
        draft->operation == OPERATION_CLONE || transaction_repacks(draft->transaction);
    const rowset *stale = keeps_values ? NULL : index_stale_fragments(&step->rewritten, index);
    rowset *unseen =
        stale == NULL ? rowset_new(draft->arena) : rowset_common(draft->arena, covered, stale);
    if (!builds)
        TRY(find_unseen(step, was, covered, unseen, err));
    if (!roaring_bitmap_is_empty(unseen))
        return error_set(err, STATUS_INVALID,
                         "the index \"%.100s\" claims to cover fragment %" PRIu32
                         ", whose values it has not seen",
                         index->name, roaring_bitmap_minimum(unseen));
    return STATUS_OK;
}

enum status staged_check_indices(struct draft *draft, struct error *err)
{
    if (draft->origin != NULL)
        TRY(check_indices_kept(draft, draft->origin, err));
    if (draft->indices.n_indices == 0)
        return STATUS_OK;
    struct step step = {.draft = draft,
                        .rewritten = indices_find_rewritten(draft, &draft->edits),
                        .new_fragments = rowset_new(draft->arena)};
    if (draft->origin != NULL)
        step.before = INDEX_LIST(draft->arena, draft->origin->indices);
    for (size_t i = 0; i < draft->edits.count; i++) {
        if (draft->edits.items[i].before == NULL)
            roaring_bitmap_add(step.new_fragments, draft->edits.items[i].id);
    }
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        if (!index_is_system(draft->indices.indices[i]))
            TRY(check_coverage(&step, draft->indices.indices[i], err));
    }
    return STATUS_OK;
}
