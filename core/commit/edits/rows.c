#include "core/commit/edits/rows.h"

#include "core/commit/edits/columns.h"
#include "core/commit/edits/deletions.h"
#include "core/commit/edits/follow.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* The fragment as the writer saw it. A deletion file records the version that it was made from,
 * which counts if read_version claims a later one. */
static enum status find_seen(struct draft *draft, uint64_t id, const Pb__Fragment *requested,
                             Pb__Fragment **out, struct error *err)
{
    const struct manifest *base;
    TRY(draft_base(draft, &base, err));
    TRY(draft_fragment(draft, base, id, out, err));
    if (*out == NULL)
        return error_set(err, STATUS_INVALID,
                         "fragment %" PRIu64 " did not exist yet at read_version %" PRIu64, id,
                         draft->read_version);
    if (requested == NULL || requested->deletion_file == NULL ||
        fragment_same_deletions(requested, *out))
        return STATUS_OK;
    uint64_t made_from = requested->deletion_file->read_version;
    if (made_from == 0 || made_from >= base->version)
        return STATUS_OK;
    Pb__Fragment *earlier;
    enum status status = inputs_manifest(draft->context->inputs, made_from, &base, err);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    TRY(draft_fragment(draft, base, id, &earlier, err));
    *out = earlier != NULL ? earlier : *out;
    return STATUS_OK;
}

static int compare_written(const void *left, const void *right)
{
    const Pb__FragmentBitmap *const *a = left, *const *b = right;
    return compare_u64(&(*a)->fragment_id, &(*b)->fragment_id);
}

enum status rows_check_written(struct draft *draft, Pb__Update *update, struct error *err)
{
    if (update->n_written_rows == 0)
        return STATUS_OK;
    qsort(update->written_rows, update->n_written_rows, sizeof(*update->written_rows),
          compare_written);
    struct map updated = {0};
    for (size_t i = 0; i < update->n_updated_fragments; i++)
        map_put(draft->arena, &updated, map_key_u64(&update->updated_fragments[i]->id), update);
    for (size_t i = 0; i < update->n_written_rows; i++) {
        uint64_t id = update->written_rows[i]->fragment_id;
        if (map_get(&updated, map_key_u64(&id)) == NULL ||
            selection_find(&draft->request->deleted_rows, (uint32_t)id) != NULL)
            return error_set(
                err, STATUS_INVALID,
                "written offsets are given for fragment %" PRIu64 ", which is not updated", id);
        if (i > 0 && id == update->written_rows[i - 1]->fragment_id)
            return error_set(err, STATUS_INVALID,
                             "written offsets are given twice for fragment %" PRIu64, id);
    }
    return STATUS_OK;
}

/* rows_check_written has sorted them. */
static const Pb__FragmentBitmap *find_written(const Pb__Update *update, uint64_t fragment_id)
{
    if (update->n_written_rows == 0)
        return NULL;
    const Pb__FragmentBitmap *key = &(Pb__FragmentBitmap){.fragment_id = fragment_id};
    Pb__FragmentBitmap **found =
        bsearch(&key, update->written_rows, update->n_written_rows, sizeof(key), compare_written);
    return found == NULL ? NULL : *found;
}

static enum status stamp_written(struct draft *draft, const Pb__Fragment *seen,
                                 const Pb__Fragment *requested, Pb__Fragment *fragment,
                                 struct error *err)
{
    const Pb__FragmentBitmap *told = find_written(draft->transaction->update, fragment->id);
    if (told == NULL) {
        const rowset *stamped;
        TRY(lineage_touched(draft, seen, requested, &stamped, err));
        return lineage_touch(draft, fragment, stamped, err);
    }
    rowset *written;
    enum status status = rowset_decode(draft->arena, wire_bytes(told->bitmap), &written, err);
    if (status == STATUS_OK && !rowset_below(written, fragment->physical_rows))
        status = error_set(err, STATUS_INVALID, "offset %" PRIu32 " is beyond its %" PRIu64 " rows",
                           roaring_bitmap_maximum(written), fragment->physical_rows);
    if (status != STATUS_OK)
        return error_wrap(err, status, "the written offsets of fragment %" PRIu64, fragment->id);
    return lineage_touch(draft, fragment, written, err);
}

/* Takes an update's new files. One that the request does not own up to is an old file that the
 * head has since replaced, and taking it would undo that. */
static enum status write_columns(struct draft *draft, const Pb__Fragment *seen,
                                 const Pb__Fragment *current, const Pb__Fragment *requested,
                                 Pb__Fragment *fragment, struct error *err)
{
    TRY(columns_add_files(draft, fragment, requested, err));
    const bool *moved = fragment_moved_fields(draft->arena, current, fragment, draft->schema);
    if (moved == NULL)
        return STATUS_OK;
    const struct field *unlisted =
        columns_find_unlisted(draft, moved, !fragment_same_deletions(requested, seen));
    if (unlisted != NULL)
        return error_conflict(err, draft_last_writer(draft, current->id), true,
                              "the request gives field \"%s\" of fragment %" PRIu64
                              " another file than the table has, without naming it in "
                              "fields_modified",
                              unlisted->path, current->id);
    if (!fragment_same_deletions(seen, current) ||
        fragment_moved_fields(draft->arena, seen, current, draft->schema))
        return error_conflict(err, draft_last_writer(draft, current->id), true,
                              "fragment %" PRIu64 " changed while its columns were being rewritten",
                              current->id);
    return stamp_written(draft, seen, requested, fragment, err);
}

