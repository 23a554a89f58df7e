#include "core/commit/assignment/step.h"
#include "core/commit/edits/follow.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* More would bloat the transaction, which every later commit may have to read. */
enum { recorded_runs_max = 2048 };

/* The rows that are live at the head and not afterwards. */
static enum status find_removed(struct step *step, struct row_map *out, struct error *err)
{
    struct draft *draft = step->draft;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before == NULL ||
            (edit->after != NULL && fragment_same_deletions(edit->before, edit->after)))
            continue;
        const rowset *before, *after = rowset_full(step->arena, edit->before->physical_rows);
        GATHER(pending, draft_deletions(draft, edit->before, &before, err));
        if (edit->after != NULL)
            GATHER(pending, draft_deletions(draft, edit->after, &after, err));
        if (pending == STATUS_OK)
            row_map_add(step->arena, out, edit->id, rowset_minus(step->arena, after, before));
    }
    return pending;
}

static struct placer new_fragments(struct step *step)
{
    const edit_list *edits = &step->draft->edits;
    LIST(Pb__Fragment *) targets = {0};
    for (size_t i = 0; i < edits->count; i++) {
        if (edits->items[i].before == NULL)
            LIST_PUSH(step->arena, &targets, edits->items[i].after);
    }
    return (struct placer){step->arena, &step->moves, targets.items, targets.count, 0, 0};
}

static enum status refuse_stray(uint32_t fragment_id, uint32_t offset, struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "source_rows: row %" PRIu32 " of fragment %" PRIu32
                     " is not a live row that this commit removes",
                     offset, fragment_id);
}

static enum status refuse_strays(struct step *step, const struct row_map *removed,
                                 uint32_t fragment_id, const rowset *rows, struct error *err)
{
    const rowset *gone = row_map_get(removed, fragment_id);
    const rowset *strays = gone == NULL ? rows : rowset_minus(step->arena, rows, gone);
    return roaring_bitmap_is_empty(strays)
               ? STATUS_OK
               : refuse_stray(fragment_id, roaring_bitmap_minimum(strays), err);
}

static enum status place_set(struct step *step, const struct row_map *removed,
                             const struct source *source, struct placer *placer, struct error *err)
{
    const rowset *rows =
        source->rows != NULL ? source->rows : row_map_get(removed, source->fragment_id);
    if (rows == NULL)
        return error_set(err, STATUS_INVALID,
                         "source_rows: this commit removes no row of fragment %" PRIu32,
                         source->fragment_id);
    TRY(refuse_strays(step, removed, source->fragment_id, rows, err));
    run_list runs = row_order_runs(step->arena, rows);
    for (size_t i = 0; i < runs.count; i++)
        placer_move(placer, source->fragment_id, runs.items[i].value, runs.items[i].length);
    return STATUS_OK;
}

/* Places rows of a fragment that has been compacted, from where the request has followed them to.
 */
static enum status place_followed_run(const struct followed_rows *followed, uint32_t fragment_id,
                                      struct run offsets, struct placer *placer, struct error *err)
{
    for (size_t at = follow_seek(followed, fragment_id, offsets.value); offsets.length > 0; at++) {
        const struct move *move = at < followed->moves.count ? &followed->moves.items[at] : NULL;
        if (move == NULL || move->from_fragment != fragment_id || move->from_offset > offsets.value)
            return refuse_stray(fragment_id, (uint32_t)offsets.value, err);
        uint64_t skipped = offsets.value - move->from_offset;
        uint64_t length = MIN(offsets.length, move->length - skipped);
        placer_move(placer, move->to_fragment, move->to_offset + skipped, length);
        offsets = (struct run){offsets.value + length, offsets.length - length};
    }
    return STATUS_OK;
}

static enum status place_followed(struct step *step, const struct source *source,
                                  struct placer *placer, struct error *err)
{
    const struct followed_rows *followed = step->draft->followed;
    uint32_t id = source->fragment_id;
    run_list runs = {0};
    if (source->kind == SOURCE_RUN) {
        row_ids_push(step->arena, &runs, source->offset, source->length);
    } else if (source->rows != NULL) {
        runs = row_order_runs(step->arena, source->rows);
    } else {
        for (size_t at = follow_seek(followed, id, 0);
             at < followed->moves.count && followed->moves.items[at].from_fragment == id; at++)
            row_ids_push(step->arena, &runs, followed->moves.items[at].from_offset,
                         followed->moves.items[at].length);
    }
    for (size_t i = 0; i < runs.count; i++)
        TRY(place_followed_run(followed, id, runs.items[i], placer, err));
    return STATUS_OK;
}

