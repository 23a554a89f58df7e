#include "core/schema/storable.h"

#include "core/schema/semantic.h"

#include <string.h>
#include <strings.h>

struct subject {
    struct arena *arena;
    const struct field *field;
    enum data_version format;
    const char *layout; /* its exact type */
    const char *item;   /* that type without the fixed-size lists around it */
    enum type_family family;
    bool is_vector;
    bool has_empty_vector;
};

/* Each rule returns what Lance cannot do, to follow the word "cannot"; or NULL. */
typedef const char *rule(const struct subject *subject);

static struct subject subject_of(struct arena *arena, const struct field *field,
                                 enum data_version format)
{
    struct subject subject = {.arena = arena, .field = field, .format = format};
    subject.item = subject.layout = field_layout(arena, field);
    for (const char *rest; (rest = text_after(subject.item, "fixed_size_list:")) != NULL &&
                           strchr(rest, ':') != NULL;) {
        subject.is_vector = true;
        subject.has_empty_vector |= text_ends_with(rest, ":0");
        subject.item = arena_strndup(arena, rest, (size_t)(strrchr(rest, ':') - rest));
    }
    struct logical_type type;
    struct error ignored;
    if (field_type(arena, field, &type, &ignored) == STATUS_OK)
        subject.family = type.family;
    return subject;
}

static bool is_list(const struct field *field)
{
    const char *type = field->pb->logical_type;
    return text_after(type, "list") != NULL || text_after(type, "large_list") != NULL;
}

static bool is_map(const struct field *field)
{
    return text_equal(field->pb->logical_type, "map");
}

static bool is_struct_vector(const struct field *field)
{
    return text_after(field->pb->logical_type, "fixed_size_list:struct:") != NULL;
}

static bool lies_in(const struct field *field, bool (*is_container)(const struct field *))
{
    while ((field = field->parent) != NULL && !is_container(field))
        continue;
    return field != NULL;
}

static bool is_dictionary(const struct subject *subject)
{
    return text_after(subject->item, "dict:") != NULL;
}

static bool has_variable_width(const struct subject *subject)
{
    return subject->family == FAMILY_STRING || subject->family == FAMILY_BINARY ||
           text_equal(subject->item, "json");
}

/* NULL if the field lacks that key. */
static const char *metadata_of(const struct subject *subject, const char *key)
{
    const Pb__Entry *entry = entries_find(ENTRIES(subject->field->pb, metadata), key);
    return entry == NULL ? NULL : bytes_to_text(subject->arena, wire_bytes(entry->value));
}

static bool is_number(const char *text, uint64_t min, uint64_t max)
{
    uint64_t value;
    return text_to_u64(text, strlen(text), &value) && value >= min && value <= max;
}

/* We respell what a change declares, but a staged manifest is published as it is. */
static const char *spelling(const struct subject *subject)
{
    const char *type = subject->field->pb->logical_type;
    if (strstr(type, "string_view") != NULL || strstr(type, "binary_view") != NULL)
        return "store a view type; declare string or binary";
    if (subject->family == FAMILY_BLOB &&
        (text_equal(type, "blob") || field_blob_version(subject->field) == 0))
        return "read a blob that its metadata does not mark as one";
    const char *id = metadata_of(subject, "lance:field_id");
    if (id != NULL && !is_number(id + (*id == '-'), 0, INT32_MAX))
        return "read the metadata lance:field_id unless it is a whole number";
    return NULL;
}

static const char *sizes(const struct subject *subject)
{
    if (subject->has_empty_vector || text_equal(subject->item, "fixed_size_binary:0"))
        return "read a fixed size of 0";
    if (subject->family == FAMILY_STRUCT_VECTOR && subject->format < DATA_2_2)
        return "store a fixed-size list of structs before data storage version 2.2";
    return NULL;
}

/* Lance splits a dictionary's type at every colon, and expects four parts. */
static const char *dictionary_spelling(const struct subject *subject)
{
    size_t colons = 0;
    for (const char *at = subject->item; is_dictionary(subject) && *at != '\0'; at++)
        colons += *at == ':';
    return colons > 3 ? "read a dictionary whose value type has a unit, a size or another parameter"
                      : NULL;
}

static const char *old_formats(const struct subject *subject)
{
    const struct field *field = subject->field;
    if (subject->format == DATA_2_1 && field_blob_version(field) == 1 && lies_in(field, is_list))
        return "read a blob inside a list in data storage version 2.1";
    if (subject->format == DATA_0_1 &&
        (subject->family == FAMILY_BLOB ||
         (subject->family == FAMILY_STRUCT && field->child_count == 0)))
        return "read a blob, or a struct without children, in data storage version 0.1";
    if (subject->format == DATA_0_1 && field->parent != NULL && is_list(field->parent) &&
        (!text_equal(field->pb->name, "item") || !field->pb->nullable || field->pb->n_metadata > 0))
        return "read a list in data storage version 0.1 unless its item is nullable, is named "
               "\"item\" and has no metadata";
    return NULL;
}

