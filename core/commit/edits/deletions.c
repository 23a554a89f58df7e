#include "core/commit/edits/deletions.h"

#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

/* How many versions are searched for the one that took a row first. */
enum { first_writer_candidates_max = 64 };

static enum status refuse_overlap(struct draft *draft, const Pb__Fragment *current,
                                  const rowset *overlap, struct error *err)
{
    uint64_t first_writer = draft_last_writer(draft, current->id);
    enum status pending = STATUS_OK;
    for (size_t i = draft->since.count, tried = 0; i > 0 && tried < first_writer_candidates_max;
         i--) {
        const struct change *change = draft->since.items[i - 1];
        const Pb__Fragment *theirs = change_touches(change, current->id)
                                         ? transaction_updated(change->transaction, current->id)
                                         : NULL;
        if (theirs == NULL)
            continue;
        Pb__Fragment then = *current;
        then.deletion_file = theirs->deletion_file;
        const rowset *deleted;
        enum status status = draft_deletions(draft, &then, &deleted, err);
        if (status == STATUS_OK && roaring_bitmap_intersect(deleted, overlap))
            first_writer = change->version;
        pending = status == STATUS_NEEDS_INPUTS ? status : pending;
        tried++;
    }
    TRY(pending);
    return error_conflict(err, first_writer, true,
                          "by version %" PRIu64 ", %" PRIu64
                          " of the rows that this %s changes in fragment %" PRIu64
                          " had been deleted or updated, the first at offset %" PRIu32,
                          first_writer, rowset_count(overlap), operation_name(draft->operation),
                          current->id, roaring_bitmap_minimum(overlap));
}

/* Adds `rows`, which the writer saw live, to the head's deletions `theirs`. With `has_file`, the
 * fragment's deletion file holds both already. */
static enum status add_deletions(struct draft *draft, const Pb__Fragment *current,
                                 const rowset *theirs, const rowset *rows, bool has_file,
                                 Pb__Fragment **fragment, struct error *err)
{
    assert(*fragment != NULL && (*fragment)->id == current->id);
    uint64_t physical_rows;
    TRY(draft_rows(draft, current, &physical_rows, err));
    if (roaring_bitmap_intersect(rows, theirs))
        return refuse_overlap(draft, current, rowset_common(draft->arena, rows, theirs), err);
    const rowset *all = rowset_union(draft->arena, rows, theirs);
    if (rowset_count(all) == physical_rows)
        *fragment = NULL;
    else if (!has_file)
        return draft_write_deletions(draft, *fragment, all, err);
    else if ((*fragment)->deletion_file != NULL)
        (*fragment)->deletion_file->deleted_rows = rowset_count(all);
    return STATUS_OK;
}

enum status deletions_check_selected(struct draft *draft, const Pb__Fragment *seen,
                                     const rowset *selected, struct error *err)
{
    uint64_t rows;
    TRY(draft_rows(draft, seen, &rows, err));
    if (!rowset_below(selected, rows))
        return error_set(err, STATUS_INVALID,
                         "deleted_rows: offset %" PRIu32 " is out of range for fragment %" PRIu64
                         ", which has %" PRIu64 " rows",
                         roaring_bitmap_maximum(selected), seen->id, rows);
    const rowset *before;
    TRY(draft_deletions(draft, seen, &before, err));
    /* It may live on elsewhere, where a delete would miss it and an update would double it. */
    if (roaring_bitmap_intersect(selected, before))
        return error_set(err, STATUS_INVALID,
                         "deleted_rows: row %" PRIu32 " of fragment %" PRIu64
                         " was deleted or had moved by read_version %" PRIu64
                         "; give the version that the rows are from",
                         roaring_bitmap_minimum(rowset_common(draft->arena, selected, before)),
                         seen->id, draft->read_version);
    return STATUS_OK;
}

enum status deletions_add_selected(struct draft *draft, const Pb__Fragment *seen,
                                   const Pb__Fragment *current, const rowset *selected,
                                   Pb__Fragment **fragment, struct error *err)
{
    if (roaring_bitmap_is_empty(selected))
        return STATUS_OK;
    const rowset *theirs;
    enum status pending = STATUS_OK;
    GATHER(pending, deletions_check_selected(draft, seen, selected, err));
    GATHER(pending, draft_deletions(draft, current, &theirs, err));
    TRY(pending);
    return add_deletions(draft, current, theirs, selected, false, fragment, err);
}

enum status deletions_add_followed(struct draft *draft, const Pb__Fragment *current,
                                   const rowset *rows, Pb__Fragment **fragment, struct error *err)
{
    const rowset *theirs;
    TRY(draft_deletions(draft, current, &theirs, err));
    return add_deletions(draft, current, theirs, rows, false, fragment, err);
}

enum status deletions_find_requested(struct draft *draft, const Pb__Fragment *seen,
                                     const Pb__Fragment *requested, const rowset **out,
                                     struct error *err)
{
    *out = rowset_new(draft->arena);
    if (requested != NULL && fragment_same_deletions(requested, seen))
        return STATUS_OK;
    uint64_t rows;
    TRY(draft_rows(draft, seen, &rows, err));
    const rowset *before, *wanted = rowset_full(draft->arena, rows);
    enum status pending = STATUS_OK;
    if (requested != NULL) {
        Pb__Fragment with_their_file = *seen;
        with_their_file.deletion_file = requested->deletion_file;
        GATHER(pending, draft_new_deletions(draft, &with_their_file, &wanted, err));
    }
    GATHER(pending, draft_deletions(draft, seen, &before, err));
    TRY(pending);
    if (!roaring_bitmap_is_subset(before, wanted))
        return error_conflict(err, draft_last_writer(draft, seen->id), true,
                              "the request's fragment %" PRIu64 " would bring back rows that were "
                              "deleted by read_version %" PRIu64,
                              seen->id, draft->read_version);
    *out = rowset_minus(draft->arena, wanted, before);
    return STATUS_OK;
}

enum status deletions_add_requested(struct draft *draft, const Pb__Fragment *seen,
                                    const Pb__Fragment *current, const Pb__Fragment *requested,
                                    Pb__Fragment **fragment, struct error *err)
{
    bool rebases = !fragment_same_deletions(seen, current);
    if (requested != NULL && fragment_same_deletions(requested, seen))
        return STATUS_OK;
    if (requested == NULL && !rebases) {
        *fragment = NULL;
        return STATUS_OK;
    }
    const rowset *rows, *theirs;
    enum status pending = STATUS_OK;
    GATHER(pending, deletions_find_requested(draft, seen, requested, &rows, err));
    GATHER(pending, draft_deletions(draft, current, &theirs, err));
    TRY(pending);
    if (requested != NULL)
        (*fragment)->deletion_file = requested->deletion_file;
    return add_deletions(draft, current, theirs, rows, !rebases, fragment, err);
}
