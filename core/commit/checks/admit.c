#include "core/commit/checks/admit.h"

#include "core/commit/checks/bind.h"
#include "core/commit/checks/horizon.h"
#include "core/commit/file_index.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"
#include "core/schema/validate.h"

#include <inttypes.h>

struct comparison admit_comparison(struct draft *draft, const char *source)
{
    return (struct comparison){
        .arena = draft->arena,
        .semantic = draft_is_semantic(draft),
        .source = source,
        .table = draft->schema,
        .conversions = draft->request->conversions.items,
        .conversion_count = draft->request->conversions.count,
        .conversions_used = draft->conversions_used,
    };
}

enum status admit_declared_input(struct draft *draft, bool whole_rows, struct error *err)
{
    if (draft->request->schema == NULL)
        return STATUS_OK;
    TRY(schema_check_distinct_names(draft->request->schema, err));
    struct comparison comparison = admit_comparison(draft, "the input");
    TRY(bind_writers_schema(draft, &comparison.table, err));
    return compat_input(&comparison, draft->request->schema, whole_rows, err);
}

static enum status check_unreferenced(struct draft *draft, const char *location, struct error *err)
{
    const bool *claimed = map_get(&draft->new_files, bytes_of_text(location));
    if (claimed != NULL && *claimed)
        return error_set(err, STATUS_FILE_MISMATCH, "%s, which would double its rows",
                         claimed == draft->in_plan ? "it is listed twice"
                                                   : "another request is committing it");
    const struct fragment_entry *holder = NULL;
    if (draft->origin != NULL)
        TRY(file_index_find(draft->arena, draft->context->files, draft->head,
                            draft->context->location, location, &holder, err));
    if (holder != NULL)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it is already part of the table, in fragment %" PRIu32
                         ", and committing it again would double its rows",
                         holder->id);
    map_put(draft->arena, &draft->new_files, bytes_of_text(location), draft->in_plan);
    return STATUS_OK;
}

static enum status check_format(struct draft *draft, const Pb__DataFile *file,
                                enum data_version found, struct error *err)
{
    enum data_version table = draft_data_version(draft);
    enum data_version claimed = data_version_of(file->major_version, file->minor_version);
    bool unstated = file->n_fields == 0 && file->major_version == 0 && file->minor_version == 0;
    if (!unstated && claimed != found)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it is of format %s, but is committed as %" PRIu32 ".%" PRIu32,
                         data_version_name(found), file->major_version, file->minor_version);
    if ((found == DATA_0_1) != (table == DATA_0_1) ||
        (draft_is_semantic(draft) && found < DATA_2_1))
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it is of format %s, which %s of format %s cannot hold; write it with "
                         "data storage version %s",
                         data_version_name(found),
                         draft_is_semantic(draft) ? "a semantic-types table" : "a table",
                         data_version_name(table), data_version_name(table));
    if (found != table && !features_mixed_versions(&draft->header))
        draft_warn(draft,
                   "a file of format %s in a table of format %s sets flag 256 (mixed data file "
                   "versions), which Lance releases before 12 refuse",
                   data_version_name(found), data_version_name(table));
    draft->oldest_new_data = MIN(draft->oldest_new_data, found);
    return STATUS_OK;
}

enum status admit_check_counts(const Pb__Fragment *fragment, const Pb__DataFile *file,
                               const struct input *found, struct error *err)
{
    /* Old writers record wrong sizes for 0.1 files, and Lance does not use them. */
    if (file->size_bytes != 0 && file->size_bytes != found->size &&
        found->footer->version > DATA_0_1)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it has %" PRIu64 " bytes, but file_size_bytes says %" PRIu64, found->size,
                         file->size_bytes);
    uint64_t rows = found->footer->rows;
    if (rows > UINT32_MAX)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "its %" PRIu64 " rows are more than a fragment can hold", rows);
    if (fragment->physical_rows != 0 && fragment->physical_rows != rows)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it has %" PRIu64 " rows, but its fragment's physical_rows is %" PRIu64,
                         rows, fragment->physical_rows);
    return STATUS_OK;
}

/* Whether the commit is an overwrite that lists one of the head's files again. */
static enum status find_relisted(struct draft *draft, const char *location, bool *is_relisted,
                                 struct error *err)
{
    const struct fragment_entry *holder = NULL;
    if (draft->origin == NULL && draft->head != NULL)
        TRY(file_index_find(draft->arena, draft->context->files, draft->head,
                            draft->context->location, location, &holder, err));
    *is_relisted = holder != NULL;
    return STATUS_OK;
}

static enum status check_object(struct draft *draft, const Pb__Fragment *fragment,
                                const Pb__DataFile *file, const char *location, bool is_relisted,
                                const struct input **found, struct error *err)
{
    enum status status = inputs_footer(draft->context->inputs, location, found, err);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "there is no file at %s; write it before committing it", location);
    if (status == STATUS_FORBIDDEN || status == STATUS_INVALID)
        return error_wrap(err, STATUS_FILE_MISMATCH, "it is not a file inside the table");
    TRY(status);
    draft->result->newest_file_ns = MAX(draft->result->newest_file_ns, (*found)->modified_ns);
    TRY(check_unreferenced(draft, location, err));
    if (!is_relisted) /* the head's files are safe however old they are */
        TRY(horizon_check_file(draft, *found, err));
    TRY(check_format(draft, file, (*found)->footer->version, err));
    return admit_check_counts(fragment, file, *found, err);
}

