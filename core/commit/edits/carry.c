#include "core/commit/edits/carry.h"

#include "core/commit/edits/row_order.h"
#include "core/format/fragment_data.h"

#include <assert.h>
#include <inttypes.h>

static bool same_columns(struct draft *draft, const Pb__Fragment *a, const Pb__Fragment *b)
{
    return fragment_moved_fields(draft->arena, a, b, draft->schema) == NULL;
}

static bool same_values(struct draft *draft, const Pb__Fragment *a, const Pb__Fragment *b)
{
    return fragment_same_deletions(a, b) && same_columns(draft, a, b);
}

enum status carry_find_compacted(struct draft *draft, Pb__Fragment **old, struct error *err)
{
    uint64_t id = (*old)->id;
    Pb__Fragment *current, *seen;
    TRY(draft_fragment(draft, draft->head, id, &current, err));
    if (current != NULL && same_values(draft, *old, current)) {
        *old = current;
        return STATUS_OK;
    }
    const struct manifest *base;
    TRY(draft_base(draft, &base, err));
    TRY(draft_fragment(draft, base, id, &seen, err));
    if (seen == NULL) /* says whether the table ever had it */
        TRY(draft_target_fragment(draft, id, &current, err));
    if (seen == NULL || !same_values(draft, *old, seen))
        return error_conflict(err, draft_last_writer(draft, id), true,
                              "fragment %" PRIu64 " has other rows or columns than were compacted, "
                              "and had at read_version %" PRIu64,
                              id, draft->read_version);
    if (current != NULL && !same_columns(draft, seen, current))
        return error_conflict(err, draft_last_writer(draft, id), true,
                              "a column of fragment %" PRIu64 " has been rewritten since it was "
                              "compacted; do its group again, or leave that group out",
                              id);
    *old = seen;
    return STATUS_OK;
}

/* The rows that were live in `seen` and are not in `current`, which is NULL if none is left. */
static enum status find_lost(struct draft *draft, const Pb__Fragment *seen,
                             const Pb__Fragment *current, const rowset **out, struct error *err)
{
    uint64_t rows;
    TRY(draft_rows(draft, seen, &rows, err));
    const rowset *before, *after = rowset_full(draft->arena, rows);
    enum status pending = STATUS_OK;
    GATHER(pending, draft_deletions(draft, seen, &before, err));
    if (current != NULL)
        GATHER(pending, draft_deletions(draft, current, &after, err));
    TRY(pending);
    if (!roaring_bitmap_is_subset(before, after))
        return error_conflict(
            err, draft_last_writer(draft, seen->id), true,
            "deleted rows of fragment %" PRIu64 " have come back since it was compacted", seen->id);
    *out = rowset_minus(draft->arena, after, before);
    return STATUS_OK;
}

/* Adds the moves of the rows that the old fragment at position `old` has lost. */
static enum status move_lost(struct draft *draft, const Pb__RewriteGroup *group,
                             struct row_order *order, size_t old, const Pb__Fragment *current,
                             move_list *moves, struct error *err)
{
    const Pb__Fragment *seen = group->old_fragments[old];
    if (current != NULL && fragment_same_deletions(seen, current))
        return STATUS_OK;
    const rowset *lost = NULL;
    enum status pending = STATUS_OK;
    GATHER(pending, find_lost(draft, seen, current, &lost, err));
    GATHER(pending, row_order_load(order, old, err));
    TRY(pending);
    run_list runs = row_order_runs(draft->arena, lost);
    for (size_t i = 0; i < runs.count; i++) {
        if (!row_order_move(order, old, runs.items[i], moves))
            return error_set(err, STATUS_DAMAGED,
                             "fragment %" PRIu64 " deletes rows that it does not have", seen->id);
    }
    return STATUS_OK;
}

/* The group's new fragments are the last of the draft's edits and of the result's ids. `moves` are
 * in the order of their targets, as the rows kept theirs. */
static enum status delete_from_new(struct draft *draft, Pb__RewriteGroup *group,
                                   const move_list *moves, rowset *left_out, struct error *err)
{
    size_t count = group->n_new_fragments, next = 0;
    assert(draft->edits.count >= count && draft->result->fragment_ids.count >= count);
    draft->edits.count -= count;
    draft->result->fragment_ids.count -= count;
    group->n_new_fragments = 0;
    for (size_t i = 0; i < count; i++) {
        Pb__Fragment *fragment = group->new_fragments[i];
        rowset *deleted = rowset_new(draft->arena);
        for (; next < moves->count && moves->items[next].to_fragment == fragment->id; next++) {
            const struct move *move = &moves->items[next];
            roaring_bitmap_add_range(deleted, move->to_offset,
                                     (uint64_t)move->to_offset + move->length);
        }
        if (rowset_count(deleted) == fragment->physical_rows) {
            roaring_bitmap_add(left_out, (uint32_t)fragment->id);
            continue;
        }
        if (!roaring_bitmap_is_empty(deleted))
            TRY(draft_write_deletions(draft, fragment, deleted, err));
        group->new_fragments[group->n_new_fragments++] = fragment;
        draft_edit(draft, NULL, fragment);
        LIST_PUSH(draft->arena, &draft->result->fragment_ids, fragment->id);
    }
    assert(next == moves->count);
    return STATUS_OK;
}

enum status carry_deletions(struct draft *draft, Pb__RewriteGroup *group, rowset *left_out,
                            struct error *err)
{
    struct row_order *order;
    TRY(row_order_new(draft, group, &order, err));
    LIST(Pb__Fragment *) remaining = {0};
    move_list moves = {0};
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        Pb__Fragment *current;
        TRY(draft_fragment(draft, draft->head, group->old_fragments[i]->id, &current, err));
        GATHER(pending, move_lost(draft, group, order, i, current, &moves, err));
        if (current != NULL)
            LIST_PUSH(draft->arena, &remaining, current);
    }
    TRY(pending);
    TRY(delete_from_new(draft, group, &moves, left_out, err));
    group->old_fragments = remaining.items;
    group->n_old_fragments = remaining.count;
    /* Later commits rely on this, so a rewrite that fails it must not be stored. */
    return row_order_new(draft, group, &order, err);
}