/* Arrow refuses to open a schema in which one of its own extensions is malformed. We look for the
 * keys that their metadata needs, and do not parse it. */
static const char *arrow_extensions(const struct subject *subject)
{
    static const struct {
        const char *name, *storage, *key, *fault;
    } extensions[] = {
        {"arrow.uuid", "fixed_size_binary:16", NULL,
         "read arrow.uuid unless it is a fixed_size_binary:16"},
        {"arrow.bool8", "int8", NULL, "read arrow.bool8 unless it is an int8"},
        {"arrow.fixed_shape_tensor", NULL, "\"shape\"",
         "read arrow.fixed_shape_tensor unless it is a fixed-size list with a shape in its "
         "extension metadata"},
        {"arrow.opaque", NULL, "\"vendor_name\"",
         "read arrow.opaque without type_name and vendor_name in its extension metadata"},
    };
    const Pb__Extension *extension = field_extension(subject->arena, subject->field);
    for (size_t i = 0; extension != NULL && i < ARRAY_LEN(extensions); i++) {
        if (!text_equal(extension->name, extensions[i].name))
            continue;
        const char *metadata = bytes_to_text(subject->arena, wire_bytes(extension->metadata));
        bool fits = extensions[i].storage != NULL
                        ? text_equal(subject->layout, extensions[i].storage)
                        : strstr(metadata, extensions[i].key) != NULL;
        if (!fits || (text_ends_with(extension->name, "tensor") && !subject->is_vector))
            return extensions[i].fault;
    }
    return NULL;
}

static const char *leaves(const struct subject *subject)
{
    const struct field *field = subject->field;
    if (text_equal(subject->layout, "null") && !field->pb->nullable)
        return "write a field of type null that is not nullable";
    if (subject->is_vector && (has_variable_width(subject) || is_dictionary(subject) ||
                               (subject->format == DATA_0_1 && text_equal(subject->item, "null"))))
        return "write a fixed-size list whose items have no fixed width; use a list";
    if (text_after(subject->item, "dict:json:") != NULL ||
        text_after(subject->item, "dict:blob:") != NULL ||
        text_after(subject->item, "dict:null:") != NULL)
        return "write a dictionary of nulls, json or blobs";
    if (subject->family == FAMILY_STRUCT && field->child_count == 0 && subject->format > DATA_2_0 &&
        subject->format < DATA_2_3 &&
        (lies_in(field, is_list) || lies_in(field, is_map) || lies_in(field, is_struct_vector)))
        return "write a struct without children inside a list or a map in data storage version 2.1 "
               "or 2.2";
    if ((subject->family == FAMILY_JSON || subject->family == FAMILY_BLOB) &&
        lies_in(field, is_struct_vector))
        return "write json or a blob inside a fixed-size list";
    return NULL;
}

/* A semantic-types table spells large_binary as binary with an output encoding. */
static const char *output_layout(struct arena *arena, const struct field *field)
{
    struct logical_type type;
    struct error ignored;
    if (field_type(arena, field, &type, &ignored) != STATUS_OK)
        return field->pb->logical_type;
    return type_layout(arena, &type, semantic_encoding(arena, field), false);
}

static const char *blobs(const struct subject *subject)
{
    static const char *const parts[][2] = {
        {"data", "large_binary"}, {"uri", "string"}, {"position", "uint64"}, {"size", "uint64"}};
    const struct field *field = subject->field;
    if (subject->family != FAMILY_BLOB)
        return NULL;
    if (field_blob_version(field) == 1) {
        bool fits = text_equal(subject->layout, "large_binary") || subject->format >= DATA_2_2;
        return fits && field->child_count == 0
                   ? NULL
                   : "write a version 1 blob unless it is a large_binary without children";
    }
    if (metadata_of(subject, "lance-encoding:blob") != NULL)
        return "write a version 2 blob that lance-encoding:blob also marks as version 1";
    if (lies_in(field, is_map))
        return "write a blob inside a map";
    bool fits = field->child_count == 2 || field->child_count == ARRAY_LEN(parts);
    for (size_t i = 0; fits && i < field->child_count; i++) {
        const struct field *part = field->children[i];
        fits = text_equal(part->pb->name, parts[i][0]) && (i >= 2 || part->pb->nullable) &&
               text_equal(output_layout(subject->arena, part), parts[i][1]);
    }
    return fits ? NULL
                : "write a blob unless its children are the nullable data (large_binary) and uri "
                  "(string), and optionally position and size (uint64)";
}

