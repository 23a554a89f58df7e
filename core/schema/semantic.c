#include "core/schema/semantic.h"

#include "core/schema/validate.h"

enum status semantic_spell(struct arena *arena, const struct field *field, bool semantic,
                           Pb__Field *stored, struct error *err)
{
    struct logical_type type;
    TRY(field_type(arena, field, &type, err));
    if (semantic && type.family == FAMILY_DICTIONARY)
        return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                              "%s has no semantic type: only strings and binary can be dictionary "
                              "values in a semantic-types table; cast it to its value type",
                              field->pb->logical_type);
    struct entries metadata = ENTRIES(stored, metadata);
    if (semantic && type.implied != NULL && entries_find(metadata, KEY_OUTPUT_ENCODING) == NULL)
        metadata = entries_with(arena, metadata, KEY_OUTPUT_ENCODING, bytes_of_text(type.implied));
    if (entries_find(metadata, KEY_EXTENSION_NAME) == NULL && *stored->extension_name != '\0')
        metadata = entries_with(arena, metadata, KEY_EXTENSION_NAME,
                                bytes_of_text(stored->extension_name));
    ENTRIES_STORE(stored, metadata, metadata);
    stored->logical_type = (char *)(semantic ? type.canonical : field_layout(arena, field));
    field_derive(arena, stored);
    return STATUS_OK;
}

static const char *encodings_of(const struct logical_type *type)
{
    switch (type->family) {
    case FAMILY_STRING:
        return "utf8, large_utf8, utf8_view or dictionary:<key>:<utf8 or large_utf8>";
    case FAMILY_BINARY:
        return "binary, large_binary, binary_view or dictionary:<key>:<binary or large_binary>";
    case FAMILY_LIST:
        return "list or large_list";
    case FAMILY_JSON:
        return "arrow.json or lance.json";
    case FAMILY_DECIMAL:
        return type_allows_encoding(type, "decimal128") ? "decimal128 or decimal256"
                                                        : "only decimal256";
    default:
        return "none";
    }
}

enum status semantic_check_encoding(struct arena *arena, const struct field *field,
                                    const char *encoding, struct error *err)
{
    struct logical_type type;
    TRY(field_type(arena, field, &type, err));
    if (type_allows_encoding(&type, encoding))
        return STATUS_OK;
    return error_in_field(err, STATUS_INVALID, field->path,
                          "\"%.100s\" is not an output encoding of %s, which has %s", encoding,
                          type.family == FAMILY_BLOB ? "blob" : type.canonical,
                          encodings_of(&type));
}

const char *semantic_encoding(struct arena *arena, const struct field *field)
{
    struct logical_type type;
    struct error ignored;
    if (field_type(arena, field, &type, &ignored) != STATUS_OK)
        return NULL;
    const Pb__Entry *entry = entries_find(ENTRIES(field->pb, metadata), KEY_OUTPUT_ENCODING);
    const char *chosen =
        entry == NULL ? type.implied : bytes_to_text(arena, wire_bytes(entry->value));
    return chosen != NULL && type_allows_encoding(&type, chosen) ? chosen
                                                                 : type_default_encoding(&type);
}

const char *semantic_noted_layout(Pb__Layout *const *layouts, size_t count, int32_t field_id)
{
    for (size_t i = 0; i < count; i++) {
        if (layouts[i]->field_id == field_id)
            return layouts[i]->logical_type;
    }
    return NULL;
}

const char *semantic_usual_layout(struct arena *arena, const Pb__Manifest *header,
                                  const struct field *field)
{
    const char *noted =
        semantic_noted_layout(header->usual_layouts, header->n_usual_layouts, field->id);
    return noted != NULL ? noted : field_layout(arena, field);
}

Pb__Layout *semantic_new_layout(struct arena *arena, int32_t field_id, const char *layout)
{
    Pb__Layout *note = wire_new(arena, &pb__layout__descriptor);
    note->field_id = field_id;
    note->logical_type = (char *)layout;
    return note;
}