static enum status admit(struct draft *draft, Pb__Fragment *fragment, Pb__DataFile *file,
                         const struct footer **out, struct error *err)
{
    const char *location;
    const struct input *found;
    TRY(path_of_data(draft->arena, draft->context->location, &draft->header, file, &location, err));
    if (!path_is_data_name(file->path))
        return error_set(
            err, STATUS_INVALID,
            "Lance could not open a data file named \"%.200s\"; put it directly in the "
            "table's data/ folder, under a name of ASCII letters, digits and \".-_\"",
            file->path);
    bool is_relisted;
    TRY(find_relisted(draft, location, &is_relisted, err));
    enum status status = check_object(draft, fragment, file, location, is_relisted, &found, err);
    if (status == STATUS_FILE_MISMATCH)
        return error_wrap(err, status, "file \"%.200s\"", file->path);
    TRY(status);

    const struct footer *footer = *out = found->footer;
    if (draft->request->staged == NULL) {
        if (file->n_fields == 0)
            TRY(bind_by_name(draft, file, footer, err));
        file->major_version = footer->version == DATA_0_1 ? 0 : 2;
        file->minor_version = footer->version == DATA_0_1 ? 2 : footer->version - DATA_2_0;
        file->size_bytes = found->size;
        file->n_layouts = 0;
        fragment->physical_rows = footer->rows;
    }
    return bind_check_columns(draft, file, footer, is_relisted, err);
}

enum status admit_file(struct draft *draft, Pb__Fragment *fragment, Pb__DataFile *file,
                       struct error *err)
{
    const struct footer *footer;
    return admit(draft, fragment, file, &footer, err);
}

bool admit_is_spent(const struct draft *draft, const Pb__DataFile *file)
{
    if (file->n_fields == 0 || data_file_is_live(file, draft->schema))
        return false;
    const Pb__Update *update =
        draft->operation == OPERATION_UPDATE ? draft->transaction->update : NULL;
    bool writes_all =
        draft_does(draft, EFFECT_ADDS_COLUMNS) || draft->operation == OPERATION_REPLACEMENT;
    for (size_t i = 0; i < file->n_fields; i++) {
        bool is_written = writes_all;
        for (size_t j = 0; update != NULL && j < update->n_fields_modified; j++)
            is_written |= (int32_t)update->fields_modified[j] == file->fields[i];
        if (is_written && file->fields[i] != FIELD_TOMBSTONE)
            return false;
    }
    return true;
}

enum status admit_check_added_files(struct draft *draft, const struct fragment_edit *edit,
                                    struct error *err)
{
    for (size_t i = 0; i < edit->after->n_files; i++) {
        const Pb__DataFile *file = edit->after->files[i];
        if (fragment_find_file(edit->before, file) != NULL || admit_is_spent(draft, file))
            continue;
        const char *location;
        const struct input *found;
        TRY(path_of_data(draft->arena, draft->context->location, &draft->header, file, &location,
                         err));
        TRY(inputs_footer(draft->context->inputs, location, &found, err));
        TRY(bind_check_none_left_out(draft, edit->after, file, found->footer, err));
    }
    return STATUS_OK;
}

/* These parts of a fragment count only with a feature flag that we never set. */
static enum status check_no_flagged_parts(const Pb__Fragment *fragment, struct error *err)
{
    static const char *const parts[] = {
        [6] = "external row ids",          [8] = "external row versions",
        [10] = "external row versions",    [11] = "data overlays",
        [12] = "row ids in a column",      [13] = "row versions in a column",
        [14] = "row versions in a column", [15] = "a clustering id",
        [16] = "fragment metadata",
    };
    for (size_t i = 0; i < fragment->base.n_unknown_fields; i++) {
        uint32_t number = fragment->base.unknown_fields[i].tag;
        if (number < ARRAY_LEN(parts) && parts[number] != NULL)
            return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                             "a new fragment has %s, which lance-commitd does not support",
                             parts[number]);
    }
    return STATUS_OK;
}

enum status admit_fragments(struct draft *draft, Pb__Fragment *const *fragments, size_t count,
                            struct error *err)
{
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        Pb__Fragment *fragment = fragments[i];
        if (fragment->n_files == 0)
            return error_set(err, STATUS_INVALID, "new fragment %zu has no data file", i);
        TRY(check_no_flagged_parts(fragment, err));
        const struct footer **footers =
            NEW_ARRAY(draft->arena, const struct footer *, fragment->n_files);
        for (size_t j = 0; j < fragment->n_files; j++) {
            bool was_empty = j > 0 && pending == STATUS_OK && fragment->physical_rows == 0;
            GATHER(pending, admit(draft, fragment, fragment->files[j], &footers[j], err));
            if (was_empty && fragment->physical_rows > 0)
                return error_set(err, STATUS_FILE_MISMATCH,
                                 "file \"%.200s\" has no rows, unlike the rest of its fragment",
                                 fragment->files[0]->path);
        }
        for (size_t j = 0; pending == STATUS_OK && j < fragment->n_files; j++)
            TRY(bind_check_none_left_out(draft, fragment, fragment->files[j], footers[j], err));
    }
    return pending;
}
