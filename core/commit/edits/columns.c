#include "core/commit/edits/columns.h"

#include "core/commit/checks/admit.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"
#include "core/schema/types.h"

#include <assert.h>
#include <inttypes.h>

bool columns_drop_dead_files(struct draft *draft, Pb__Fragment *fragment)
{
    Pb__DataFile **live = NEW_ARRAY(draft->arena, Pb__DataFile *, fragment->n_files);
    size_t count = 0, before = fragment->n_files;
    for (size_t i = 0; i < before; i++) {
        if (data_file_is_live(fragment->files[i], draft->schema))
            live[count++] = fragment->files[i];
    }
    fragment->files = live;
    fragment->n_files = count;
    return count < before;
}

/* Whether every column that `file` has of the field now comes from `added`. */
static bool is_superseded(const struct draft *draft, const struct field *field,
                          const Pb__DataFile *file, const Pb__DataFile **was,
                          const Pb__DataFile **added)
{
    for (size_t i = field->position; i < field->end; i++) {
        if (was[i] == file && added[i] == NULL && field_is_one_column(draft->schema->fields[i]))
            return false;
    }
    return added[field->position] != NULL;
}

enum status columns_supersede(struct draft *draft, Pb__Fragment *fragment,
                              const Pb__Fragment *newer, struct error *err)
{
    assert(newer->n_files > 0);
    struct arena *arena = draft->arena;
    const Pb__DataFile **was = fragment_holders(arena, fragment, draft->schema);
    const Pb__DataFile **added = fragment_holders(arena, newer, draft->schema);
    Pb__DataFile **files = NEW_ARRAY(arena, Pb__DataFile *, fragment->n_files + newer->n_files);
    for (size_t i = 0; i < fragment->n_files; i++) {
        const Pb__DataFile *old = fragment->files[i];
        Pb__DataFile *file = files[i] = CLONE(arena, old);
        file->fields = arena_copy(arena, old->fields, old->n_fields * sizeof(*old->fields));
        bool tombstoned = false;
        for (size_t j = 0; j < file->n_fields; j++) {
            const struct field *field = schema_by_id(draft->schema, file->fields[j]);
            if (field != NULL && is_superseded(draft, field, old, was, added)) {
                file->fields[j] = FIELD_TOMBSTONE;
                tombstoned = true;
            }
        }
        if (tombstoned && draft_data_version(draft) == DATA_0_1 &&
            data_file_is_live(file, draft->schema))
            return error_set(err, STATUS_UNSUPPORTED,
                             "format 0.1 cannot replace only some columns of file \"%.200s\"",
                             file->path);
    }
    for (size_t i = 0; i < newer->n_files; i++)
        files[fragment->n_files++] = newer->files[i];
    fragment->files = files;
    columns_drop_dead_files(draft, fragment);
    return STATUS_OK;
}

/* Admits the files of `requested` that `fragment` lacks into `*newer`. */
static enum status admit_newer(struct draft *draft, const Pb__Fragment *fragment,
                               const Pb__Fragment *requested, Pb__Fragment *newer,
                               struct error *err)
{
    pb__fragment__init(newer);
    TRY(draft_rows(draft, fragment, &newer->physical_rows, err));
    newer->files = NEW_ARRAY(draft->arena, Pb__DataFile *, requested->n_files);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < requested->n_files; i++) {
        Pb__DataFile *file = requested->files[i];
        if (admit_is_spent(draft, file) || fragment_find_file(fragment, file) != NULL)
            continue;
        GATHER(pending, admit_file(draft, newer, file, err));
        newer->files[newer->n_files++] = file;
    }
    return pending;
}

/* Whether a file that replaces a column is sure to be meant so. If the request does something else
 * too, the file may be one that the head has replaced since, and taking it would undo that. */
static bool means_to_replace(const struct draft *draft, const Pb__Fragment *newer)
{
    if (draft->operation == OPERATION_UPDATE && draft->transaction->update->n_fields_modified > 0)
        return true;
    return newer->n_files == 1 && schema_equal(draft->head->schema, draft->schema);
}

enum status columns_add_files(struct draft *draft, Pb__Fragment *fragment,
                              const Pb__Fragment *requested, struct error *err)
{
    struct arena *arena = draft->arena;
    Pb__Fragment newer, kept = *requested;
    TRY(admit_newer(draft, fragment, requested, &newer, err));
    kept.files = arena_copy(arena, requested->files, kept.n_files * sizeof(*kept.files));
    for (size_t i = 0; i < kept.n_files; i++) {
        if (kept.files[i]->n_fields == 0)
            kept.files[i] = fragment_find_file(fragment, kept.files[i]);
    }
    const Pb__DataFile **actual = fragment_holders(arena, fragment, draft->schema);
    const Pb__DataFile **assumed = fragment_holders(arena, &kept, draft->schema);
    const Pb__DataFile **added = fragment_holders(arena, &newer, draft->schema);
    bool replaces = means_to_replace(draft, &newer);
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        bool agrees = added[i] == NULL ? data_file_same(actual[i], assumed[i])
                                       : replaces || actual[i] == NULL ||
                                             fragment_find_file(requested, actual[i]) != NULL;
        if (field->child_count == 0 && !agrees)
            return error_conflict(err, draft_last_writer(draft, fragment->id), true,
                                  "the table has field \"%s\" of fragment %" PRIu64
                                  " in file \"%.200s\", but the request has it in \"%.200s\"",
                                  field->path, fragment->id, actual[i] ? actual[i]->path : "(none)",
                                  assumed[i] ? assumed[i]->path : "(none)");
    }
    return newer.n_files == 0 ? STATUS_OK : columns_supersede(draft, fragment, &newer, err);
}

bool *columns_find_listed(struct arena *arena, const struct schema *schema,
                          const Pb__Update *update)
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

const struct field *columns_find_unlisted(struct draft *draft, const bool *moved, bool deletes)
{
    assert(draft->operation == OPERATION_UPDATE);
    const Pb__Update *update = draft->transaction->update;
    /* One that lists nothing is taken at its files, if rewriting columns is all that it can mean.
     */
    if (update->n_fields_modified == 0 && (update->mode == UPDATE_COLUMNS || !deletes))
        return NULL;
    const bool *listed = columns_find_listed(draft->arena, draft->schema, update);
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        if (moved[i] && !listed[i] && field_is_one_column(field))
            return field;
    }
    return NULL;
}
