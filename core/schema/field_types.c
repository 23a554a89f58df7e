/* What a field's type, metadata and children mean together. */
#include "core/schema/types.h"

static struct bytes extension_name(const Pb__Field *field)
{
    struct bytes name = entries_value(ENTRIES(field, metadata), KEY_EXTENSION_NAME);
    return name.len > 0 ? name : bytes_of_text(field->extension_name);
}

int field_blob_version(const struct field *field)
{
    struct entries metadata = ENTRIES(field->pb, metadata);
    if (bytes_equal(extension_name(field->pb), bytes_of_text("lance.blob.v2")))
        return 2;
    if (entries_find(metadata, "lance-encoding:blob") == NULL)
        return 0;
    /* A data file describes the second version as a packed struct, without its extension. */
    return text_equal(field->pb->logical_type, "struct") &&
                   entries_true(metadata, "lance-encoding:packed")
               ? 2
               : 1;
}

bool field_is_marked_packed(const struct field *field)
{
    struct entries metadata = ENTRIES(field->pb, metadata);
    return entries_true(metadata, "packed") || entries_true(metadata, "lance-encoding:packed");
}

bool field_is_one_column(const struct field *field)
{
    return field->child_count == 0 || field_blob_version(field) > 0 ||
           (text_equal(field->pb->logical_type, "struct") && field_is_marked_packed(field));
}

bool field_is_packed(const struct field *field)
{
    return field->child_count > 0 && field_blob_version(field) == 0 && field_is_one_column(field);
}

bool field_has_struct_child(const struct field *field)
{
    return field->child_count == 1 && text_equal(field->children[0]->pb->logical_type, "struct");
}

enum status field_type(struct arena *arena, const struct field *field, struct logical_type *out,
                       struct error *err)
{
    if (type_parse(arena, field->pb->logical_type, out, err) != STATUS_OK)
        return error_in_field(err, STATUS_INVALID, field->path, "%s", err->message);
    /* A blob keeps the spelling that Lance gives it, which says how it is read. */
    if (field_blob_version(field) > 0)
        *out = (struct logical_type){FAMILY_BLOB, field->pb->logical_type, NULL, "", "", 0, 0};
    return STATUS_OK;
}

const char *field_layout(struct arena *arena, const struct field *field)
{
    struct logical_type type;
    struct error ignored;
    if (field_type(arena, field, &type, &ignored) != STATUS_OK)
        return field->pb->logical_type;
    return type_layout(arena, &type, type.implied, field_has_struct_child(field));
}

bool field_same_type(struct arena *arena, const struct field *a, const struct field *b,
                     bool semantic)
{
    int blob_a = field_blob_version(a), blob_b = field_blob_version(b);
    if (blob_a > 0 || blob_b > 0)
        return semantic ? blob_a > 0 && blob_b > 0 : blob_a == blob_b;
    if (text_equal(a->pb->logical_type, b->pb->logical_type))
        return true;
    if (!semantic)
        return text_equal(field_layout(arena, a), field_layout(arena, b));
    struct logical_type left, right;
    struct error ignored;
    return field_type(arena, a, &left, &ignored) == STATUS_OK &&
           field_type(arena, b, &right, &ignored) == STATUS_OK &&
           text_equal(left.canonical, right.canonical);
}

Pb__Extension *field_extension(struct arena *arena, const struct field *field)
{
    struct bytes name = extension_name(field->pb);
    if (name.len == 0 && text_equal(field->pb->logical_type, "json"))
        name = bytes_of_text("lance.json");
    if (name.len == 0)
        return NULL;
    Pb__Extension *extension = wire_new(arena, &pb__extension__descriptor);
    extension->name = bytes_to_text(arena, name);
    extension->metadata =
        wire_data(entries_value(ENTRIES(field->pb, metadata), KEY_EXTENSION_METADATA));
    return extension;
}

static const char *identity_name(const Pb__Extension *extension)
{
    return text_equal(extension->name, "arrow.json") ? "lance.json" : extension->name;
}

bool extension_equal(const Pb__Extension *a, const Pb__Extension *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    return text_equal(identity_name(a), identity_name(b)) &&
           bytes_equal(wire_bytes(a->metadata), wire_bytes(b->metadata));
}

const char *extension_describe(struct arena *arena, const Pb__Extension *extension)
{
    if (extension == NULL)
        return "no extension";
    if (extension->metadata.len == 0)
        return arena_printf(arena, "extension \"%.100s\"", extension->name);
    return arena_printf(arena, "extension \"%.100s\" with metadata %.150s", extension->name,
                        bytes_to_text(arena, wire_bytes(extension->metadata)));
}
