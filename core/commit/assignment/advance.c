#include "core/commit/assignment/advance.h"

#include "core/commit/assignment/step.h"
#include "core/format/features.h"

#include <assert.h>
#include <inttypes.h>

/* Without a read_version nothing can be followed, and a deleted row may be one that moved. */
static enum status refuse_deleted(struct step *step, const char *field,
                                  const struct selected_rows *selected, struct error *err)
{
    Pb__Fragment *fragment;
    const rowset *deleted;
    TRY(draft_fragment(step->draft, step->draft->head, selected->fragment_id, &fragment, err));
    TRY(draft_deletions(step->draft, fragment, &deleted, err));
    const rowset *gone = rowset_common(step->arena, deleted, selected->rows);
    if (roaring_bitmap_is_empty(gone))
        return STATUS_OK;
    return error_in_field(err, STATUS_INVALID, field,
                          "row %" PRIu32 " of fragment %" PRIu32
                          " is deleted or has moved; give the read_version that the rows are from",
                          roaring_bitmap_minimum(gone), selected->fragment_id);
}

static enum status find_selected(struct step *step, const struct invalidation *invalidation,
                                 const char *field, struct row_map *rows, struct error *err)
{
    const struct manifest *base;
    TRY(draft_base(step->draft, &base, err));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < invalidation->selected.count; i++) {
        const struct selected_rows *selected = &invalidation->selected.items[i];
        const struct fragment_entry *entry =
            fragments_find(&base->fragments, selected->fragment_id);
        if (entry == NULL)
            return error_in_field(err, STATUS_INVALID, field,
                                  "version %" PRIu64 " has no fragment %" PRIu32, base->version,
                                  selected->fragment_id);
        if (selected->rows != NULL && !rowset_below(selected->rows, entry->physical_rows))
            return error_in_field(err, STATUS_INVALID, field,
                                  "offset %" PRIu32 " is out of range for fragment %" PRIu32
                                  ", which has %" PRIu32 " rows",
                                  roaring_bitmap_maximum(selected->rows), entry->id,
                                  entry->physical_rows);
        if (step->draft->read_version == 0 && selected->rows != NULL && entry->has_deletions)
            GATHER(pending, refuse_deleted(step, field, selected, err));
        row_map_add(step->arena, rows, entry->id,
                    selected->rows != NULL ? selected->rows
                                           : rowset_full(step->arena, entry->physical_rows));
    }
    TRY(pending);
    TRY(history_follow_rows(step, rows, err));
    moves_carry(step->arena, &step->moves, rows, rows);
    return STATUS_OK;
}

static enum status invalidate(struct step *step, const struct invalidation *invalidation,
                              struct error *err)
{
    struct tracked *tracked;
    TRY(tracked_require(step, invalidation->field, &tracked, err));
    const char *field = tracked->field->path;
    if (tracked->is_written || tracked->starts != NULL)
        return error_in_field(
            err, STATUS_INVALID, field, "one commit cannot both %s and invalidate it%s",
            tracked->is_written ? "write" : "start to track",
            tracked->is_written ? "; if the new files only copy it, say so with written_fields"
                                : "");
    struct row_map found = {0}, rows = {0};
    if (invalidation->scope == SCOPE_SELECTED)
        TRY(find_selected(step, invalidation, field, &found, err));
    else if (invalidation->scope == SCOPE_WRITTEN)
        TRY(writes_rows(step, field, &found, err));
    else
        tracked->stored = NULL;
    for (size_t i = 0; i < found.fragments.count; i++) {
        const struct fragment_rows *fragment = found.fragments.items[i];
        if (step_rows(step, fragment->id) > 0)
            row_map_add(step->arena, &rows, fragment->id, fragment->rows);
    }
    row_map_add_all(step->arena, &tracked->cleared, &rows);

    Pb__Invalidation *record = wire_new(step->arena, &pb__invalidation__descriptor);
    record->field_id = tracked->field->id;
    record->everywhere = invalidation->scope == SCOPE_EVERYWHERE;
    record->fragments = row_map_encode(step->arena, &rows);
    record->n_fragments = rows.fragments.count;
    WIRE_APPEND(step->arena, &step->record, invalidations, record);
    return STATUS_OK;
}

