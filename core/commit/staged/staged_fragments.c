#include "core/commit/staged/staged_fragments.h"

#include "core/commit/checks/admit.h"
#include "core/commit/operations/apply.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <inttypes.h>

typedef LIST(Pb__Fragment *) fragment_list;

static void add_all(struct arena *arena, fragment_list *list, Pb__Fragment **fragments,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(arena, list, fragments[i]);
}

/* The fragments that the transaction says it adds. */
static fragment_list announced(struct draft *draft)
{
    const Pb__Transaction *transaction = draft->transaction;
    fragment_list list = {0};
    enum operation operation = operation_of(transaction);
    if (operation == OPERATION_APPEND)
        add_all(draft->arena, &list, transaction->append->fragments,
                transaction->append->n_fragments);
    if (operation == OPERATION_OVERWRITE)
        add_all(draft->arena, &list, transaction->overwrite->fragments,
                transaction->overwrite->n_fragments);
    if (operation == OPERATION_UPDATE)
        add_all(draft->arena, &list, transaction->update->new_fragments,
                transaction->update->n_new_fragments);
    for (size_t i = 0; operation == OPERATION_REWRITE && i < transaction->rewrite->n_groups; i++)
        add_all(draft->arena, &list, transaction->rewrite->groups[i]->new_fragments,
                transaction->rewrite->groups[i]->n_new_fragments);
    return list;
}

static enum status refuse(const struct draft *draft, const char *deed, uint64_t id,
                          struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "the staged manifest %s fragment %" PRIu64
                     ", which its %s does not account for",
                     deed, id, operation_name(draft->operation));
}

/* Pairs the new fragments with the announced ones, by their files, and makes the announced ones
 * equal to them, so that later checks read what will be published. */
static enum status match_additions(struct draft *draft, struct error *err)
{
    fragment_list expected = announced(draft);
    struct map by_path = {0};
    size_t unmatched = 0;
    for (size_t i = 0; i < expected.count; i++) {
        unmatched += expected.items[i]->physical_rows > 0;
        for (size_t j = 0; j < expected.items[i]->n_files; j++)
            map_put(draft->arena, &by_path, bytes_of_text(expected.items[i]->files[j]->path),
                    expected.items[i]);
    }
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < draft->edits.count; i++) {
        struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before != NULL)
            continue;
        GATHER(pending, admit_fragments(draft, &edit->after, 1, err));
        Pb__Fragment *twin = map_get(&by_path, bytes_of_text(edit->after->files[0]->path));
        if (twin == NULL)
            return refuse(draft, "adds", edit->id, err);
        bool was_reserved = twin->id == edit->id && edit->id != 0;
        if (draft->origin != NULL && edit->id < manifest_next_fragment_id(draft->head) &&
            !was_reserved)
            return error_set(err, STATUS_INVALID, "the staged manifest reuses fragment id %" PRIu32,
                             edit->id);
        unmatched -= twin->physical_rows > 0 && unmatched > 0;
        *twin = *edit->after;
    }
    if (pending == STATUS_OK && unmatched > 0)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest lacks %zu of the fragments that its %s adds",
                         unmatched, operation_name(draft->operation));
    return pending;
}

static enum status take_change(struct draft *draft, const struct fragment_edit *edit, bool named,
                               struct error *err)
{
    enum operation operation = draft->operation;
    bool deletes = operation == OPERATION_DELETE || operation == OPERATION_UPDATE;
    if (edit->after == NULL)
        return named && operation != OPERATION_REPLACEMENT ? STATUS_OK
                                                           : refuse(draft, "drops", edit->id, err);
    bool deletions_differ = !fragment_same_deletions(edit->before, edit->after);
    if (deletions_differ && !(named && deletes))
        return refuse(draft, "changes the deletions of", edit->id, err);

