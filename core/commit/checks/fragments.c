/* Each fragment stays readable, keeps its values and brings no deleted row back. */
#include "core/commit/checks/admit.h"
#include "core/commit/checks/judge.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/schema/types.h"

#include <inttypes.h>

static enum status check_one_file_each(struct arena *arena, const struct draft *draft,
                                       const Pb__Fragment *fragment, struct error *err)
{
    const Pb__DataFile **holders = NEW_ARRAY(arena, const Pb__DataFile *, draft->schema->count);
    for (size_t i = 0; i < fragment->n_files; i++) {
        const Pb__DataFile *file = fragment->files[i];
        for (size_t j = 0; j < file->n_fields; j++) {
            const struct field *field = schema_by_id(draft->schema, file->fields[j]);
            if (field == NULL || !field_is_one_column(field))
                continue;
            if (holders[field->position] != NULL)
                return error_in_field(err, STATUS_FILE_MISMATCH, field->path,
                                      "one fragment has it twice, in \"%.200s\" and in \"%.200s\"",
                                      holders[field->position]->path, file->path);
            holders[field->position] = file;
        }
    }
    return STATUS_OK;
}

/* Lance fills in the missing children of a struct, but not inside a map or a fixed-size list. */
static enum status check_whole_containers(struct arena *arena, const struct draft *draft,
                                          const Pb__Fragment *fragment, struct error *err)
{
    const Pb__DataFile **holders = NULL;
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const char *type = field->pb->logical_type;
        if (field->child_count == 0 ||
            !(text_equal(type, "map") || text_after(type, "fixed_size_list:") != NULL))
            continue;
        holders = holders != NULL ? holders : fragment_holders(arena, fragment, draft->schema);
        for (size_t j = i + 1; j < field->end; j++) {
            if (holders[j] != holders[i])
                return error_in_field(err, STATUS_SCHEMA_MISMATCH, draft->schema->fields[j]->path,
                                      "file \"%.200s\" lacks it, but has other parts of its map or "
                                      "fixed-size list, which Lance can only read whole",
                                      holders[i]->path);
        }
    }
    return STATUS_OK;
}

/* A column without a file reads as null, so it must be nullable; format 0.1 has no such columns. */
static enum status check_required(struct arena *arena, const struct draft *draft,
                                  const Pb__Fragment *fragment, struct error *err)
{
    TRY(check_whole_containers(arena, draft, fragment, err));
    const Pb__DataFile **holders = fragment_holders(arena, fragment, draft->schema);
    bool legacy = draft_data_version(draft) == DATA_0_1;
    for (size_t i = 0; i < draft->schema->count;) {
        const struct field *field = draft->schema->fields[i];
        if (holders[i] == NULL && (legacy || !field->pb->nullable))
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "%s, but the fragment of file \"%.200s\" has no column for it",
                                  legacy ? "format 0.1 stores every field" : "it is not nullable",
                                  fragment->n_files > 0 ? fragment->files[0]->path : "(none)");
        i = holders[i] == NULL ? field->end : i + 1;
    }
    return STATUS_OK;
}

/* Whether the file is listed as before, but for tombstones and a size that became known. */
static bool is_listed_alike(const Pb__DataFile *was, const Pb__DataFile *is)
{
    enum data_version version = data_version_of(was->major_version, was->minor_version);
    if (version != data_version_of(is->major_version, is->minor_version) ||
        was->n_fields != is->n_fields || was->n_column_indices != is->n_column_indices ||
        (was->size_bytes != 0 && is->size_bytes != 0 && was->size_bytes != is->size_bytes &&
         version > DATA_0_1))
        return false;
    for (size_t i = 0; i < was->n_fields; i++) {
        if (is->fields[i] != was->fields[i] && is->fields[i] != FIELD_TOMBSTONE)
            return false;
        if (i < was->n_column_indices && is->fields[i] != FIELD_TOMBSTONE &&
            is->column_indices[i] != was->column_indices[i])
            return false;
    }
    return true;
}

static enum status check_values_kept(struct arena *arena, const struct draft *draft,
                                     const struct fragment_edit *edit, struct error *err)
{
    for (size_t i = 0; i < edit->after->n_files; i++) {
        const Pb__DataFile *was = fragment_find_file(edit->before, edit->after->files[i]);
        if (was != NULL && !is_listed_alike(was, edit->after->files[i]))
            return error_set(
                err, STATUS_FILE_MISMATCH,
                "file \"%.200s\" of fragment %" PRIu32
                " is listed with other columns, another format or another size than before",
                was->path, edit->id);
    }
    const Pb__DataFile **was = fragment_holders(arena, edit->before, draft->schema);
    const Pb__DataFile **is = fragment_holders(arena, edit->after, draft->schema);
    for (size_t i = 0; i < draft->schema->count; i++) {
        if (was[i] != NULL && is[i] == NULL)
            return error_in_field(err, STATUS_FILE_MISMATCH, draft->schema->fields[i]->path,
                                  "fragment %" PRIu32
                                  " would lose its values, which are in \"%.200s\"",
                                  edit->id, was[i]->path);
    }
    return STATUS_OK;
}

