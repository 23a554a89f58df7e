/* Delete and update: changes to some rows of existing fragments, rebased row by row. */
#include "core/commit/admit.h"
#include "core/commit/apply.h"
#include "core/commit/fragment_data.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/commit/transaction.h"

#include <inttypes.h>

/* How many versions are searched for the one that took a row first. */
enum { culprit_candidates_max = 64 };

/* The transaction's two lists, which end up describing the rebased change. */
struct row_changes {
    Pb__Fragment **updated;
    size_t updated_count;
    uint64_t *removed;
    size_t removed_count;
};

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

static enum status refuse_overlap(struct draft *draft, const Pb__Fragment *current,
                                  const rowset *overlap, struct error *err)
{
    uint64_t culprit = draft_last_toucher(draft, current->id);
    enum status pending = STATUS_OK;
    for (size_t i = draft->since.count, tried = 0; i > 0 && tried < culprit_candidates_max; i--) {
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
            culprit = change->version;
        pending = status == STATUS_PENDING ? status : pending;
        tried++;
    }
    TRY(pending);
    return error_conflict(err, culprit, true,
                          "by version %" PRIu64 ", %" PRIu64
                          " of the rows that this %s changes in fragment %" PRIu64
                          " had been deleted or updated, the first at offset %" PRIu32,
                          culprit, rowset_count(overlap), operation_name(draft->operation),
                          current->id, roaring_bitmap_minimum(overlap));
}

/* Deletes from `*fragment`, a copy of `current`, what the request deleted from `seen`. A
 * `requested` of NULL deletes every row. Sets `*fragment` to NULL when no row is left. */
static enum status delete_rows(struct draft *draft, const Pb__Fragment *seen,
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
    uint64_t rows;
    TRY(draft_rows(draft, current, &rows, err));
    const rowset *before, *theirs, *wanted = rowset_full(draft->arena, rows);
    enum status pending = STATUS_OK;
    if (requested != NULL) {
        (*fragment)->deletion_file = requested->deletion_file;
        GATHER(pending, draft_new_deletions(draft, *fragment, &wanted, err));
    }
    GATHER(pending, draft_deletions(draft, seen, &before, err));
    GATHER(pending, draft_deletions(draft, current, &theirs, err));
    TRY(pending);

    if (!roaring_bitmap_is_subset(before, wanted))
        return error_conflict(err, draft_last_toucher(draft, current->id), true,
                              "the request's fragment %" PRIu64 " would bring back rows that were "
                              "deleted by read_version %" PRIu64,
                              current->id, draft->read_version);
    const rowset *overlap =
        rowset_common(draft->arena, rowset_minus(draft->arena, wanted, before), theirs);
    if (rowset_count(overlap) > 0)
        return refuse_overlap(draft, current, overlap, err);
    const rowset *all = rowset_union(draft->arena, wanted, theirs);
    if (rowset_count(all) == rows)
        *fragment = NULL;
    else if (rebases)
        return draft_write_deletions(draft, *fragment, all, err);
    else if ((*fragment)->deletion_file != NULL)
        (*fragment)->deletion_file->deleted_rows = rowset_count(all);
    return STATUS_OK;
}

/* By position, whether fields_modified names the field, one above it, or a part of its column. */
static bool *find_listed(struct arena *arena, const struct schema *schema, const Pb__Update *update)
{
    bool *listed = NEW_ARRAY(arena, bool, schema->count);
    for (size_t i = 0; i < update->n_fields_modified; i++) {
        const struct field *field = schema_by_id(schema, update->fields_modified[i]);
        for (const struct field *above = field; above != NULL; above = above->parent)
            listed[above->position] |= above == field || field_is_one_column(above);
    }
    for (size_t i = 0; i < schema->count; i++) {
        const struct field *parent = schema->fields[i]->parent;
        listed[i] |= parent != NULL && listed[parent->position];
    }
    return listed;
}

const struct field *apply_find_unlisted(struct draft *draft, const bool *moved, bool deletes)
{
    const Pb__Update *update = draft->transaction->update;
    /* One that lists nothing is taken at its files, if rewriting columns is all that it can mean.
     */
    if (update->n_fields_modified == 0 && (update->mode == UPDATE_COLUMNS || !deletes))
        return NULL;
    const bool *listed = find_listed(draft->arena, draft->schema, update);
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        if (moved[i] && !listed[i] && field_is_one_column(field))
            return field;
    }
    return NULL;
}

