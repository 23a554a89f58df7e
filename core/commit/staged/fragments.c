#include "core/commit/staged/fragments.h"

#include "core/commit/checks/admit.h"
#include "core/commit/edits/columns.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <inttypes.h>

static enum status refuse(const struct draft *draft, const char *verb, uint64_t id,
                          struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "the staged manifest %s fragment %" PRIu64
                     ", which its %s does not account for",
                     verb, id, operation_name(draft->operation));
}

/* Pairs the new fragments with the announced ones, by their files, and makes the announced ones
 * equal to them, so that later checks read what will be published. */
static enum status match_additions(struct draft *draft, struct error *err)
{
    fragment_list expected = transaction_added(draft->arena, draft->transaction);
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
        Pb__Fragment *announced_as = map_get(&by_path, bytes_of_text(edit->after->files[0]->path));
        if (announced_as == NULL)
            return refuse(draft, "adds", edit->id, err);
        bool was_reserved = announced_as->id == edit->id && edit->id != 0;
        if (draft->origin != NULL && edit->id < manifest_next_fragment_id(draft->head) &&
            !was_reserved)
            return error_set(err, STATUS_INVALID, "the staged manifest reuses fragment id %" PRIu32,
                             edit->id);
        unmatched -= announced_as->physical_rows > 0 && unmatched > 0;
        *announced_as = *edit->after;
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
    if (edit->after == NULL)
        return named && draft_does(draft, EFFECT_REMOVES_FRAGMENTS)
                   ? STATUS_OK
                   : refuse(draft, "drops", edit->id, err);
    bool deletions_differ = !fragment_same_deletions(edit->before, edit->after);
    if (deletions_differ && !(named && draft_does(draft, EFFECT_DELETES_ROWS)))
        return refuse(draft, "changes the deletions of", edit->id, err);

    bool writes = draft_does(draft, EFFECT_ADDS_COLUMNS) ||
                  (named && draft_does(draft, EFFECT_REWRITES_COLUMNS));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < edit->after->n_files; i++) {
        Pb__DataFile *file = edit->after->files[i];
        if (fragment_find_file(edit->before, file) != NULL || admit_is_spent(draft, file))
            continue;
        if (!writes)
            return refuse(draft, "adds a file to", edit->id, err);
        GATHER(pending, admit_file(draft, edit->after, file, err));
    }
    const bool *moved =
        fragment_moved_fields(draft->arena, edit->before, edit->after, draft->schema);
    const struct field *unlisted = moved != NULL && draft->operation == OPERATION_UPDATE && writes
                                       ? columns_find_unlisted(draft, moved, deletions_differ)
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
    return STATUS_OK;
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
    if (draft_does(draft, EFFECT_COPIES_VERSION))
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
