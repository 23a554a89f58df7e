#include "core/commit/assignment/step.h"
#include "core/history/transaction.h"

#include <inttypes.h>
#include <stdio.h>

enum { computed_from_versions_max = 10000, no_field = -1 };

static const Pb__AssignmentChange *record_of(const struct change *change)
{
    return change->transaction == NULL ? NULL : change->transaction->assignment;
}

/* The id after a change of the field that had `id` before it; with `backwards`, the reverse. */
static int32_t through_casts(const struct change *change, int32_t id, bool backwards)
{
    const Pb__AssignmentChange *record = record_of(change);
    for (size_t i = 0; record != NULL && i < record->n_casts; i++) {
        const Pb__FieldCast *cast = record->casts[i];
        if (id == (backwards ? cast->to_id : cast->from_id))
            return backwards ? cast->from_id : cast->to_id;
    }
    return id;
}

enum status history_follow_field(const struct step *step, const struct field *field, int32_t *out,
                                 struct error *err)
{
    *out = field->id;
    for (size_t i = 0; i < step->draft->since.count; i++) {
        const struct change *change = step->draft->since.items[i];
        *out = through_casts(change, *out, false);
        if (change_lacks_field(change, *out))
            return error_conflict(err, change->version, true,
                                  "version %" PRIu64 " dropped or replaced field \"%s\"",
                                  change->version, field->path);
    }
    return STATUS_OK;
}

bool history_moves_rows(const struct change *change)
{
    if (change->transaction == NULL)
        return true;
    return change->operation == OPERATION_REWRITE ||
           (change->operation == OPERATION_UPDATE &&
            change->transaction->update->n_new_fragments > 0);
}

static enum status unreadable(const struct change *change, struct error *err)
{
    return error_set(err, STATUS_DAMAGED,
                     "the transaction of version %" PRIu64 " has a malformed assignment record",
                     change->version);
}

static enum status lost_track(const struct change *change, uint32_t fragment_id, struct error *err)
{
    return error_conflict(err, change->version, true,
                          "version %" PRIu64 " moved invalidated rows out of fragment %" PRIu32
                          ", and they cannot be followed",
                          change->version, fragment_id);
}

static bool group_has_any(const Pb__RewriteGroup *group, const struct row_map *rows)
{
    for (size_t i = 0; i < group->n_old_fragments; i++) {
        if (row_map_get(rows, (uint32_t)group->old_fragments[i]->id) != NULL)
            return true;
    }
    return false;
}

static enum status recorded_moves(struct step *step, const struct change *change,
                                  const struct row_map *rows, move_list *moves, struct error *err)
{
    const Pb__AssignmentChange *record = record_of(change);
    if (!record->moved_in_order)
        return moves_decode(step->arena, record, moves) ? STATUS_OK : unreadable(change, err);
    if (change->operation != OPERATION_REWRITE)
        return unreadable(change, err);
    const Pb__Rewrite *rewrite = change->transaction->rewrite;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < rewrite->n_groups; i++) {
        if (group_has_any(rewrite->groups[i], rows))
            GATHER(pending, row_order_move_all(step->draft, rewrite->groups[i], moves, err));
    }
    return pending;
}

/* The old addresses stay in the map, where they name deleted rows or none. */
static enum status follow(struct step *step, const struct change *change, struct row_map *rows,
                          struct error *err)
{
    if (rows->fragments.count == 0 || !history_moves_rows(change))
        return STATUS_OK;
    const Pb__AssignmentChange *record = record_of(change);
    struct row_map away = {0};
    if (record != NULL && row_map_decode(step->arena, record->moved_away, record->n_moved_away,
                                         &away, err) != STATUS_OK)
        return unreadable(change, err);
    for (size_t i = 0; i < rows->fragments.count; i++) {
        const struct fragment_rows *ours = rows->fragments.items[i];
        const rowset *gone = row_map_get(&away, ours->id);
        if (record == NULL ? change->transaction == NULL || change_touches(change, ours->id)
                           : gone != NULL && roaring_bitmap_and_cardinality(gone, ours->rows) > 0)
            return lost_track(change, ours->id, err);
    }
    if (record == NULL)
        return STATUS_OK;
    move_list moves = {0};
    TRY(recorded_moves(step, change, rows, &moves, err));
    moves_carry(step->arena, &moves, rows, rows);
    return STATUS_OK;
}

enum status history_follow_rows(struct step *step, struct row_map *rows, struct error *err)
{
    for (size_t i = 0; i < step->draft->since.count; i++)
        TRY(follow(step, step->draft->since.items[i], rows, err));
    return STATUS_OK;
}

/* The versions whose invalidations the written values did not see, oldest first. */
struct unseen {
    LIST(const struct change *) changes;
    uint64_t after;
};

