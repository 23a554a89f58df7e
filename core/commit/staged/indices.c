#include "core/commit/staged/indices.h"

#include "core/commit/indices.h"
#include "core/history/transaction.h"

#include <inttypes.h>

static bool has_index_named(const Pb__IndexSection *indices, const char *name)
{
    for (size_t i = 0; i < indices->n_indices; i++) {
        if (text_equal(indices->indices[i]->name, name))
            return true;
    }
    return false;
}

static enum status check_indices_kept(struct draft *draft, const struct manifest *source,
                                      struct error *err)
{
    Pb__IndexSection removed = PB__INDEX_SECTION__INIT;
    if (draft->operation == OPERATION_CREATE_INDEX) {
        removed.indices = draft->transaction->create_index->removed_indices;
        removed.n_indices = draft->transaction->create_index->n_removed_indices;
    }
    for (size_t i = 0; i < source->indices->n_indices; i++) {
        const Pb__Index *index = source->indices->indices[i];
        bool may_go = index_is_system(index) || has_index_named(&removed, index->name);
        for (size_t j = 0; j < index->n_fields; j++)
            may_go |= schema_by_id(draft->schema, index->fields[j]) == NULL;
        if (!may_go && !has_index_named(&draft->indices, index->name))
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

/* The fragments that an index which the commit does not build cannot have seen. */
static enum status find_unseen(struct draft *draft, const Pb__Index *was, const rowset *covered,
                               rowset *unseen, struct error *err)
{
    bool follows_rows = draft->operation == OPERATION_UPDATE && draft_has_stable_row_ids(draft);
    rowset *before;
    TRY(index_coverage(draft->arena, was, &before, err));
    /* Lance mends old coverage, and carries it through compactions whose remapping it put off. */
    if (before != NULL && manifest_is_trusted(draft->origin) &&
        !has_index_named(draft->origin->indices, REUSE_INDEX_NAME))
        roaring_bitmap_or_inplace(unseen, rowset_minus(draft->arena, covered, before));
    for (size_t i = 0; i < draft->edits.count; i++) {
        if (draft->edits.items[i].before == NULL)
            (follows_rows ? roaring_bitmap_remove : roaring_bitmap_add)(unseen,
                                                                        draft->edits.items[i].id);
    }
    return STATUS_OK;
}

/* An index that claims rows which it does not hold hides them from searches. */
static enum status check_coverage(struct draft *draft, const Pb__Index *index, struct error *err)
{
    enum operation operation = draft->operation;
    bool builds = draft_does(draft, EFFECT_BUILDS_INDICES);
    const Pb__Index *was =
        draft->origin == NULL ? NULL : indices_find(draft->origin->indices, index->uuid);
    if (!builds && (was == NULL || !is_same_index(draft, was, index)))
        return error_set(err, STATUS_INVALID, "the staged %s %s the index \"%.100s\"",
                         operation_name(operation), was == NULL ? "brings" : "redefines",
                         index->name);
    rowset *covered;
    TRY(index_coverage(draft->arena, index, &covered, err));
    if (covered == NULL)
        return STATUS_OK;
    bool keeps_values = operation == OPERATION_CLONE || transaction_repacks(draft->transaction);
    rowset *unseen = keeps_values ? rowset_new(draft->arena)
                                  : index_stale_fragments(draft, index, &draft->edits);
    if (!builds)
        TRY(find_unseen(draft, was, covered, unseen, err));
    if (roaring_bitmap_intersect(covered, unseen))
        return error_set(err, STATUS_INVALID,
                         "the index \"%.100s\" claims to cover fragment %" PRIu32
                         ", whose values it has not seen",
                         index->name,
                         roaring_bitmap_minimum(rowset_common(draft->arena, covered, unseen)));
    return STATUS_OK;
}

enum status staged_check_indices(struct draft *draft, struct error *err)
{
    if (draft->origin != NULL)
        TRY(check_indices_kept(draft, draft->origin, err));
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        if (!index_is_system(draft->indices.indices[i]))
            TRY(check_coverage(draft, draft->indices.indices[i], err));
    }
    return STATUS_OK;
}