static enum status check_rows_kept(struct draft *draft, const struct fragment_edit *edit,
                                   struct error *err)
{
    uint64_t rows = edit->after->physical_rows;
    if (edit->before != NULL && rows != edit->before->physical_rows)
        TRY(draft_rows(draft, edit->before, &rows, err));
    if (rows != edit->after->physical_rows)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "fragment %" PRIu32 " has %" PRIu64 " physical rows, not %" PRIu64,
                         edit->id, rows, edit->after->physical_rows);
    const Pb__DeletionFile *before = edit->before == NULL ? NULL : edit->before->deletion_file;
    if (wire_equal(draft->arena, before, edit->after->deletion_file))
        return STATUS_OK;

    const rowset *was = rowset_new(draft->arena), *is;
    enum status pending = STATUS_OK;
    GATHER(pending, draft_new_deletions(draft, edit->after, &is, err));
    if (edit->before != NULL)
        GATHER(pending, draft_deletions(draft, edit->before, &was, err));
    TRY(pending);
    if (!roaring_bitmap_is_subset(was, is))
        return error_set(err, STATUS_FILE_MISMATCH,
                         "the commit would bring back %" PRIu64
                         " deleted rows of fragment %" PRIu32,
                         rowset_count(rowset_minus(draft->arena, was, is)), edit->id);
    return STATUS_OK;
}

static enum status check_columns(struct arena *scratch, const struct draft *draft,
                                 const struct fragment_edit *edit, struct error *err)
{
    TRY(check_one_file_each(scratch, draft, edit->after, err));
    if (edit->before == NULL)
        return check_required(scratch, draft, edit->after, err);
    TRY(check_whole_containers(scratch, draft, edit->after, err));
    return check_values_kept(scratch, draft, edit, err);
}

enum status judge_fragment_columns(const struct draft *draft, const Pb__Fragment *fragment,
                                   struct error *err)
{
    TRY(check_one_file_each(draft->arena, draft, fragment, err));
    return check_required(draft->arena, draft, fragment, err);
}

/* A schema that asks for more is checked against every fragment, edited or not. */
static enum status check_all_required(struct draft *draft, struct error *err)
{
    rowset *edited = rowset_new(draft->arena);
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        roaring_bitmap_add(edited, edit->id);
        if (edit->after != NULL)
            TRY(check_required(draft->arena, draft, edit->after, err));
    }
    enum status status = STATUS_OK;
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    for (const struct fragment_entry *entry;
         status == STATUS_OK && (entry = fragments_next(&cursor));) {
        if (roaring_bitmap_contains(edited, entry->id))
            continue;
        struct arena *scratch = arena_new();
        Pb__Fragment *fragment;
        status = fragment_decode(scratch, entry, &fragment, err);
        if (status == STATUS_OK)
            status = check_required(scratch, draft, fragment, err);
        arena_free(scratch);
    }
    return status;
}

/* A new child can leave a map incomplete, and a dropped one can be all that a struct had stored. */
static bool changes_children(const struct draft *draft)
{
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *earlier = schema_by_id(draft->head->schema, field->id);
        if (earlier != NULL ? earlier->child_count != field->child_count
                            : field->parent != NULL &&
                                  schema_by_id(draft->head->schema, field->parent->id) != NULL)
            return true;
    }
    return false;
}

enum status judge_fragments(struct draft *draft, struct error *err)
{
    enum status pending = STATUS_OK;
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->after == NULL)
            continue;
        struct arena *scratch = arena_new();
        enum status status = check_columns(scratch, draft, edit, err);
        arena_free(scratch);
        TRY(status);
        if (edit->before != NULL)
            GATHER(pending, admit_check_added_files(draft, edit, err));
        GATHER(pending, check_rows_kept(draft, edit, err));
    }
    TRY(pending);
    if (draft->origin != NULL && !schema_equal(draft->head->schema, draft->schema) &&
        (judge_schema_effect(draft).tightens || changes_children(draft) ||
         draft_data_version(draft) == DATA_0_1))
        TRY(check_all_required(draft, err));
    return lineage_check(draft, err);
}
