#include "core/schema/compat.h"

bool compat_name_is_free(const struct field *field)
{
    const struct field *parent = field->parent;
    if (parent == NULL)
        return false;
    return !text_equal(parent->pb->logical_type, "struct") ||
           (parent->parent != NULL && text_equal(parent->parent->pb->logical_type, "map"));
}

const struct field *compat_counterpart(struct arena *arena, const struct schema *table,
                                       const struct field *table_parent, const struct field *input)
{
    if (table_parent == NULL || !compat_name_is_free(input))
        return schema_by_path(table, schema_child_path(arena, table_parent, input->pb->name));
    for (size_t i = 0; i < MIN(table_parent->child_count, input->parent->child_count); i++) {
        if (input->parent->children[i] == input)
            return table_parent->children[i];
    }
    return NULL;
}

bool compat_converts(const struct comparison *comparison, const struct field *table,
                     const Pb__Extension *from, const Pb__Extension *to)
{
    for (size_t i = 0; i < comparison->conversion_count; i++) {
        const Pb__Conversion *conversion = comparison->conversions[i];
        const struct field *named;
        struct error ignored;
        if (schema_lookup(comparison->arena, comparison->table, conversion->field, &named,
                          &ignored) == STATUS_OK &&
            named == table && extension_equal(conversion->from, from) &&
            extension_equal(conversion->to, to)) {
            comparison->conversions_used[i] = true;
            return true;
        }
    }
    return false;
}

static const char *describe_type(const struct field *field)
{
    static const char *const blobs[] = {NULL, "blob (version 1)", "blob (version 2)"};
    const char *blob = blobs[field_blob_version(field)];
    return blob != NULL ? blob : field->pb->logical_type;
}

enum status compat_field(const struct comparison *comparison, const struct field *table,
                         const struct field *input, struct error *err)
{
    struct arena *arena = comparison->arena;
    /* Lance reads a version 1 blob as version 2, but not the other way round. */
    bool both_blobs = field_blob_version(table) > 0 && field_blob_version(input) > 0;
    if (!(both_blobs || field_same_type(arena, table, input, comparison->semantic)) ||
        field_blob_version(input) > field_blob_version(table)) {
        bool layout_only =
            field_blob_version(table) == 0 && field_same_type(arena, table, input, true);
        return error_in_field(err, STATUS_TYPE_MISMATCH, table->path,
                              "the table has type %s, but %s has %s; cast the data%s",
                              describe_type(table), comparison->source, describe_type(input),
                              layout_only ? ", or upgrade the table to semantic types" : "");
    }
    if (field_blob_version(table) == 2)
        return STATUS_OK;

    const Pb__Extension *wanted = field_extension(arena, table);
    const Pb__Extension *found = field_extension(arena, input);
    if (extension_equal(wanted, found) || compat_converts(comparison, table, found, wanted))
        return STATUS_OK;
    return error_in_field(err, STATUS_EXTENSION_MISMATCH, table->path,
                          "the table has %s, but %s has %s; write the values under the table's "
                          "identity, or declare the conversion in \"conversions\"",
                          extension_describe(arena, wanted), comparison->source,
                          extension_describe(arena, found));
}

enum status compat_part_count(const struct field *table, const struct field *stored,
                              const char *source, struct error *err)
{
    if (table->child_count == stored->child_count)
        return STATUS_OK;
    return error_in_field(err, STATUS_TYPE_MISMATCH, table->path,
                          "it is packed and has %zu children, but %s has %zu; write all of them, "
                          "in the table's order",
                          table->child_count, source, stored->child_count);
}

enum status compat_input(const struct comparison *comparison, const struct schema *input,
                         bool whole_rows, struct error *err)
{
    struct arena *arena = comparison->arena;
    const struct schema *table = comparison->table;
    const struct field **counterparts = NEW_ARRAY(arena, const struct field *, input->count);
    bool *supplied = NEW_ARRAY(arena, bool, table->count);
    for (size_t i = 0; i < input->count;) {
        const struct field *field = input->fields[i];
        const struct field *parent = field->parent ? counterparts[field->parent->position] : NULL;
        const struct field *target = compat_counterpart(arena, table, parent, field);
        if (target == NULL)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "%s has it, but the table does not; add the column with a merge "
                                  "first, or leave it out",
                                  comparison->source);
        TRY(compat_field(comparison, target, field, err));
        counterparts[i] = target;
        supplied[target->position] = true;
        i = field_blob_version(target) > 0 ? field->end : i + 1;
    }
    for (size_t i = 0; whole_rows && i < table->count;) {
        const struct field *field = table->fields[i];
        if (!supplied[i] && !field->pb->nullable)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "it is not nullable, but %s lacks it", comparison->source);
        i = !supplied[i] || field_blob_version(field) > 0 ? field->end : i + 1;
    }
    return STATUS_OK;
}
