#include "core/commit/lineage.h"

#include "core/format/fragment_data.h"
#include "core/format/row_ids.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* What Lance reports for a row whose version was never recorded. */
enum { UNRECORDED_VERSION = 1 };

/* Rows with consecutive ids and the same history. */
struct span {
    uint64_t first, length, created, updated;
};

typedef LIST(struct span) span_list;

struct run_cursor {
    run_list runs;
    size_t index;
    uint64_t start; /* the offset at which the run at `index` begins */
};

/* The run that holds `offset`, which never decreases; NULL past the end. */
static const struct run *seek(struct run_cursor *cursor, uint64_t offset)
{
    while (cursor->index < cursor->runs.count &&
           offset >= cursor->start + cursor->runs.items[cursor->index].length)
        cursor->start += cursor->runs.items[cursor->index++].length;
    return cursor->index < cursor->runs.count ? &cursor->runs.items[cursor->index] : NULL;
}

static uint64_t version_at(struct run_cursor *cursor, uint64_t offset)
{
    const struct run *run = seek(cursor, offset);
    return run == NULL ? UNRECORDED_VERSION : run->value;
}

static enum status read_ids(struct draft *draft, const Pb__Fragment *fragment, run_list *out,
                            struct error *err)
{
    *out = (run_list){0};
    if (row_ids_decode(draft->arena, wire_bytes(fragment->row_ids), fragment->physical_rows, out,
                       err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the row ids of fragment %" PRIu64, fragment->id);
    return STATUS_OK;
}

static enum status read_versions(struct draft *draft, const Pb__Fragment *fragment,
                                 ProtobufCBinaryData encoded, struct run_cursor *out,
                                 struct error *err)
{
    *out = (struct run_cursor){0};
    if (row_versions_decode(draft->arena, wire_bytes(encoded), fragment->physical_rows, &out->runs,
                            err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the row versions of fragment %" PRIu64,
                          fragment->id);
    return STATUS_OK;
}

static ProtobufCBinaryData this_version(struct draft *draft, uint64_t rows)
{
    run_list versions = {0};
    row_versions_push(draft->arena, &versions, draft->version, rows);
    return wire_data(row_versions_encode(draft->arena, &versions));
}

static void add_fresh_ids(struct draft *draft, Pb__Fragment *fragment, run_list *ids)
{
    assert(runs_length(ids) <= fragment->physical_rows);
    uint64_t missing = fragment->physical_rows - runs_length(ids);
    if (missing > 0)
        row_ids_push(draft->arena, ids, draft->header.next_row_id, missing);
    draft->header.next_row_id += missing;
    fragment->row_ids = wire_data(row_ids_encode(draft->arena, ids));
}

void lineage_start(struct draft *draft, Pb__Fragment *fragment)
{
    fragment->row_ids = fragment->created_at = fragment->updated_at = (ProtobufCBinaryData){0};
    if (!draft_has_stable_row_ids(draft))
        return;
    add_fresh_ids(draft, fragment, &(run_list){0});
    fragment->created_at = fragment->updated_at = this_version(draft, fragment->physical_rows);
}

enum status lineage_touch(struct draft *draft, Pb__Fragment *fragment, const rowset *rows,
                          struct error *err)
{
    if (!draft_has_stable_row_ids(draft))
        return STATUS_OK;
    if (rows == NULL) {
        fragment->updated_at = this_version(draft, fragment->physical_rows);
        return STATUS_OK;
    }
    struct run_cursor before;
    run_list after = {0};
    TRY(read_versions(draft, fragment, fragment->updated_at, &before, err));
    for (uint32_t offset = 0; offset < fragment->physical_rows; offset++) {
        bool touched = roaring_bitmap_contains(rows, offset);
        row_versions_push(draft->arena, &after,
                          touched ? draft->version : version_at(&before, offset), 1);
    }
    fragment->updated_at = wire_data(row_versions_encode(draft->arena, &after));
    return STATUS_OK;
}

enum status lineage_touched(struct draft *draft, const Pb__Fragment *before,
                            const Pb__Fragment *after, const rowset **out, struct error *err)
{
    *out = NULL;
    if (after->updated_at.len == 0 ||
        bytes_equal(wire_bytes(before->updated_at), wire_bytes(after->updated_at)))
        return STATUS_OK;
    struct run_cursor was, is;
    TRY(read_versions(draft, before, before->updated_at, &was, err));
    TRY(read_versions(draft, before, after->updated_at, &is, err));
    rowset *rows = rowset_new(draft->arena);
    for (uint32_t offset = 0; offset < before->physical_rows; offset++) {
        if (version_at(&was, offset) != version_at(&is, offset))
            roaring_bitmap_add(rows, offset);
    }
    *out = rowset_count(rows) > 0 ? rows : NULL;
    return STATUS_OK;
}

static void push_row(struct arena *arena, span_list *spans, struct span row)
{
    struct span *last = spans->count == 0 ? NULL : &spans->items[spans->count - 1];
    if (last != NULL && last->first + last->length == row.first && last->created == row.created &&
        last->updated == row.updated)
        last->length++;
    else
        LIST_PUSH(arena, spans, row);
}

/* Adds, in offset order, the rows that are live in `before` and no longer in `after` (or NULL). */
static enum status collect_leaving(struct draft *draft, const Pb__Fragment *before,
                                   const Pb__Fragment *after, span_list *spans, struct error *err)
{
    const rowset *gone, *going = rowset_full(draft->arena, before->physical_rows);
    enum status pending = STATUS_OK;
    GATHER(pending, draft_deletions(draft, before, &gone, err));
    if (after != NULL)
        GATHER(pending, draft_new_deletions(draft, after, &going, err));
    TRY(pending);
    struct run_cursor ids = {0}, created, updated;
    TRY(read_ids(draft, before, &ids.runs, err));
    TRY(read_versions(draft, before, before->created_at, &created, err));
    TRY(read_versions(draft, before, before->updated_at, &updated, err));

    roaring_uint32_iterator_t row;
    roaring_init_iterator(rowset_minus(draft->arena, going, gone), &row);
    for (; row.has_value; roaring_advance_uint32_iterator(&row)) {
        uint64_t offset = row.current_value;
        const struct run *run = seek(&ids, offset);
        if (run == NULL)
            return error_set(err, STATUS_DAMAGED,
                             "fragment %" PRIu64 " has fewer row ids than rows", before->id);
        push_row(draft->arena, spans,
                 (struct span){run->value + offset - ids.start, 1, version_at(&created, offset),
                               version_at(&updated, offset)});
    }
    return STATUS_OK;
}

static int compare_spans(const void *a, const void *b)
{
    return compare_u64(&((const struct span *)a)->first, &((const struct span *)b)->first);
}

static void sort_spans(span_list *spans)
{
    if (spans->count > 0)
        qsort(spans->items, spans->count, sizeof(*spans->items), compare_spans);
}

/* The rows that the request's edits take out of their fragments, by id. */
static enum status collect_freed(struct draft *draft, span_list *freed, struct error *err)
{
    enum status pending = STATUS_OK;
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before != NULL &&
            (edit->after == NULL || !fragment_same_deletions(edit->before, edit->after)))
            GATHER(pending, collect_leaving(draft, edit->before, edit->after, freed, err));
    }
    sort_spans(freed);
    return pending;
}

static int compare_id_to_span(const void *id, const void *item)
{
    const struct span *span = item;
    uint64_t value = *(const uint64_t *)id;
    return value < span->first ? -1 : value - span->first >= span->length;
}

/* Adds the creation versions of the rows `ids`, which must all be among the freed ones. */
static enum status trace(struct draft *draft, const span_list *freed, struct run ids,
                         run_list *created, struct error *err)
{
    while (ids.length > 0) {
        const struct span *span = freed->count == 0
                                      ? NULL
                                      : bsearch(&ids.value, freed->items, freed->count,
                                                sizeof(*span), compare_id_to_span);
        if (span == NULL)
            return error_set(err, STATUS_INVALID,
                             "a new fragment brings row id %" PRIu64
                             ", but this commit removes no live row with that id, so the row would "
                             "be doubled",
                             ids.value);
        uint64_t length = MIN(ids.length, span->first + span->length - ids.value);
        row_versions_push(draft->arena, created, span->created, length);
        ids = (struct run){ids.value + length, ids.length - length};
    }
    return STATUS_OK;
}

enum status lineage_move(struct draft *draft, Pb__Fragment *const *fragments, size_t count,
                         bool *only_moved, struct error *err)
{
    span_list freed = {0};
    if (draft_has_stable_row_ids(draft) && count > 0)
        TRY(collect_freed(draft, &freed, err));
    for (size_t i = 0; i < count; i++) {
        Pb__Fragment *fragment = fragments[i];
        if (!draft_has_stable_row_ids(draft) || fragment->row_ids.len == 0) {
            lineage_start(draft, fragment);
            continue;
        }
        run_list ids, created = {0};
        TRY(read_ids(draft, fragment, &ids, err));
        for (size_t j = 0; j < ids.count; j++)
            TRY(trace(draft, &freed, ids.items[j], &created, err));
        uint64_t inserted = fragment->physical_rows - runs_length(&ids);
        only_moved[i] = inserted == 0;
        if (inserted > 0)
            row_versions_push(draft->arena, &created, draft->version, inserted);
        add_fresh_ids(draft, fragment, &ids);
        fragment->created_at = wire_data(row_versions_encode(draft->arena, &created));
        fragment->updated_at = this_version(draft, fragment->physical_rows);
    }
    return STATUS_OK;
}

/* Row ids that a new fragment brings are the one sign of its order that the daemon can see. */
static enum status check_order(struct draft *draft, const Pb__Fragment *fragment,
                               const run_list *expected, struct error *err)
{
    run_list brought;
    TRY(read_ids(draft, fragment, &brought, err));
    if (brought.count == 0 ||
        bytes_equal(row_ids_encode(draft->arena, &brought), row_ids_encode(draft->arena, expected)))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "keeps_order: the row ids of the fragment of file \"%.200s\" are not those of "
                     "the old fragments' live rows in order",
                     fragment->files[0]->path);
}