    bool writes = operation == OPERATION_MERGE ||
                  (named && (operation == OPERATION_UPDATE || operation == OPERATION_REPLACEMENT));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < edit->after->n_files; i++) {
        Pb__DataFile *file = edit->after->files[i];
        if (fragment_find_file(edit->before, file) != NULL ||
            !data_file_is_live(file, draft->schema))
            continue;
        if (!writes)
            return refuse(draft, "adds a file to", edit->id, err);
        GATHER(pending, admit_file(draft, edit->after, file, err));
    }
    const bool *moved =
        fragment_moved_fields(draft->arena, edit->before, edit->after, draft->schema);
    const struct field *unlisted = moved != NULL && operation == OPERATION_UPDATE && writes
                                       ? apply_find_unlisted(draft, moved, deletions_differ)
                                       : NULL;
    if (unlisted != NULL)
        return refuse(draft, arena_printf(draft->arena, "rewrites field \"%s\" of", unlisted->path),
                      edit->id, err);
    return pending;
}

static enum status check_removals_made(struct draft *draft, const struct manifest *staged,
                                       struct error *err)
{
    const rowset *removed = transaction_removed(draft->arena, draft->transaction);
    const uint32_t *ids = rowset_values(draft->arena, removed);
    for (uint64_t i = 0, count = rowset_count(removed); i < count; i++) {
        if (fragments_find(&staged->fragments, ids[i]) != NULL)
            return refuse(draft, "keeps", ids[i], err);
    }
    enum status pending = STATUS_OK;
    for (size_t i = 0;
         draft->operation == OPERATION_REWRITE && i < draft->transaction->rewrite->n_groups; i++)
        GATHER(pending, apply_check_group(draft, draft->transaction->rewrite->groups[i], err));
    return pending;
}

/* Where a fragment's data and deletions are, as one text, for comparing across tables. */
static enum status locate(struct draft *draft, const char *table, const Pb__Manifest *header,
                          const Pb__Fragment *fragment, const char **out, struct error *err)
{
    struct arena *arena = draft->arena;
    const char *location = "";
    if (fragment->deletion_file != NULL)
        TRY(path_of_deletions(arena, table, header, fragment, &location, err));
    *out = location;
    for (size_t i = 0; i < fragment->n_files; i++) {
        Pb__DataFile columns = PB__DATA_FILE__INIT;
        const Pb__DataFile *file = fragment->files[i];
        TRY(path_of_data(arena, table, header, file, &location, err));
        columns.fields = file->fields;
        columns.n_fields = file->n_fields;
        columns.column_indices = file->column_indices;
        columns.n_column_indices = file->n_column_indices;
        *out = arena_printf(arena, "%s\n%s %s", *out, location,
                            bytes_hex(arena, wire_pack(arena, &columns)));
    }
    return STATUS_OK;
}

static enum status check_copy(struct draft *draft, struct error *err)
{
    const char *table = draft->context->location, *source = table;
    if (draft->operation == OPERATION_CLONE)
        source = path_to_location(draft->arena, draft->transaction->clone->ref_path);
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before == NULL || edit->after == NULL)
            return refuse(draft, edit->after == NULL ? "drops" : "adds", edit->id, err);
        const char *was, *is;
        TRY(locate(draft, source, draft->origin->header, edit->before, &was, err));
        TRY(locate(draft, table, &draft->header, edit->after, &is, err));
        bool recounted = manifest_is_trusted(draft->origin) && edit->before->physical_rows != 0 &&
                         edit->before->physical_rows != edit->after->physical_rows;
        if (!text_equal(was, is) || recounted ||
            !bytes_equal(wire_bytes(edit->before->row_ids), wire_bytes(edit->after->row_ids)))
            return refuse(draft, "changes", edit->id, err);
    }
    return STATUS_OK;
}

enum status staged_take_fragments(struct draft *draft, const struct manifest *staged,
                                  struct error *err)
{
    static const struct fragments none;
    if (fragments_diff(draft->arena, draft->origin ? &draft->origin->fragments : &none,
                       &staged->fragments, &draft->edits, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the staged manifest");
    if (draft->operation == OPERATION_RESTORE || draft->operation == OPERATION_CLONE)
        return check_copy(draft, err);

    const rowset *touched = transaction_touched(draft->arena, draft->transaction);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before != NULL)
            GATHER(pending,
                   take_change(draft, edit, roaring_bitmap_contains(touched, edit->id), err));
        else
            LIST_PUSH(draft->arena, &draft->result->fragment_ids, edit->id);
    }
    GATHER(pending, match_additions(draft, err));
    TRY(pending);
    return check_removals_made(draft, staged, err);
}
