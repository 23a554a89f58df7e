#include "core/commit/checks/bind.h"

#include "core/commit/checks/admit.h"
#include "core/format/fragment_data.h"
#include "core/schema/semantic.h"

#include <assert.h>
#include <inttypes.h>

/* A Lance client moves read_version up when it rebases, past renames that its files predate. */
enum { rename_lookback_versions = 32 };

enum status bind_writers_schema(struct draft *draft, const struct schema **out, struct error *err)
{
    *out = draft->schema;
    if (draft_starts_afresh(draft) || draft_does(draft, EFFECT_ADDS_COLUMNS))
        return STATUS_OK;
    for (size_t i = 0; i < draft->since.count; i++) {
        if (draft->since.items[i]->sets_schema) {
            const struct manifest *base;
            TRY(draft_base(draft, &base, err));
            *out = base->schema;
            break;
        }
    }
    return STATUS_OK;
}

static const char *describe(struct draft *draft, const Pb__DataFile *file)
{
    return arena_printf(draft->arena, "file \"%.200s\"", file->path);
}

static enum status find_by_name(struct draft *draft, const struct schema *table,
                                const Pb__DataFile *file, const struct field *stored,
                                const struct field **out, struct error *err)
{
    const struct field *parent = NULL;
    if (stored->parent != NULL)
        TRY(find_by_name(draft, table, file, stored->parent, &parent, err));
    *out = compat_counterpart(draft->arena, table, parent, stored);
    if (*out != NULL)
        return STATUS_OK;
    if (parent != NULL) {
        struct comparison comparison = admit_comparison(draft, describe(draft, file));
        TRY(compat_field(&comparison, parent, stored->parent, err));
    }
    return error_in_field(err, STATUS_SCHEMA_MISMATCH, stored->path,
                          "%s has it, but the table does not; add the column with a merge first, "
                          "or leave it out",
                          describe(draft, file));
}

enum status bind_by_name(struct draft *draft, Pb__DataFile *file, const struct footer *footer,
                         struct error *err)
{
    const struct schema *table;
    TRY(bind_writers_schema(draft, &table, err));
    file->n_fields = footer->column_count;
    file->n_column_indices = footer->version == DATA_0_1 ? 0 : footer->column_count;
    file->fields = NEW_ARRAY(draft->arena, int32_t, footer->column_count);
    file->column_indices = NEW_ARRAY(draft->arena, int32_t, footer->column_count);
    for (size_t i = 0; i < footer->column_count; i++) {
        const struct field *field;
        TRY(find_by_name(draft, table, file, footer->columns[i], &field, err));
        /* Such a file's keys may point into another dictionary than the table's. */
        if (footer->version == DATA_0_1 && field->pb->dictionary != NULL)
            return error_in_field(err, STATUS_UNSUPPORTED, field->path,
                                  "a dictionary column of format 0.1 cannot bind by name; commit "
                                  "the fragment that Lance's writer returns");
        file->fields[i] = field->id;
        file->column_indices[i] = (int32_t)i;
    }
    return STATUS_OK;
}

static bool has_name(const struct schema *schema, int32_t id, const char *name)
{
    const struct field *field = schema_by_id(schema, id);
    return field != NULL && text_equal(field->pb->name, name);
}

/* Whether the field had that name in one of the versions just before the one that the commit read.
 * Only a field that has been `dropped` is followed past a version that lacks it. */
static enum status had_name_lately(struct draft *draft, int32_t id, const char *name, bool dropped,
                                   bool *had, struct error *err)
{
    *had = false;
    uint64_t newest = draft->read_version != 0 ? MIN(draft->read_version, draft->head->version)
                                               : draft->head->version;
    for (uint64_t back = 0; !*had && back < MIN(newest, rename_lookback_versions); back++) {
        const struct manifest *earlier;
        enum status status = inputs_manifest(draft->context->inputs, newest - back, &earlier, err);
        if (status == STATUS_NOT_FOUND ||
            (status == STATUS_OK && !dropped && !schema_by_id(earlier->schema, id)))
            break;
        TRY(status);
        *had = has_name(earlier->schema, id, name);
    }
    return STATUS_OK;
}