enum status lineage_carry(struct draft *draft, const Pb__RewriteGroup *group, struct error *err)
{
    bool keeps_order = transaction_keeps_order(draft->transaction);
    bool stable = draft_has_stable_row_ids(draft), needed = keeps_order;
    for (size_t i = 0; i < group->n_new_fragments; i++) {
        needed |= group->new_fragments[i]->row_ids.len == 0;
        if (!stable)
            lineage_start(draft, group->new_fragments[i]);
    }
    if (!stable || !needed)
        return STATUS_OK;
    span_list live = {0};
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < group->n_old_fragments; i++)
        GATHER(pending, collect_leaving(draft, group->old_fragments[i], NULL, &live, err));
    TRY(pending);

    size_t next = 0;
    for (size_t i = 0; i < group->n_new_fragments; i++) {
        Pb__Fragment *fragment = group->new_fragments[i];
        run_list ids = {0}, created = {0}, updated = {0};
        for (uint64_t left = fragment->physical_rows; left > 0 && next < live.count;) {
            struct span *span = &live.items[next];
            uint64_t length = MIN(left, span->length);
            row_ids_push(draft->arena, &ids, span->first, length);
            row_versions_push(draft->arena, &created, span->created, length);
            row_versions_push(draft->arena, &updated, span->updated, length);
            span->first += length;
            span->length -= length;
            left -= length;
            next += span->length == 0;
        }
        if (keeps_order)
            TRY(check_order(draft, fragment, &ids, err));
        fragment->row_ids = wire_data(row_ids_encode(draft->arena, &ids));
        fragment->created_at = wire_data(row_versions_encode(draft->arena, &created));
        fragment->updated_at = wire_data(row_versions_encode(draft->arena, &updated));
    }
    return STATUS_OK;
}

