/* A manifest records only the largest id, so reservations are looked up in the history. Going back
 * from the head, an id is free if its reservation turns up before any version that removed a
 * fragment with that id. It is not in the head, or the fragment would not be new. */
#include "core/commit/checks/fragment_ids.h"

#include <assert.h>
#include <inttypes.h>

enum { first_batch_versions = 4, lookback_versions_max = 100000 };

static enum status refuse(uint32_t id, const char *why, struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "fragment id %" PRIu32 " %s; give a new fragment the id 0, or an unused one "
                     "from reserve_fragments",
                     id, why);
}

/* Takes the ids that `change` reserved out of `open`, and refuses those that it rules out. */
static enum status step_back(struct draft *draft, const struct change *change, rowset *open,
                             struct error *err)
{
    uint32_t largest = roaring_bitmap_maximum(open);
    if (largest >= change->next_fragment_id)
        return refuse(largest, "was not reserved", err);
    for (size_t i = 0; i < change->removed.count; i++) {
        if (roaring_bitmap_contains(open, (uint32_t)change->removed.items[i]))
            return refuse((uint32_t)change->removed.items[i],
                          arena_printf(draft->arena,
                                       "belonged to a fragment that version %" PRIu64 " removed",
                                       change->version),
                          err);
    }
    /* These remove fragments without naming them. */
    if (change->operation == OPERATION_UNKNOWN ||
        operation_type_of(change->operation)->effects &
            (EFFECT_REPLACES_TABLE | EFFECT_COPIES_VERSION))
        return refuse(largest,
                      arena_printf(draft->arena,
                                   "has not been reserved since version %" PRIu64 " (%s)",
                                   change->version, change_operation_name(change)),
                      err);
    if (change->operation == OPERATION_RESERVE) {
        uint64_t end = change->next_fragment_id;
        roaring_bitmap_remove_range(open, end - MIN(end, change->transaction->reserve->count), end);
    }
    return STATUS_OK;
}

/* Asks for as many older versions as have been read, so that a long search takes few rounds. */
static enum status ask_for_older(struct draft *draft, uint64_t version)
{
    uint64_t count = MAX(first_batch_versions, draft->head->version - version);
    for (uint64_t back = 1; back < MIN(count, version); back++) {
        const struct change *change;
        struct error ignored; /* the search reports it, if it gets that far */
        (void)!inputs_change(draft->context->inputs, version - back, &change, &ignored);
    }
    return STATUS_NEEDS_INPUTS;
}

static enum status find_reservations(struct draft *draft, rowset *open, struct error *err)
{
    for (uint64_t version = draft->head->version; !roaring_bitmap_is_empty(open); version--) {
        const struct change *change;
        enum status status = version == 0 || draft->head->version - version >= lookback_versions_max
                                 ? STATUS_NOT_FOUND
                                 : inputs_change(draft->context->inputs, version, &change, err);
        if (status == STATUS_NEEDS_INPUTS)
            return ask_for_older(draft, version);
        if (status == STATUS_NOT_FOUND)
            return error_conflict(err, draft->head->version, true,
                                  "no version that is still kept reserved fragment id %" PRIu32
                                  "; reserve another, or give the fragment the id 0",
                                  roaring_bitmap_minimum(open));
        TRY(status);
        TRY(step_back(draft, change, open, err));
    }
    return STATUS_OK;
}

enum status fragment_ids_check(struct draft *draft, struct error *err)
{
    if (draft->origin == NULL)
        return STATUS_OK;
    assert(draft->origin == draft->head);
    uint64_t first_fresh = manifest_next_fragment_id(draft->head);
    rowset *open = NULL;
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before != NULL || edit->id >= first_fresh)
            continue;
        open = open != NULL ? open : rowset_new(draft->arena);
        roaring_bitmap_add(open, edit->id);
    }
    return open == NULL ? STATUS_OK : find_reservations(draft, open, err);
}
