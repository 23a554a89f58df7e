/* A stored rewrite lists its old fragments as the version before it had them, and its new ones as
 * it left them. So its transaction and those fragments' deletion files say where each row went, on
 * any daemon and for as long as the request's read_version is kept. */
#include "core/commit/edits/follow.h"

#include "core/commit/edits/deletions.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* A fragment that holds some of the rows. */
struct place {
    const Pb__Fragment *fragment; /* as it was when they arrived */
    move_list moves;              /* from read_version to here; emptied when they move on */
    bool may_get_rows;            /* once pending inputs have come */
};

struct followed_rows *follow_begin(struct draft *draft)
{
    rowset *rewritten = NULL;
    for (size_t i = 0; i < draft->since.count; i++) {
        const struct change *change = draft->since.items[i];
        if (!transaction_keeps_order(change->transaction))
            continue;
        rewritten = rewritten != NULL ? rewritten : rowset_new(draft->arena);
        for (size_t j = 0; j < change->removed.count; j++)
            roaring_bitmap_add(rewritten, (uint32_t)change->removed.items[j]);
    }
    if (rewritten == NULL)
        return NULL;
    struct followed_rows *followed = NEW(draft->arena, struct followed_rows);
    followed->rewritten = rewritten;
    return followed;
}

static struct place *find_place(const struct followed_rows *followed, uint64_t id)
{
    return map_get(&followed->places_by_id, map_key_u64(&id));
}

static struct place *add_place(struct draft *draft, struct followed_rows *followed,
                               const Pb__Fragment *fragment)
{
    struct place *place = find_place(followed, fragment->id);
    if (place != NULL)
        return place;
    place = NEW(draft->arena, struct place);
    place->fragment = fragment;
    map_put(draft->arena, &followed->places_by_id, map_key_u64(&fragment->id), place);
    LIST_PUSH(draft->arena, &followed->places, place);
    return place;
}

void follow_add(struct draft *draft, struct followed_rows *followed, const Pb__Fragment *seen,
                const rowset *rows)
{
    uint32_t id = (uint32_t)seen->id;
    assert(roaring_bitmap_contains(followed->rewritten, id) && find_place(followed, id) == NULL);
    struct place *place = add_place(draft, followed, seen);
    run_list runs = row_order_runs(draft->arena, rows);
    for (size_t i = 0; i < runs.count; i++) {
        uint32_t offset = (uint32_t)runs.items[i].value;
        LIST_PUSH(draft->arena, &place->moves,
                  (struct move){id, offset, id, offset, (uint32_t)runs.items[i].length});
    }
}

/* The request chose its rows, and an update copied them, by values that may have changed. */
static enum status check_columns(struct draft *draft, const struct place *place,
                                 const Pb__Fragment *later, struct error *err)
{
    if (fragment_moved_fields(draft->arena, place->fragment, later, draft->schema) == NULL)
        return STATUS_OK;
    return error_conflict(err, draft_last_writer(draft, later->id), true,
                          "the columns of fragment %" PRIu64
                          " changed after this %s had read rows that were in it",
                          later->id, operation_name(draft->operation));
}

/* Passes the rows of the group's old fragment at position `old` on to its new fragments. */
static enum status move_on(struct draft *draft, struct followed_rows *followed,
                           const struct change *change, const struct row_order *order, size_t old,
                           struct place *place, struct error *err)
{
    move_list steps = {0};
    for (size_t i = 0; i < place->moves.count; i++) {
        const struct move *so_far = &place->moves.items[i];
        steps.count = 0;
        if (!row_order_move(order, old, (struct run){so_far->to_offset, so_far->length}, &steps))
            return error_conflict(err, change->version, true,
                                  "by version %" PRIu64 " (rewrite), some of the rows that this %s "
                                  "changes in fragment %" PRIu32 " had been deleted or updated",
                                  change->version, operation_name(draft->operation),
                                  so_far->from_fragment);
        for (size_t j = 0; j < steps.count; j++) {
            struct move move = steps.items[j];
            move.from_offset = so_far->from_offset + (move.from_offset - so_far->to_offset);
            move.from_fragment = so_far->from_fragment;
            LIST_PUSH(draft->arena, &find_place(followed, move.to_fragment)->moves, move);
        }
    }
    place->moves.count = 0;
    return STATUS_OK;
}