static enum status had_name(struct draft *draft, int32_t id, const char *name, bool *had,
                            struct error *err)
{
    const struct schema *writers;
    TRY(bind_writers_schema(draft, &writers, err));
    *had = has_name(writers, id, name);
    if (*had || draft->request->staged == NULL || draft_starts_afresh(draft))
        return STATUS_OK;
    return had_name_lately(draft, id, name, false, had, err);
}

struct binding {
    struct draft *draft;
    Pb__DataFile *file;
    bool is_relisted; /* the head has it too */
    enum data_version format;
    struct comparison comparison;
    const struct field **checked; /* the file's field, by position in the table's schema */
    LIST(Pb__Layout *) layouts;
};

static enum status check_name(struct binding *binding, const struct field *field,
                              const struct field *stored, struct error *err)
{
    bool same_depth = (field->parent == NULL) == (stored->parent == NULL);
    bool named = compat_name_is_free(field) || text_equal(field->pb->name, stored->pb->name);
    if (same_depth && !named)
        TRY(had_name(binding->draft, field->id, stored->pb->name, &named, err));
    if (same_depth && named)
        return STATUS_OK;
    return error_in_field(err, STATUS_FILE_MISMATCH, field->path,
                          "%s gives it the column \"%.200s\"; if the schema has changed since the "
                          "file was written, send the version that it was written for as "
                          "read_version",
                          binding->comparison.source, stored->path);
}

static void note_layout(struct binding *binding, const struct field *field,
                        const struct field *stored)
{
    struct arena *arena = binding->draft->arena;
    const char *layout = field_layout(arena, stored);
    if (field_blob_version(field) == 0 &&
        !text_equal(layout, semantic_usual_layout(arena, &binding->draft->header, field)))
        LIST_PUSH(arena, &binding->layouts, semantic_new_layout(arena, field->id, layout));
}

/* Checks a column, after the fields above it. */
static enum status check_field(struct binding *binding, const struct field *field,
                               const struct field *stored, struct error *err)
{
    const char *source = binding->comparison.source;
    const struct field **checked = &binding->checked[field->position];
    if (*checked == stored)
        return STATUS_OK;
    if (*checked != NULL)
        return error_in_field(err, STATUS_FILE_MISMATCH, field->path, "%s gives it two columns",
                              source);
    TRY(check_name(binding, field, stored, err));
    if (field->parent != NULL)
        TRY(check_field(binding, field->parent, stored->parent, err));
    TRY(compat_field(&binding->comparison, field, stored, err));
    if (compat_name_is_free(field) &&
        compat_counterpart(binding->draft->arena, binding->draft->schema, field->parent, stored) !=
            field)
        return error_in_field(err, STATUS_FILE_MISMATCH, field->path,
                              "%s gives it the column \"%.200s\"", source, stored->path);
    if (binding->format > DATA_0_1 && field_is_one_column(field) != field_is_one_column(stored))
        return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                              "it is a packed or empty struct in only one of the table and %s",
                              source);
    if (stored->pb->nullable && !field->pb->nullable)
        return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                              "it is not nullable, but %s declares it nullable, and one null would "
                              "break every scan; write the file with the field non-nullable",
                              source);
    if (binding->comparison.semantic)
        note_layout(binding, field, stored);
    *checked = stored;
    return STATUS_OK;
}

/* A packed struct's parts have no ids in the file, and are read by position. */
static enum status check_parts(struct binding *binding, const struct field *field,
                               const struct field *stored, struct error *err)
{
    TRY(compat_part_count(field, stored, binding->comparison.source, err));
    for (size_t i = 0; i < field->child_count; i++) {
        TRY(check_field(binding, field->children[i], stored->children[i], err));
        TRY(check_parts(binding, field->children[i], stored->children[i], err));
    }
    return STATUS_OK;
}