static enum status place_as_told(struct step *step, const struct row_map *removed,
                                 struct placer *placer, struct error *err)
{
    const source_list *sources = step->request->sources;
    const struct followed_rows *followed = step->draft->followed;
    for (size_t i = 0; i < sources->count && placer->surplus == 0; i++) {
        const struct source *source = &sources->items[i];
        if (source->kind != SOURCE_INSERTED && followed != NULL &&
            roaring_bitmap_contains(followed->rewritten, source->fragment_id))
            TRY(place_followed(step, source, placer, err));
        else if (source->kind == SOURCE_SET)
            TRY(place_set(step, removed, source, placer, err));
        else if (source->kind == SOURCE_RUN)
            placer_move(placer, source->fragment_id, source->offset, source->length);
        else if (step->draft->operation == OPERATION_UPDATE)
            placer_skip(placer, source->length);
        else
            return error_set(err, STATUS_INVALID, "source_rows: a rewrite inserts no rows");
    }
    if (!placer_is_even(placer))
        return error_set(err, STATUS_INVALID,
                         "source_rows lists %s rows than the new fragments hold; it must account "
                         "for each of them, with null for an inserted row",
                         placer->surplus > 0 ? "more" : "fewer");
    return STATUS_OK;
}

/* Removed rows with consecutive ids at consecutive offsets. */
struct id_span {
    uint64_t first_id, length; /* the id comes first, for compare_u64 */
    uint32_t fragment_id, offset;
};

typedef LIST(struct id_span) span_list;

static enum status add_spans(struct step *step, const struct fragment_rows *removed,
                             span_list *spans, struct error *err)
{
    const Pb__Fragment *fragment = step_edit(step, removed->id)->before;
    run_list ids, offsets = row_order_runs(step->arena, removed->rows);
    if (row_ids_decode(step->arena, wire_bytes(fragment->row_ids), fragment->physical_rows, &ids,
                       err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "fragment %" PRIu32, removed->id);
    uint64_t ids_start = 0; /* the offset of ids.items[i] */
    for (size_t i = 0, o = 0; i < ids.count && o < offsets.count;) {
        uint64_t ids_end = ids_start + ids.items[i].length;
        uint64_t offsets_end = offsets.items[o].value + offsets.items[o].length;
        uint64_t first = MAX(ids_start, offsets.items[o].value), end = MIN(ids_end, offsets_end);
        if (first < end)
            LIST_PUSH(step->arena, spans,
                      (struct id_span){ids.items[i].value + (first - ids_start), end - first,
                                       removed->id, (uint32_t)first});
        if (offsets_end <= ids_end) {
            o++;
        } else {
            ids_start = ids_end;
            i++;
        }
    }
    return STATUS_OK;
}

static int compare_id_to_span(const void *key, const void *item)
{
    uint64_t id = *(const uint64_t *)key;
    const struct id_span *span = item;
    return id < span->first_id ? -1 : id - span->first_id >= span->length;
}

static enum status place_ids(const struct step *step, const span_list *spans, struct run ids,
                             struct placer *placer, struct error *err)
{
    while (ids.length > 0 && ids.value < step->draft->head->header->next_row_id) {
        const struct id_span *span = spans->count == 0
                                         ? NULL
                                         : bsearch(&ids.value, spans->items, spans->count,
                                                   sizeof(*span), compare_id_to_span);
        if (span == NULL)
            return error_set(err, STATUS_INVALID,
                             "a new fragment has the row id %" PRIu64
                             ", which belongs to no row that this commit removes",
                             ids.value);
        uint64_t skipped = ids.value - span->first_id;
        uint64_t length = MIN(ids.length, span->length - skipped);
        placer_move(placer, span->fragment_id, span->offset + skipped, length);
        ids = (struct run){ids.value + length, ids.length - length};
    }
    placer_skip(placer, ids.length);
    return STATUS_OK;
}

static enum status place_by_row_id(struct step *step, const struct row_map *removed,
                                   struct placer *placer, struct error *err)
{
    span_list spans = {0};
    for (size_t i = 0; i < removed->fragments.count; i++)
        TRY(add_spans(step, removed->fragments.items[i], &spans, err));
    if (spans.count > 0)
        qsort(spans.items, spans.count, sizeof(*spans.items), compare_u64);

    const struct placer start = *placer;
    for (size_t i = 0; i < start.target_count; i++) {
        const Pb__Fragment *target = start.targets[i];
        run_list ids;
        TRY(row_ids_decode(step->arena, wire_bytes(target->row_ids), target->physical_rows, &ids,
                           err));
        for (size_t r = 0; r < ids.count; r++)
            TRY(place_ids(step, &spans, ids.items[r], placer, err));
        placer_skip(placer, target->physical_rows - runs_length(&ids));
    }
    return STATUS_OK;
}

static enum status check_sources(struct step *step, const struct row_map *removed,
                                 struct error *err)
{
    uint64_t moved = 0, distinct = 0;
    for (size_t i = 0; i < step->moves.count; i++)
        moved += step->moves.items[i].length;
    for (size_t i = 0; i < step->left.fragments.count; i++) {
        const struct fragment_rows *left = step->left.fragments.items[i];
        TRY(refuse_strays(step, removed, left->id, left->rows, err));
        distinct += rowset_count(left->rows);
    }
    if (moved != distinct)
        return error_set(err, STATUS_INVALID,
                         "the new fragments have %" PRIu64 " moved rows from only %" PRIu64
                         " sources; no row may be named twice",
                         moved, distinct);
    return STATUS_OK;
}

static enum status compact_in_order(struct step *step, move_list *moves, struct error *err)
{
    const Pb__Rewrite *rewrite = step->draft->transaction->rewrite;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < rewrite->n_groups; i++)
        GATHER(pending, row_order_move_all(step->draft, rewrite->groups[i], moves, err));
    return pending;
}