/* While a deletion file is pending, the rows could be in any of the new fragments. Going on as if
 * they were in all of them asks for the files of a whole chain of rewrites in one batch. */
static enum status follow_group(struct draft *draft, struct followed_rows *followed,
                                const struct change *change, const Pb__RewriteGroup *group,
                                struct error *err)
{
    struct row_order *order = NULL;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        struct place *place = find_place(followed, group->old_fragments[i]->id);
        if (place == NULL || (place->moves.count == 0 && !place->may_get_rows))
            continue;
        if (order == NULL) {
            enum status status = row_order_new(draft, group, &order, err);
            if (status == STATUS_INVALID)
                return error_conflict(err, change->version, true,
                                      "version %" PRIu64 " (rewrite) has row counts that do not "
                                      "add up, so its rows cannot be followed",
                                      change->version);
            TRY(status);
            for (size_t j = 0; j < group->n_new_fragments; j++)
                add_place(draft, followed, group->new_fragments[j]);
        }
        GATHER(pending, row_order_load(order, i, err));
        if (place->may_get_rows)
            pending = STATUS_NEEDS_INPUTS;
        if (pending != STATUS_OK)
            continue;
        TRY(check_columns(draft, place, group->old_fragments[i], err));
        TRY(move_on(draft, followed, change, order, i, place, err));
    }
    for (size_t i = 0; pending != STATUS_OK && i < group->n_new_fragments; i++)
        find_place(followed, group->new_fragments[i]->id)->may_get_rows = true;
    return pending;
}

static enum status delete_at_head(struct draft *draft, struct followed_rows *followed,
                                  const struct place *place, struct error *err)
{
    Pb__Fragment *current;
    TRY(draft_target_fragment(draft, place->fragment->id, &current, err));
    TRY(check_columns(draft, place, current, err));
    rowset *rows = rowset_new(draft->arena);
    for (size_t i = 0; i < place->moves.count; i++) {
        const struct move *move = &place->moves.items[i];
        roaring_bitmap_add_range(rows, move->to_offset, (uint64_t)move->to_offset + move->length);
        LIST_PUSH(draft->arena, &followed->moves, *move);
    }
    Pb__Fragment *fragment = CLONE(draft->arena, current);
    TRY(deletions_add_followed(draft, current, rows, &fragment, err));
    draft_edit(draft, current, fragment);
    return STATUS_OK;
}

static uint64_t address_of(uint32_t fragment_id, uint64_t offset)
{
    return ((uint64_t)fragment_id << 32) + offset;
}

static int compare_moves(const void *left, const void *right)
{
    const struct move *a = left, *b = right;
    uint64_t first = address_of(a->from_fragment, a->from_offset),
             second = address_of(b->from_fragment, b->from_offset);
    return compare_u64(&first, &second);
}

enum status follow_finish(struct draft *draft, struct followed_rows *followed, struct error *err)
{
    enum status pending = STATUS_OK;
    for (size_t i = 0; followed->places.count > 0 && i < draft->since.count; i++) {
        const struct change *change = draft->since.items[i];
        if (!transaction_keeps_order(change->transaction))
            continue;
        const Pb__Rewrite *rewrite = change->transaction->rewrite;
        for (size_t j = 0; j < rewrite->n_groups; j++)
            GATHER(pending, follow_group(draft, followed, change, rewrite->groups[j], err));
    }
    TRY(pending);
    for (size_t i = 0; i < followed->places.count; i++) {
        if (followed->places.items[i]->moves.count > 0)
            GATHER(pending, delete_at_head(draft, followed, followed->places.items[i], err));
    }
    if (followed->moves.count > 0)
        qsort(followed->moves.items, followed->moves.count, sizeof(struct move), compare_moves);
    return pending;
}

size_t follow_seek(const struct followed_rows *followed, uint32_t fragment_id, uint64_t offset)
{
    size_t low = 0, high = followed->moves.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct move *move = &followed->moves.items[middle];
        if (address_of(move->from_fragment, (uint64_t)move->from_offset + move->length) <=
            address_of(fragment_id, offset))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