static enum status stamp_written(struct draft *draft, const Pb__Fragment *seen,
                                 const Pb__Fragment *requested, Pb__Fragment *fragment,
                                 struct error *err)
{
    const Pb__Update *update = draft->transaction->update;
    for (size_t i = 0; i < update->n_written_rows; i++) {
        if (update->written_rows[i]->fragment_id != fragment->id)
            continue;
        rowset *written;
        enum status status =
            rowset_decode(draft->arena, wire_bytes(update->written_rows[i]->bitmap), &written, err);
        if (status == STATUS_OK && !rowset_below(written, fragment->physical_rows))
            status =
                error_set(err, STATUS_INVALID, "offset %" PRIu32 " is beyond its %" PRIu64 " rows",
                          roaring_bitmap_maximum(written), fragment->physical_rows);
        if (status != STATUS_OK)
            return error_wrap(err, status, "the written offsets of fragment %" PRIu64,
                              fragment->id);
        return lineage_touch(draft, fragment, written, err);
    }
    const rowset *stamped;
    TRY(lineage_touched(draft, seen, requested, &stamped, err));
    return lineage_touch(draft, fragment, stamped, err);
}

/* Takes an update's new files. One that the request does not own up to is an old file that the
 * head has since replaced, and taking it would undo that. */
static enum status write_columns(struct draft *draft, const Pb__Fragment *seen,
                                 const Pb__Fragment *current, const Pb__Fragment *requested,
                                 Pb__Fragment *fragment, struct error *err)
{
    TRY(apply_graft(draft, fragment, requested, err));
    const bool *moved = fragment_moved_fields(draft->arena, current, fragment, draft->schema);
    if (moved == NULL)
        return STATUS_OK;
    const struct field *unlisted =
        apply_find_unlisted(draft, moved, !fragment_same_deletions(requested, seen));
    if (unlisted != NULL)
        return error_conflict(err, draft_last_toucher(draft, current->id), true,
                              "the request gives field \"%s\" of fragment %" PRIu64
                              " another file than the table has, without naming it in "
                              "fields_modified",
                              unlisted->path, current->id);
    if (!fragment_same_deletions(seen, current) ||
        fragment_moved_fields(draft->arena, seen, current, draft->schema))
        return error_conflict(err, draft_last_toucher(draft, current->id), true,
                              "fragment %" PRIu64 " changed while its columns were being rewritten",
                              current->id);
    return stamp_written(draft, seen, requested, fragment, err);
}

/* `requested` is NULL for a fragment that the request removes. */
static enum status change_fragment(struct draft *draft, uint64_t id, const Pb__Fragment *requested,
                                   struct error *err)
{
    Pb__Fragment *current, *seen;
    TRY(apply_find_target(draft, id, &current, err));
    TRY(find_seen(draft, id, requested, &seen, err));
    if (requested != NULL && requested->physical_rows != 0 && manifest_is_trusted(draft->head) &&
        current->physical_rows != 0 && requested->physical_rows != current->physical_rows)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "fragment %" PRIu64 " has %" PRIu64 " physical rows, not %" PRIu64, id,
                         current->physical_rows, requested->physical_rows);

    Pb__Fragment *fragment = CLONE(draft->arena, current);
    enum status pending = STATUS_OK;
    if (draft->operation == OPERATION_UPDATE && requested != NULL)
        GATHER(pending, write_columns(draft, seen, current, requested, fragment, err));
    else if (draft->operation == OPERATION_UPDATE &&
             fragment_moved_fields(draft->arena, seen, current, draft->schema))
        return error_conflict(
            err, draft_last_toucher(draft, id), true,
            "the columns of fragment %" PRIu64 " changed after its rows were read", id);
    GATHER(pending, delete_rows(draft, seen, current, requested, &fragment, err));
    draft_edit(draft, current, fragment);
    return pending;
}

