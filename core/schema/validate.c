#include "core/schema/validate.h"

#include <string.h>

enum lance_encoding { ENCODING_NONE, ENCODING_PLAIN, ENCODING_VARIABLE, ENCODING_DICTIONARY };

/* Lance's own extensions, with the storage type of those that it transforms. */
static const struct {
    const char *name, *storage;
} own_extensions[] = {
    {"lance.json", "json"},
    {"lance.blob.v2", "struct"},
    {"lance.bfloat16", "fixed_size_binary:2"},
    {"lance.arrow.image_uri", NULL},
    {"lance.arrow.encoded_image", NULL},
    {"lance.arrow.fixed_shape_image_tensor", NULL},
};

static const char *const system_columns[] = {
    "_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version",
};

static enum lance_encoding encoding_of(const char *type)
{
    if (text_after(type, "dict:") != NULL)
        return ENCODING_DICTIONARY;
    if (text_equal(type, "struct"))
        return ENCODING_NONE;
    const char *plain = text_after(type, "large_") != NULL ? text_after(type, "large_") : type;
    bool variable =
        text_equal(plain, "string") || text_equal(plain, "binary") || text_equal(plain, "json");
    return variable ? ENCODING_VARIABLE : ENCODING_PLAIN;
}

static bool read_position(struct entries metadata, const char *key, uint32_t *position)
{
    struct bytes text = entries_value(metadata, key);
    uint64_t value = 0;
    bool present = text_to_u64((const char *)text.data, text.len, &value) && value <= UINT32_MAX;
    *position = present ? (uint32_t)value : 0;
    return present;
}

void field_derive(struct arena *arena, Pb__Field *field)
{
    struct entries metadata = ENTRIES(field, metadata);
    field->encoding = encoding_of(field->logical_type);
    if (field->encoding != ENCODING_DICTIONARY)
        field->dictionary = NULL;
    else if (field->dictionary == NULL)
        field->dictionary = wire_new(arena, &pb__dictionary_position__descriptor);
    field->extension_name = bytes_to_text(arena, entries_value(metadata, KEY_EXTENSION_NAME));
    field->primary_key = read_position(metadata, "lance-schema:unenforced-primary-key:position",
                                       &field->primary_key_position) ||
                         entries_true(metadata, "lance-schema:unenforced-primary-key");
    (void)read_position(metadata, "lance-schema:unenforced-clustering-key:position",
                        &field->clustering_key_position);
}

/* What the field's children must be, or NULL if they are. */
static const char *shape_fault(const struct field *field, enum type_family family)
{
    const char *type = field->pb->logical_type;
    switch (family) {
    case FAMILY_STRUCT:
        return NULL;
    case FAMILY_BLOB:
        if (field_blob_version(field) == 1)
            return text_ends_with(type, "binary") ? NULL : "to be large_binary, as it is a blob";
        return field->child_count >= 2 ? NULL : "the children of a blob";
    case FAMILY_LIST:
        if (text_ends_with(type, ".struct") && !field_has_struct_child(field))
            return "one child, a struct";
        return field->child_count == 1 ? NULL : "one child, its item";
    case FAMILY_STRUCT_VECTOR:
        return field_has_struct_child(field) ? NULL : "one child, a struct";
    case FAMILY_MAP:
        return field_has_struct_child(field) && field->children[0]->child_count == 2 &&
                       !field->children[0]->children[0]->pb->nullable
                   ? NULL
                   : "one child, a struct of a non-nullable key and a value";
    default:
        return field->child_count == 0 ? NULL : "no children";
    }
}

enum status field_check_type(struct arena *arena, const struct field *field,
                             enum data_version format, struct error *err)
{
    struct logical_type type;
    TRY(field_type(arena, field, &type, err));
    const char *fault = shape_fault(field, type.family);
    if (fault != NULL)
        return error_in_field(err, STATUS_INVALID, field->path, "type %s needs %s",
                              field->pb->logical_type, fault);
    if (field_is_marked_packed(field) && !field_is_one_column(field))
        return error_in_field(err, STATUS_INVALID, field->path,
                              "its metadata marks it as packed, which only a struct can be; Lance "
                              "would not find its values");
    bool needs_2_2 = type.family == FAMILY_MAP || field_blob_version(field) == 2;
    if (needs_2_2 && format < DATA_2_2)
        return error_in_field(
            err, STATUS_INVALID, field->path, "%s needs data storage version 2.2 or later, not %s",
            type.family == FAMILY_MAP ? "a map" : "a version 2 blob", data_version_name(format));
    return STATUS_OK;
}

enum status field_check_extension(struct arena *arena, const struct field *field, struct error *err)
{
    const Pb__Extension *extension = field_extension(arena, field);
    if (extension == NULL)
        return STATUS_OK;
    const char *type = field->pb->logical_type;
    const char *name = text_equal(extension->name, "arrow.json") ? "lance.json" : extension->name;
    for (size_t i = 0; i < ARRAY_LEN(own_extensions); i++) {
        const char *storage = own_extensions[i].storage;
        if (!text_equal(name, own_extensions[i].name))
            continue;
        if (storage == NULL ? !text_equal(type, "json") : text_equal(type, storage))
            return STATUS_OK;
        return error_in_field(err, STATUS_EXTENSION_MISMATCH, field->path,
                              "extension \"%s\" cannot have the storage type %s", extension->name,
                              type);
    }
    if (text_after(name, "lance.") != NULL)
        return error_in_field(err, STATUS_EXTENSION_MISMATCH, field->path,
                              "extension names that start with \"lance.\" are reserved, and "
                              "\"%.100s\" is none of Lance's own; choose another prefix",
                              name);
    if (text_equal(type, "json") || field_blob_version(field) == 2 ||
        strstr(type, ":lance.bfloat16:") != NULL)
        return error_in_field(err, STATUS_EXTENSION_MISMATCH, field->path,
                              "extension \"%.100s\" cannot be layered on json, a version 2 blob or "
                              "bfloat16, which are extensions themselves",
                              name);
    return STATUS_OK;
}

enum status field_check_name(const struct field *field, struct error *err)
{
    if (field->parent != NULL)
        return STATUS_OK;
    const char *name = field->pb->name;
    if (*name == '\0' || strpbrk(name, ".`") != NULL)
        return error_in_field(
            err, STATUS_INVALID, field->path,
            "Lance needs a top-level name that is not empty and has no dot or backtick");
    for (size_t i = 0; i < ARRAY_LEN(system_columns); i++) {
        if (text_equal(name, system_columns[i]))
            return error_in_field(err, STATUS_INVALID, field->path,
                                  "Lance reserves this name for a system column");
    }
    return STATUS_OK;
}

enum status schema_check_distinct_names(const struct schema *schema, struct error *err)
{
    for (size_t i = 1; i < schema->count; i++) {
        if (text_equal(schema->by_path[i - 1]->path, schema->by_path[i]->path))
            return error_in_field(err, STATUS_INVALID, schema->by_path[i]->path,
                                  "two fields have this name");
    }
    return STATUS_OK;
}