static enum status accept_unknown_sources(struct step *step, const struct row_map *removed,
                                          struct error *err)
{
    TRY(writes_cover_tracked(step, &step->sources_unknown, err));
    if (!step->sources_unknown)
        return error_in_field(err, STATUS_INVALID, step->fields.items[0].field->path,
                              "its assignment is tracked, and this update removes and adds rows "
                              "without saying where the new ones came from; give source_rows and "
                              "written_fields");
    step->left = *removed;
    return STATUS_OK;
}

static void record_moves(struct step *step, const move_list *in_order)
{
    const move_list *moves = &step->moves;
    if (in_order->count > 0 && in_order->count == moves->count &&
        memcmp(in_order->items, moves->items, moves->count * sizeof(struct move)) == 0) {
        step->record.moved_in_order = true;
    } else if (!step->sources_unknown && moves->count <= recorded_runs_max) {
        moves_encode(step->arena, moves, &step->record);
    } else {
        step->record.moved_away = row_map_encode(step->arena, &step->left);
        step->record.n_moved_away = step->left.fragments.count;
    }
}

enum status sources_trace(struct step *step, struct error *err)
{
    struct draft *draft = step->draft;
    if (draft->operation != OPERATION_UPDATE && draft->operation != OPERATION_REWRITE)
        return STATUS_OK;
    struct placer placer = new_fragments(step);
    if (placer.target_count == 0 && step->request->sources == NULL)
        return STATUS_OK;
    struct row_map removed = {0};
    TRY(find_removed(step, &removed, err));

    move_list in_order = {0};
    if (draft->operation == OPERATION_REWRITE)
        TRY(compact_in_order(step, &in_order, err));
    if (step->request->sources != NULL)
        TRY(place_as_told(step, &removed, &placer, err));
    else if (draft_has_stable_row_ids(draft) && !transaction_keeps_order(draft->transaction))
        TRY(place_by_row_id(step, &removed, &placer, err));
    else if (draft->operation == OPERATION_REWRITE)
        step->moves = in_order;
    else if (removed.fragments.count > 0)
        TRY(accept_unknown_sources(step, &removed, err));

    if (!step->sources_unknown) {
        step->left = moves_sources(step->arena, &step->moves);
        step->arrived = moves_targets(step->arena, &step->moves);
        TRY(check_sources(step, &removed, err));
    }
    record_moves(step, &in_order);
    return STATUS_OK;
}