/* Whether a column whose id the schema lacks is one that the table has dropped. */
static enum status was_dropped(struct binding *binding, int32_t id, const struct field *stored,
                               bool *dropped, struct error *err)
{
    struct draft *draft = binding->draft;
    *dropped = false;
    if (binding->is_relisted) {
        /* An overwrite that keeps the column under another id has renumbered it. */
        const struct field *earlier = schema_by_id(draft->head->schema, id);
        *dropped = earlier == NULL || schema_by_path(draft->schema, earlier->path) == NULL;
        return STATUS_OK;
    }
    if (draft->request->staged == NULL || draft_starts_afresh(draft) || stored == NULL)
        return STATUS_OK;
    return had_name_lately(draft, id, stored->pb->name, true, dropped, err);
}

/* No reader will see such a column, so its values are lost unless that was meant. */
static enum status check_unknown_id(struct binding *binding, int32_t id, const struct field *stored,
                                    struct error *err)
{
    bool dropped;
    TRY(was_dropped(binding, id, stored, &dropped, err));
    if (dropped)
        return STATUS_OK;
    const struct field *named =
        stored == NULL ? NULL : schema_by_path(binding->draft->schema, stored->path);
    if (named != NULL)
        return error_in_field(
            err, STATUS_FILE_MISMATCH, named->path,
            "its id is %" PRId32 ", but %s lists its column under field id %" PRId32
            ", which the table does not have; commit the schema that the file was "
            "written for, with its ids",
            named->id, binding->comparison.source, id);
    return error_set(err, STATUS_FILE_MISMATCH,
                     "%s lists field id %" PRId32 ", which the table does not have; if it was "
                     "dropped since the file was written, send read_version",
                     binding->comparison.source, id);
}

/* Lance gives a dropped column's id to the next new one, and a cast column a new id. */
static enum status check_same_meaning(struct binding *binding, int32_t id,
                                      const struct field *field, const struct field *stored,
                                      struct error *err)
{
    struct draft *draft = binding->draft;
    bool is_new =
        draft_starts_afresh(draft) || (field != NULL && !schema_by_id(draft->head->schema, id));
    const struct change *ended = is_new ? NULL : draft_field_ended(draft, id);
    if (ended != NULL && (field != NULL || ended->operation != OPERATION_PROJECT))
        return error_conflict(err, ended->version, true,
                              "%s holds field id %" PRId32 ", which version %" PRIu64 " (%s) %s",
                              binding->comparison.source, id, ended->version,
                              change_operation_name(ended),
                              field != NULL ? "freed, and which now stands for another column"
                                            : "replaced with another column");
    return field == NULL && ended == NULL ? check_unknown_id(binding, id, stored, err) : STATUS_OK;
}

/* The column that entry `i` of the file's listing points at, or NULL. */
static const struct field *listed_column(const Pb__DataFile *file, const struct footer *footer,
                                         size_t i)
{
    if (footer->version == DATA_0_1)
        return schema_by_id(footer->schema, file->fields[i]);
    assert(i < file->n_column_indices);
    return (size_t)file->column_indices[i] < footer->column_count
               ? footer->columns[file->column_indices[i]]
               : NULL;
}

static enum status check_column(struct binding *binding, const struct footer *footer, size_t i,
                                struct error *err)
{
    const Pb__DataFile *file = binding->file;
    int32_t id = file->fields[i];
    if (id < 0)
        return error_set(err, STATUS_FILE_MISMATCH, "%s lists the invalid field id %" PRId32,
                         binding->comparison.source, id);
    const struct field *field = schema_by_id(binding->draft->schema, id);
    const struct field *stored = listed_column(file, footer, i);
    /* Some writers list a struct or a list too, although only its children have columns. */
    bool is_parent = footer->version > DATA_0_1 && file->column_indices[i] == -1;
    if (is_parent && field == NULL)
        return STATUS_OK;
    TRY(check_same_meaning(binding, id, field, stored, err));
    if (field == NULL || (is_parent && !field_is_one_column(field)))
        return STATUS_OK;
    if (stored == NULL)
        return error_in_field(err, STATUS_FILE_MISMATCH, field->path,
                              "%s has no column where it is said to be",
                              binding->comparison.source);
    TRY(check_field(binding, field, stored, err));
    bool packed = footer->version > DATA_0_1 && field_is_packed(field);
    return packed ? check_parts(binding, field, stored, err) : STATUS_OK;
}