/* Moved rows take the state that they have at the head, not the one that the request saw. */
static enum status carry(struct step *step, struct tracked *tracked, struct error *err)
{
    if (step->moves.count == 0 || tracked->stored == NULL || tracked->moved_rows_written)
        return STATUS_OK;
    struct state_source source = step_source(step);
    struct state state;
    TRY(state_load(&source, tracked->stored->root, tracked->field->path, &state, err));
    struct row_map assigned = {0};
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < step->left.fragments.count; i++) {
        const struct fragment_edit *edit = step_edit(step, step->left.fragments.items[i]->id);
        const rowset *rows;
        GATHER(pending, state_rows(&source, &state, edit->id, (uint32_t)edit->before->physical_rows,
                                   &rows, err));
        if (pending == STATUS_OK)
            row_map_add(step->arena, &assigned, edit->id, rows);
    }
    TRY(pending);
    moves_carry(step->arena, &step->moves, &assigned, &tracked->assigned);
    return STATUS_OK;
}

/* Moves go on record even when there are none, since no record means that they are unknown. */
static void keep_record(struct step *step)
{
    struct draft *draft = step->draft;
    if (step->record.n_invalidations > 0 || step->record.n_casts > 0 ||
        draft->operation == OPERATION_UPDATE || draft->operation == OPERATION_REWRITE)
        draft->transaction->assignment = CLONE(step->arena, &step->record);
}

/* All that the request does to the tracked fields, short of writing it. */
static enum status work_out(struct step *step, struct error *err)
{
    TRY(tracked_bind(step, err));
    if (step->fields.count > 0) {
        TRY(sources_trace(step, err));
        TRY(writes_collect(step, err));
    }
    for (size_t i = 0; i < step->request->invalidations.count; i++)
        TRY(invalidate(step, &step->request->invalidations.items[i], err));
    TRY(history_check_fresh(step, err));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < step->fields.count; i++)
        GATHER(pending, carry(step, &step->fields.items[i], err));
    return pending;
}

enum status assignment_take_update(struct draft *draft, const struct step **out, struct error *err)
{
    *out = NULL;
    if (draft->header.n_assignments == 0)
        return STATUS_OK;
    TRY(features_require(FEATURE_FIELD_ASSIGNMENT, draft->request->features, err));
    /* No two members move the same row, so each is worked out as if it were alone. */
    const edit_list all = draft->edits;
    size_t own = all.count - draft->first_edit;
    draft->edits = (edit_list){own == 0 ? NULL : all.items + draft->first_edit, own, own};
    struct step step = step_begin(draft);
    enum status status = work_out(&step, err);
    draft->edits = all;
    *out = CLONE(draft->arena, &step);
    return status;
}

/* Makes one step of those that assignment_take_update gave for the members. */
static enum status join_updates(struct step *step, struct error *err)
{
    TRY(tracked_bind(step, err));
    struct row_map away = {0};
    for (size_t m = 0; m < step->draft->members.count; m++) {
        const struct step *own = step->draft->members.items[m].step;
        assert(own != NULL && own->fields.count == step->fields.count);
        for (size_t i = 0; i < step->fields.count; i++) {
            assert(own->fields.items[i].cleared.fragments.count == 0);
            row_map_add_all(step->arena, &step->fields.items[i].assigned,
                            &own->fields.items[i].assigned);
        }
        if (own->record.n_moved_away > 0)
            row_map_add_all(step->arena, &away, &own->left);
        for (size_t i = 0; own->record.n_moved_away == 0 && i < own->moves.count; i++)
            LIST_PUSH(step->arena, &step->moves, own->moves.items[i]);
    }
    moves_encode(step->arena, &step->moves, &step->record);
    step->record.moved_away = row_map_encode(step->arena, &away);
    step->record.n_moved_away = away.fragments.count;
    return STATUS_OK;
}

enum status assignment_advance(struct draft *draft, struct error *err)
{
    const struct assignment_request *request = draft->request->assignment;
    if (request == NULL && draft->header.n_assignments == 0)
        return STATUS_OK;
    if (draft->header.n_assignments > 0 || request->track.count > 0)
        TRY(features_require(FEATURE_FIELD_ASSIGNMENT, draft->request->features, err));
    if (draft_does(draft, EFFECT_COPIES_VERSION))
        return STATUS_OK;

    struct step step = step_begin(draft);
    TRY(draft->members.items[0].step != NULL ? join_updates(&step, err) : work_out(&step, err));
    TRY(state_write(&step, err));
    if (step.fields.count > 0)
        keep_record(&step);
    return STATUS_OK;
}