/* Format 0.1 does not pack, and each later one packs other types. */
static const char *packing(const struct subject *subject)
{
    const struct field *field = subject->field;
    if (subject->format == DATA_2_0 && subject->family == FAMILY_STRUCT &&
        field->child_count == 0 && field_is_marked_packed(field))
        return "pack a struct without children";
    if (subject->format == DATA_0_1 || !lies_in(field, field_is_packed))
        return NULL;
    bool fits;
    if (subject->family == FAMILY_STRUCT)
        fits = subject->format >= DATA_2_3 && field->child_count > 0;
    else if (has_variable_width(subject) || subject->is_vector)
        fits = subject->format > DATA_2_1 || (subject->format == DATA_2_0 && subject->is_vector);
    else
        fits = subject->family == FAMILY_PLAIN || subject->family == FAMILY_DECIMAL;
    if (fits && field->child_count == 0)
        fits = !is_dictionary(subject) && !text_equal(subject->item, "bool") &&
               !text_equal(subject->item, "null");
    else if (fits)
        fits = subject->family == FAMILY_STRUCT;
    return fits ? NULL
                : arena_printf(subject->arena,
                               "put the type %s into a packed struct in data storage version %s",
                               subject->layout, data_version_name(subject->format));
}

static const char *encoding_hints(const struct subject *subject)
{
    static const struct {
        const char *key;
        uint64_t min;
    } thresholds[] = {{"lance-encoding:blob-inline-size-threshold", 0},
                      {"lance-encoding:blob-dedicated-size-threshold", 1},
                      {"lance-encoding:blob-pack-file-size-threshold", 1}};
    for (size_t i = 0; field_blob_version(subject->field) == 2 && i < ARRAY_LEN(thresholds); i++) {
        const char *bytes = metadata_of(subject, thresholds[i].key);
        if (bytes != NULL && !is_number(bytes, thresholds[i].min, INT64_MAX))
            return arena_printf(subject->arena, "read \"%.50s\" as the number of bytes in %s",
                                bytes, thresholds[i].key);
    }
    const char *scheme = metadata_of(subject, "lance-encoding:compression");
    if (subject->format == DATA_2_0 && scheme != NULL && text_equal(scheme, "fsst") &&
        has_variable_width(subject))
        return "reliably compress with fsst in data storage version 2.0";
    if (subject->format < DATA_2_1)
        return NULL;
    if (scheme != NULL && !text_equal(scheme, "none") && !text_equal(scheme, "zstd") &&
        !text_equal(scheme, "lz4") && !text_equal(scheme, "fsst") &&
        !(text_equal(scheme, "pcodec") && subject->format >= DATA_2_2 &&
          !has_variable_width(subject)))
        return arena_printf(subject->arena,
                            "compress with \"%.50s\"; lance-encoding:compression is none, zstd, "
                            "lz4, fsst or for numbers pcodec",
                            scheme);
    const char *pages = metadata_of(subject, "lance-encoding:structural-encoding");
    if (pages != NULL && strcasecmp(pages, "miniblock") != 0 && strcasecmp(pages, "fullzip") != 0 &&
        (strcasecmp(pages, "sparse") != 0 || subject->format < DATA_2_3))
        return arena_printf(subject->arena,
                            "write pages as \"%.50s\"; lance-encoding:structural-encoding is "
                            "miniblock or fullzip, or from 2.3 on sparse",
                            pages);
    return NULL;
}

static enum status check(struct subject subject, rule *const *rules, struct error *err)
{
    for (; *rules != NULL; rules++) {
        const char *fault = (*rules)(&subject);
        if (fault != NULL)
            return error_in_field(err, STATUS_INVALID, subject.field->path, "Lance cannot %s",
                                  fault);
    }
    return STATUS_OK;
}

enum status storable_check_readable(struct arena *arena, const struct field *field,
                                    enum data_version format, struct error *err)
{
    static rule *const rules[] = {spelling,         sizes, dictionary_spelling, old_formats,
                                  arrow_extensions, NULL};
    return check(subject_of(arena, field, format), rules, err);
}

enum status storable_check_writable(struct arena *arena, const struct field *field,
                                    enum data_version format, struct error *err)
{
    static rule *const rules[] = {leaves, blobs, packing, encoding_hints, NULL};
    return check(subject_of(arena, field, format), rules, err);
}