static enum status check_physical_rows(const struct draft *draft, const Pb__Fragment *known,
                                       const Pb__Fragment *requested, struct error *err)
{
    if (requested != NULL && requested->physical_rows != 0 && manifest_is_trusted(draft->head) &&
        known->physical_rows != 0 && requested->physical_rows != known->physical_rows)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "fragment %" PRIu64 " has %" PRIu64 " physical rows, not %" PRIu64,
                         known->id, known->physical_rows, requested->physical_rows);
    return STATUS_OK;
}

/* Notes the rows to remove from a fragment that a rewrite has replaced. */
static enum status change_rewritten(struct draft *draft, uint64_t id, const Pb__Fragment *requested,
                                    const rowset *rows, struct error *err)
{
    Pb__Fragment *seen;
    TRY(find_seen(draft, id, requested, &seen, err));
    TRY(check_physical_rows(draft, seen, requested, err));
    for (size_t i = 0;
         draft->operation == OPERATION_UPDATE && requested != NULL && i < requested->n_files; i++) {
        if (fragment_find_file(seen, requested->files[i]) == NULL)
            return error_conflict(
                err, draft_last_writer(draft, id), true,
                "fragment %" PRIu64 " was compacted while its columns were being rewritten", id);
    }
    TRY(rows != NULL ? deletions_check_selected(draft, seen, rows, err)
                     : deletions_find_requested(draft, seen, requested, &rows, err));
    follow_add(draft, draft->followed, seen, rows);
    return STATUS_OK;
}

/* `requested` is NULL for a fragment that the request removes. */
static enum status change_fragment(struct draft *draft, uint64_t id, const Pb__Fragment *requested,
                                   struct error *err)
{
    const struct selected_rows *selected =
        requested == NULL ? NULL : selection_find(&draft->request->deleted_rows, (uint32_t)id);
    if (selected != NULL)
        requested = NULL;
    if (draft->followed != NULL && id <= UINT32_MAX &&
        roaring_bitmap_contains(draft->followed->rewritten, (uint32_t)id))
        return change_rewritten(draft, id, requested, selected ? selected->rows : NULL, err);

    Pb__Fragment *current, *seen;
    TRY(draft_target_fragment(draft, id, &current, err));
    TRY(find_seen(draft, id, requested, &seen, err));
    TRY(check_physical_rows(draft, current, requested, err));
    Pb__Fragment *fragment = CLONE(draft->arena, current);
    enum status pending = STATUS_OK;
    if (draft->operation == OPERATION_UPDATE && requested != NULL)
        GATHER(pending, write_columns(draft, seen, current, requested, fragment, err));
    else if (draft->operation == OPERATION_UPDATE &&
             fragment_moved_fields(draft->arena, seen, current, draft->schema))
        return error_conflict(
            err, draft_last_writer(draft, id), true,
            "the columns of fragment %" PRIu64 " changed after its rows were read", id);
    if (selected != NULL && selected->rows != NULL)
        GATHER(pending,
               deletions_add_selected(draft, seen, current, selected->rows, &fragment, err));
    else
        GATHER(pending, deletions_add_requested(draft, seen, current, requested, &fragment, err));
    draft_edit(draft, current, fragment);
    return pending;
}

enum status rows_change(struct draft *draft, struct row_changes *changes, struct error *err)
{
    assert(draft_does(draft, EFFECT_DELETES_ROWS) && draft->read_version != 0);
    rowset *removed = rowset_new(draft->arena), *updated = rowset_new(draft->arena);
    draft->followed = follow_begin(draft);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < changes->removed_count; i++) {
        uint64_t id = changes->removed[i];
        if (id > UINT32_MAX || roaring_bitmap_add_checked(removed, (uint32_t)id))
            GATHER(pending, change_fragment(draft, id, NULL, err));
    }
    for (size_t i = 0; i < changes->updated_count; i++) {
        uint64_t id = changes->updated[i]->id;
        if (id <= UINT32_MAX && !roaring_bitmap_add_checked(updated, (uint32_t)id))
            return error_set(err, STATUS_INVALID,
                             "updated_fragments lists fragment %" PRIu64 " twice", id);
        if (id > UINT32_MAX || !roaring_bitmap_contains(removed, (uint32_t)id))
            GATHER(pending, change_fragment(draft, id, changes->updated[i], err));
    }
    if (draft->followed != NULL)
        GATHER(pending, follow_finish(draft, draft->followed, err));
    TRY(pending);

    size_t count = draft->edits.count - draft->first_edit;
    *changes = (struct row_changes){.updated = NEW_ARRAY(draft->arena, Pb__Fragment *, count),
                                    .removed = NEW_ARRAY(draft->arena, uint64_t, count)};
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->after != NULL)
            changes->updated[changes->updated_count++] = edit->after;
        else
            changes->removed[changes->removed_count++] = edit->id;
    }
    return STATUS_OK;
}