static enum status gather_unseen(struct step *step, struct unseen *out, struct error *err)
{
    struct draft *draft = step->draft;
    uint64_t read = draft->read_version != 0 ? draft->read_version : draft->head->version;
    out->after = step->request->computed_from != 0 ? step->request->computed_from : read;
    if (out->after > read)
        return error_set(err, STATUS_INVALID,
                         "computed_from: expected at most read_version, %" PRIu64
                         ", found %" PRIu64,
                         read, out->after);
    if (read - out->after > computed_from_versions_max)
        return error_conflict(err, read, true,
                              "the values were computed more than %d versions ago, too many to "
                              "search for invalidations",
                              computed_from_versions_max);
    enum status pending = STATUS_OK;
    for (uint64_t version = out->after + 1; version <= read; version++) {
        const struct change *change = NULL;
        enum status status = inputs_change(draft->context->inputs, version, &change, err);
        if (status == STATUS_NOT_FOUND)
            return error_conflict(
                err, version, true,
                "version %" PRIu64 " is gone, and may have invalidated these rows", version);
        GATHER(pending, status);
        LIST_PUSH(step->arena, &out->changes, change);
    }
    TRY(pending);
    for (size_t i = 0; i < draft->since.count; i++)
        LIST_PUSH(step->arena, &out->changes, draft->since.items[i]);
    for (size_t i = 0; i < out->changes.count; i++) {
        const struct change *change = out->changes.items[i];
        if (change->transaction == NULL || change->operation == OPERATION_OVERWRITE ||
            change->operation == OPERATION_RESTORE)
            return error_conflict(err, change->version, true,
                                  "version %" PRIu64 " (%s) came after the values were computed",
                                  change->version, change_operation_name(change));
    }
    return STATUS_OK;
}

/* Sets `*found`, and the first such row, if `stale` has a live row that the commit overwrites. */
static enum status find_stale(struct step *step, const struct tracked *tracked,
                              const struct row_map *stale, bool *found, uint64_t *address,
                              struct error *err)
{
    *found = false;
    for (size_t i = 0; i < stale->fragments.count && !*found; i++) {
        uint32_t id = stale->fragments.items[i]->id;
        const rowset *written = row_map_get(&tracked->overwritten, id), *deleted;
        if (written == NULL)
            continue;
        const rowset *both = rowset_common(step->arena, written, stale->fragments.items[i]->rows);
        if (roaring_bitmap_is_empty(both))
            continue;
        TRY(draft_deletions(step->draft, step_edit(step, id)->before, &deleted, err));
        both = rowset_minus(step->arena, both, deleted);
        *found = !roaring_bitmap_is_empty(both);
        *address = (uint64_t)id << 32 | roaring_bitmap_minimum(both);
    }
    return STATUS_OK;
}

static enum status refuse_stale(const struct tracked *tracked, const struct unseen *unseen,
                                uint64_t version, const char *rows, struct error *err)
{
    error_conflict(err, version, true,
                   "field \"%s\" was invalidated in %s after version %" PRIu64
                   ", from which this commit's values were computed",
                   tracked->field->path, rows, unseen->after);
    snprintf(err->field, sizeof(err->field), "%s", tracked->field->path);
    return STATUS_CONFLICT;
}

/* Stale rows are followed as far as read_version, and then through the rewrites that the commit
 * itself follows its rows through. Any other later move of one of its rows is a conflict anyway. */
static enum status check_field(struct step *step, const struct tracked *tracked,
                               const struct unseen *unseen, struct error *err)
{
    size_t count = unseen->changes.count;
    int32_t *ids = NEW_ARRAY(step->arena, int32_t, count), id = tracked->stored->field_id;
    for (size_t i = count; i-- > 0;) {
        ids[i] = id = change_lacks_field(unseen->changes.items[i], id) ? no_field : id;
        id = through_casts(unseen->changes.items[i], id, true);
    }

    struct row_map stale = {0};
    uint64_t newest = 0;
    for (size_t i = 0; i < count; i++) {
        const struct change *change = unseen->changes.items[i];
        if (i < count - step->draft->since.count || transaction_keeps_order(change->transaction))
            TRY(follow(step, change, &stale, err));
        const Pb__AssignmentChange *record = record_of(change);
        for (size_t n = 0; record != NULL && n < record->n_invalidations; n++) {
            const Pb__Invalidation *done = record->invalidations[n];
            if (done->field_id != ids[i])
                continue;
            newest = change->version;
            if (done->everywhere)
                return refuse_stale(tracked, unseen, newest, "every row", err);
            if (row_map_decode(step->arena, done->fragments, done->n_fragments, &stale, err) !=
                STATUS_OK)
                return unreadable(change, err);
        }
    }
    bool found;
    uint64_t address = 0;
    TRY(find_stale(step, tracked, &stale, &found, &address, err));
    if (!found)
        return STATUS_OK;
    return refuse_stale(tracked, unseen, newest,
                        arena_printf(step->arena, "row %" PRIu32 " of fragment %" PRIu32,
                                     (uint32_t)address, (uint32_t)(address >> 32)),
                        err);
}

enum status history_check_fresh(struct step *step, struct error *err)
{
    struct unseen unseen = {0};
    for (size_t i = 0; i < step->fields.count; i++) {
        const struct tracked *tracked = &step->fields.items[i];
        if (tracked->stored == NULL || tracked->overwritten.fragments.count == 0)
            continue;
        if (unseen.after == 0)
            TRY(gather_unseen(step, &unseen, err));
        TRY(check_field(step, tracked, &unseen, err));
    }
    return STATUS_OK;
}