static enum status change_fragments(struct draft *draft, struct row_changes *changes,
                                    struct error *err)
{
    rowset *removed = rowset_new(draft->arena), *updated = rowset_new(draft->arena);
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

/* Delete and Update name their lists alike. */
#define ROW_CHANGES(message)                                                                       \
    ((struct row_changes){(message)->updated_fragments, (message)->n_updated_fragments,            \
                          (message)->removed_fragment_ids, (message)->n_removed_fragment_ids})
#define STORE_ROW_CHANGES(message, changes)                                                        \
    do {                                                                                           \
        (message)->updated_fragments = (changes).updated;                                          \
        (message)->n_updated_fragments = (changes).updated_count;                                  \
        (message)->removed_fragment_ids = (changes).removed;                                       \
        (message)->n_removed_fragment_ids = (changes).removed_count;                               \
    } while (0)

enum status apply_delete(struct draft *draft, struct error *err)
{
    struct row_changes changes = ROW_CHANGES(draft->transaction->deletion);
    TRY(change_fragments(draft, &changes, err));
    STORE_ROW_CHANGES(draft->transaction->deletion, changes);
    return indices_follow_edits(draft, err);
}

static enum status check_update(struct draft *draft, const Pb__Update *update, struct error *err)
{
    if (update->n_wal_progress > 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "an update that advances the MemWAL is not supported");
    if (update->mode != UPDATE_ROWS && update->mode != UPDATE_COLUMNS)
        return error_set(err, STATUS_UNSUPPORTED, "update mode %" PRId32 " is unknown",
                         update->mode);
    for (size_t i = 0; i < update->n_written_rows; i++) {
        uint64_t id = update->written_rows[i]->fragment_id;
        if (transaction_updated(draft->transaction, id) == NULL)
            return error_set(
                err, STATUS_INVALID,
                "written offsets are given for fragment %" PRIu64 ", which is not updated", id);
    }
    for (size_t i = 0; i < update->n_fields_modified; i++) {
        const struct change *ended = draft_field_ended(draft, (int32_t)update->fields_modified[i]);
        if (ended != NULL)
            return error_conflict(err, ended->version, true,
                                  "version %" PRIu64 " (%s) dropped the field with id %" PRIu32
                                  ", which this update writes",
                                  ended->version, change_operation_name(ended),
                                  update->fields_modified[i]);
    }
    return admit_declared_input(draft, false, err);
}

/* Completes fields_modified, by which later commits see that columns were rewritten. */
static void list_modified(struct draft *draft, Pb__Update *update)
{
    const struct schema *schema = draft->schema;
    bool *listed = find_listed(draft->arena, schema, update);
    LIST(uint32_t) ids = {update->fields_modified, update->n_fields_modified, 0};
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        const bool *moved = edit->after == NULL ? NULL
                                                : fragment_moved_fields(draft->arena, edit->before,
                                                                        edit->after, schema);
        for (size_t j = 0; moved != NULL && j < schema->count; j++) {
            if (moved[j] && !listed[j] && field_is_one_column(schema->fields[j])) {
                LIST_PUSH(draft->arena, &ids, (uint32_t)schema->fields[j]->id);
                listed[j] = true;
            }
        }
    }
    update->fields_modified = ids.items;
    update->n_fields_modified = ids.count;
}

enum status apply_update(struct draft *draft, struct error *err)
{
    Pb__Update *update = draft->transaction->update;
    TRY(check_update(draft, update, err));
    struct row_changes changes = ROW_CHANGES(update);
    enum status pending = STATUS_OK;
    GATHER(pending, change_fragments(draft, &changes, err));
    GATHER(pending, admit_fragments(draft, update->new_fragments, update->n_new_fragments, err));
    TRY(pending);
    STORE_ROW_CHANGES(update, changes);
    list_modified(draft, update);

    const rowset *sources = transaction_touched(draft->arena, draft->transaction);
    TRY(apply_new_fragments(draft, update->new_fragments, &update->n_new_fragments, err));
    bool *only_moved = NEW_ARRAY(draft->arena, bool, update->n_new_fragments);
    TRY(lineage_move(draft, update->new_fragments, update->n_new_fragments, only_moved, err));
    rowset *targets = rowset_new(draft->arena);
    for (size_t i = 0; i < update->n_new_fragments; i++) {
        if (only_moved[i])
            roaring_bitmap_add(targets, (uint32_t)update->new_fragments[i]->id);
    }
    if (update->mode == UPDATE_ROWS && update->n_fields_changed > 0 && rowset_count(targets) > 0)
        TRY(indices_extend(draft, sources, targets, update->fields_changed,
                           update->n_fields_changed, err));
    return indices_follow_edits(draft, err);
}