/* Adds the ids that an edit brings into the table; those of an existing fragment must stay. */
static enum status collect_arriving(struct draft *draft, const struct fragment_edit *edit,
                                    span_list *arriving, struct error *err)
{
    bool had_ids = edit->before != NULL && edit->before->row_ids.len > 0;
    if (had_ids && bytes_equal(wire_bytes(edit->before->row_ids), wire_bytes(edit->after->row_ids)))
        return STATUS_OK;
    run_list ids, earlier;
    TRY(read_ids(draft, edit->after, &ids, err));
    if (runs_length(&ids) != edit->after->physical_rows)
        return error_set(err, STATUS_INVALID,
                         "fragment %" PRIu32 " has %" PRIu64 " row ids for %" PRIu64 " rows",
                         edit->id, runs_length(&ids), edit->after->physical_rows);
    if (had_ids) {
        TRY(read_ids(draft, edit->before, &earlier, err));
        if (!bytes_equal(row_ids_encode(draft->arena, &earlier),
                         row_ids_encode(draft->arena, &ids)))
            return error_set(err, STATUS_INVALID, "it changes the row ids of fragment %" PRIu32,
                             edit->id);
        return STATUS_OK;
    }
    /* The rows that such a rewrite arrives with deleted may live on elsewhere, under their ids. */
    if (edit->after->deletion_file != NULL && transaction_keeps_order(draft->transaction))
        return collect_leaving(draft, edit->after, NULL, arriving, err);
    for (size_t i = 0; i < ids.count; i++)
        LIST_PUSH(draft->arena, arriving,
                  (struct span){ids.items[i].value, ids.items[i].length, 0, 0});
    return STATUS_OK;
}

enum status lineage_check(struct draft *draft, struct error *err)
{
    if (!draft_has_stable_row_ids(draft))
        return STATUS_OK;
    span_list arriving = {0}, freed = {0};
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        if (draft->edits.items[i].after != NULL)
            TRY(collect_arriving(draft, &draft->edits.items[i], &arriving, err));
    }
    sort_spans(&arriving);
    uint64_t first_fresh = draft->origin == NULL ? 0 : draft->origin->header->next_row_id, end = 0;
    if (arriving.count > 0 && arriving.items[0].first < first_fresh)
        TRY(collect_freed(draft, &freed, err));
    for (size_t i = 0; i < arriving.count; i++) {
        const struct span *span = &arriving.items[i];
        if (span->first < end)
            return error_set(err, STATUS_INVALID, "row id %" PRIu64 " is given to two rows",
                             span->first);
        end = span->first + span->length;
        if (end < span->first || end > draft->header.next_row_id)
            return error_set(err, STATUS_INVALID,
                             "row id %" PRIu64 " is not below next_row_id, %" PRIu64
                             ", so it would be given out again",
                             end - 1, draft->header.next_row_id);
        if (span->first < first_fresh)
            TRY(trace(draft, &freed, (struct run){span->first, MIN(end, first_fresh) - span->first},
                      &(run_list){0}, err));
    }
    return STATUS_OK;
}
