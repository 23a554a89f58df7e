/* A row's rank is its position among the live rows of its side of the group, old or new. A row
 * has the same rank on both sides. */
#include "core/commit/edits/row_order.h"

#include <assert.h>
#include <inttypes.h>

/* Live rows at consecutive offsets. */
struct stretch {
    uint64_t rank; /* of the first */
    uint32_t fragment_id, offset, length;
};

typedef LIST(struct stretch) stretch_list;

struct row_order {
    struct draft *draft;
    const Pb__RewriteGroup *group;
    uint64_t *first_ranks; /* of each old fragment */
    stretch_list *sources; /* of each old fragment, once it is loaded */
    stretch_list targets;  /* of all the new fragments, once any old one is loaded */
    bool asked_for_targets;
    enum status targets_status;
};

struct run_collector {
    struct arena *arena;
    run_list runs;
    uint64_t next; /* the first offset after the last gap */
};

static bool collect_member(uint32_t offset, void *context)
{
    struct run_collector *collector = context;
    row_ids_push(collector->arena, &collector->runs, offset, 1);
    return true;
}

static bool collect_gap(uint32_t offset, void *context)
{
    struct run_collector *collector = context;
    if (offset > collector->next)
        row_ids_push(collector->arena, &collector->runs, collector->next, offset - collector->next);
    collector->next = (uint64_t)offset + 1;
    return true;
}

static run_list runs_between(struct arena *arena, const rowset *gaps, uint64_t end)
{
    struct run_collector collector = {.arena = arena};
    roaring_iterate(gaps, collect_gap, &collector);
    if (end > collector.next)
        row_ids_push(arena, &collector.runs, collector.next, end - collector.next);
    return collector.runs;
}

run_list row_order_runs(struct arena *arena, const rowset *rows)
{
    uint64_t end = (uint64_t)roaring_bitmap_maximum(rows) + 1;
    if (2 * rowset_count(rows) > end)
        return runs_between(arena, rowset_minus(arena, rowset_full(arena, end), rows), end);
    struct run_collector collector = {.arena = arena};
    roaring_iterate(rows, collect_member, &collector);
    return collector.runs;
}

enum status row_order_count_live(struct draft *draft, const Pb__Fragment *fragment, uint64_t *out,
                                 struct error *err)
{
    uint64_t rows, deleted = fragment->deletion_file ? fragment->deletion_file->deleted_rows : 0;
    TRY(draft_rows(draft, fragment, &rows, err));
    if (fragment->deletion_file != NULL && (deleted == 0 || !manifest_is_trusted(draft->head))) {
        const rowset *deletions;
        TRY(draft_deletions(draft, fragment, &deletions, err));
        deleted = rowset_count(deletions);
    }
    *out = rows - MIN(deleted, rows);
    return STATUS_OK;
}

enum status row_order_new(struct draft *draft, const Pb__RewriteGroup *group,
                          struct row_order **out, struct error *err)
{
    struct row_order *order = *out = NEW(draft->arena, struct row_order);
    order->draft = draft;
    order->group = group;
    order->first_ranks = NEW_ARRAY(draft->arena, uint64_t, group->n_old_fragments);
    order->sources = NEW_ARRAY(draft->arena, stretch_list, group->n_old_fragments);
    uint64_t leaving = 0, arriving = 0, live = 0;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        GATHER(pending, row_order_count_live(draft, group->old_fragments[i], &live, err));
        order->first_ranks[i] = leaving;
        leaving += live;
    }
    for (size_t i = 0; i < group->n_new_fragments; i++) {
        GATHER(pending, row_order_count_live(draft, group->new_fragments[i], &live, err));
        arriving += live;
    }
    TRY(pending);
    if (leaving != arriving)
        return error_set(err, STATUS_INVALID,
                         "the new fragments of a rewrite group must hold exactly the live rows of "
                         "its old ones");
    return STATUS_OK;
}

/* Adds the fragment's live rows, and moves `*rank` past them. */
static enum status add_stretches(struct draft *draft, const Pb__Fragment *fragment, uint64_t *rank,
                                 stretch_list *stretches, struct error *err)
{
    uint64_t rows;
    const rowset *deleted;
    TRY(draft_rows(draft, fragment, &rows, err));
    TRY(draft_deletions(draft, fragment, &deleted, err));
    run_list live = runs_between(draft->arena, deleted, rows);
    for (size_t i = 0; i < live.count; i++) {
        LIST_PUSH(draft->arena, stretches,
                  (struct stretch){*rank, (uint32_t)fragment->id, (uint32_t)live.items[i].value,
                                   (uint32_t)live.items[i].length});
        *rank += live.items[i].length;
    }
    return STATUS_OK;
}

enum status row_order_load(struct row_order *order, size_t old, struct error *err)
{
    const Pb__RewriteGroup *group = order->group;
    assert(old < group->n_old_fragments && order->sources[old].count == 0);
    uint64_t rank = 0;
    for (size_t i = 0; !order->asked_for_targets && i < group->n_new_fragments; i++)
        GATHER(order->targets_status,
               add_stretches(order->draft, group->new_fragments[i], &rank, &order->targets, err));
    order->asked_for_targets = true;
    rank = order->first_ranks[old];
    TRY(add_stretches(order->draft, group->old_fragments[old], &rank, &order->sources[old], err));
    return order->targets_status;
}

/* The last stretch that starts at or before `value`, which is a rank or else an offset. */
static const struct stretch *find(const stretch_list *stretches, uint64_t value, bool is_rank)
{
    size_t low = 0, high = stretches->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct stretch *stretch = &stretches->items[middle];
        if ((is_rank ? stretch->rank : stretch->offset) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low == 0 ? NULL : &stretches->items[low - 1];
}

bool row_order_move(const struct row_order *order, size_t old, struct run offsets, move_list *moves)
{
    const struct stretch *from = find(&order->sources[old], offsets.value, false);
    if (from == NULL || offsets.value + offsets.length > (uint64_t)from->offset + from->length)
        return false;
    uint64_t rank = from->rank + (offsets.value - from->offset);
    while (offsets.length > 0) {
        const struct stretch *to = find(&order->targets, rank, true);
        if (to == NULL || rank >= to->rank + to->length)
            return false;
        uint64_t skipped = rank - to->rank, length = MIN(offsets.length, to->length - skipped);
        LIST_PUSH(order->draft->arena, moves,
                  (struct move){from->fragment_id, (uint32_t)offsets.value, to->fragment_id,
                                (uint32_t)(to->offset + skipped), (uint32_t)length});
        rank += length;
        offsets = (struct run){offsets.value + length, offsets.length - length};
    }
    return true;
}

enum status row_order_move_all(struct draft *draft, const Pb__RewriteGroup *group, move_list *moves,
                               struct error *err)
{
    struct row_order *order;
    TRY(row_order_new(draft, group, &order, err));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++)
        GATHER(pending, row_order_load(order, i, err));
    TRY(pending);
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        for (size_t j = 0; j < order->sources[i].count; j++) {
            const struct stretch *live = &order->sources[i].items[j];
            if (!row_order_move(order, i, (struct run){live->offset, live->length}, moves))
                return error_set(err, STATUS_DAMAGED,
                                 "fragment %" PRIu32 " has more live rows than it counts",
                                 live->fragment_id);
        }
    }
    return STATUS_OK;
}