/* Before format 2.1 a struct or a list has a column too, and its children cannot be read without.
 */
static enum status check_parents_listed(const struct binding *binding, struct error *err)
{
    const struct schema *schema = binding->draft->schema;
    const Pb__DataFile *file = binding->file;
    bool *listed = NEW_ARRAY(binding->draft->arena, bool, schema->count);
    for (size_t i = 0; i < file->n_fields; i++) {
        const struct field *field = schema_by_id(schema, file->fields[i]);
        if (field != NULL && (binding->format == DATA_0_1 || file->column_indices[i] >= 0))
            listed[field->position] = true;
    }
    for (size_t i = 0; i < schema->count; i++) {
        if (binding->checked[i] != NULL && !listed[i])
            return error_in_field(err, STATUS_FILE_MISMATCH, schema->fields[i]->path,
                                  "%s lists columns inside it, but not its own",
                                  binding->comparison.source);
        if (binding->format > DATA_0_1 && field_is_packed(schema->fields[i]))
            i = schema->fields[i]->end - 1;
    }
    return STATUS_OK;
}

enum status bind_check_columns(struct draft *draft, Pb__DataFile *file, const struct footer *footer,
                               bool is_relisted, struct error *err)
{
    struct binding binding = {
        .draft = draft,
        .file = file,
        .is_relisted = is_relisted,
        .format = footer->version,
        .comparison = admit_comparison(draft, describe(draft, file)),
        .checked = NEW_ARRAY(draft->arena, const struct field *, draft->schema->count)};
    if (file->n_fields == 0 ||
        (footer->version > DATA_0_1 && file->n_column_indices != file->n_fields))
        return error_set(err, STATUS_FILE_MISMATCH,
                         "%s needs at least one field, and one column index for each",
                         binding.comparison.source);
    for (size_t i = 0; i < file->n_fields; i++) {
        if (file->fields[i] != FIELD_TOMBSTONE)
            TRY(check_column(&binding, footer, i, err));
    }
    if (binding.comparison.semantic) {
        file->layouts = binding.layouts.items;
        file->n_layouts = binding.layouts.count;
    }
    return footer->version < DATA_2_1 ? check_parents_listed(&binding, err) : STATUS_OK;
}

enum status bind_check_none_left_out(struct draft *draft, const Pb__Fragment *fragment,
                                     const Pb__DataFile *file, const struct footer *footer,
                                     struct error *err)
{
    if (footer->version == DATA_0_1) /* where a fragment must have every field anyway */
        return STATUS_OK;
    bool *listed = NEW_ARRAY(draft->arena, bool, footer->schema->count);
    for (size_t i = 0; i < file->n_fields; i++) {
        const struct field *stored = listed_column(file, footer, i);
        if (stored != NULL && file->fields[i] != FIELD_TOMBSTONE)
            listed[stored->position] = true;
    }
    const Pb__DataFile **holders = NULL;
    for (size_t i = 0; i < footer->column_count; i++) {
        const struct field *stored = footer->columns[i];
        const struct field *field =
            listed[stored->position] ? NULL : schema_by_path(draft->schema, stored->path);
        if (field == NULL)
            continue;
        holders =
            holders != NULL ? holders : fragment_holders(draft->arena, fragment, draft->schema);
        if (holders[field->position] == NULL)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "%s has a column for it that \"fields\" leaves out, so it would "
                                  "read as null; list every column, or none to bind them by name",
                                  describe(draft, file));
    }
    return STATUS_OK;
}
