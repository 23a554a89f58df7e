#include "api/schema_json.h"

#include "api/type_spelling.h"

#include <stdlib.h>

struct entries entries_from_json(const struct json_at *at)
{
    struct arena *arena = at->reader->arena;
    json_t *members = json_members(at), *value;
    struct entries entries = {NEW_ARRAY(arena, Pb__Entry *, json_object_size(members)), 0};
    if (json_object_size(members) > entries_max)
        json_refuse(at, "%zu keys are over the limit of %d", json_object_size(members),
                    entries_max);
    const char *key;
    json_object_foreach (members, key, value) {
        const char *text = json_read_text(json_need(at, key));
        Pb__Entry *entry = entries.items[entries.count++] = wire_new(arena, &pb__entry__descriptor);
        entry->key = arena_strdup(arena, key);
        entry->value = wire_data(bytes_of_text(text == NULL ? "" : text));
    }
    return entries;
}

/* Fields in depth-first order, each `parent_id` a position until all ids are settled. */
struct field_reader {
    struct arena *arena;
    LIST(Pb__Field *) fields;
    LIST(bool) id_given;
};

static Pb__Field *add_field(struct field_reader *reader, int32_t parent, const char *name,
                            const char *type)
{
    Pb__Field *field = wire_new(reader->arena, &pb__field__descriptor);
    field->parent_id = parent;
    field->name = (char *)name;
    field->logical_type = (char *)type;
    field->nullable = true;
    LIST_PUSH(reader->arena, &reader->fields, field);
    LIST_PUSH(reader->arena, &reader->id_given, false);
    return field;
}

static void name_extension(struct arena *arena, Pb__Field *field, const char *name)
{
    struct entries metadata = ENTRIES(field, metadata);
    if (entries_find(metadata, KEY_EXTENSION_NAME) == NULL)
        ENTRIES_STORE(field, metadata,
                      entries_with(arena, metadata, KEY_EXTENSION_NAME, bytes_of_text(name)));
}

/* Spells JSON text and blobs, however they were declared, as Lance stores them. */
static void spell_transformed(struct field_reader *reader, Pb__Field *field,
                              enum type_family family, bool has_children)
{
    struct arena *arena = reader->arena;
    struct bytes extension = entries_value(ENTRIES(field, metadata), KEY_EXTENSION_NAME);
    if ((family == FAMILY_STRING && bytes_equal(extension, bytes_of_text("arrow.json"))) ||
        (family == FAMILY_BINARY && bytes_equal(extension, bytes_of_text("lance.json"))))
        field->logical_type = "json";
    if (text_equal(field->logical_type, "json"))
        name_extension(arena, field, "lance.json");
    /* Arrow always sends this key for its own extensions, and Lance refuses an append that has it
     * where the table does not. */
    bool is_arrows = text_equal(field->logical_type, "json") ||
                     bytes_equal(extension, bytes_of_text("arrow.uuid")) ||
                     bytes_equal(extension, bytes_of_text("arrow.bool8"));
    if (is_arrows && entries_find(ENTRIES(field, metadata), KEY_EXTENSION_METADATA) == NULL)
        ENTRIES_STORE(field, metadata,
                      entries_with(arena, ENTRIES(field, metadata), KEY_EXTENSION_METADATA,
                                   bytes_of_text("")));
    if (family != FAMILY_BLOB)
        return;
    if (extension.len == 0 &&
        entries_find(ENTRIES(field, metadata), "lance-encoding:blob") != NULL) {
        field->logical_type = "large_binary";
        return;
    }
    static const char *const parts[][2] = {
        {"data", "large_binary"}, {"uri", "string"}, {"position", "uint64"}, {"size", "uint64"}};
    int32_t position = (int32_t)reader->fields.count - 1;
    field->logical_type = "struct";
    name_extension(arena, field, "lance.blob.v2");
    for (size_t i = 0; !has_children && i < ARRAY_LEN(parts); i++)
        add_field(reader, position, parts[i][0], parts[i][1]);
}

static void read_fields(struct field_reader *reader, const struct json_at *list, int32_t parent,
                        size_t depth)
{
    size_t count = json_count(list);
    if (count > 0 && depth > schema_depth_max)
        json_refuse(list, "fields are nested deeper than the limit of %d", schema_depth_max);
    for (size_t i = 0; i < count && json_status(list) == STATUS_OK; i++) {
        struct json_at at = json_item(list, i);
        /* `output_encoding` is in our replies, which can be sent back as they are. */
        json_only(&at, "name type id nullable metadata children output_encoding");
        struct json_at type_at = json_need(&at, "type"), id = json_member(&at, "id");
        struct json_at metadata = json_member(&at, "metadata"),
                       children = json_member(&at, "children");
        const char *name = json_read_text(json_need(&at, "name"));
        struct logical_type type = {0};
        const char *text = type_from_json(type_at, &type);
        if (reader->fields.count >= schema_fields_max)
            json_refuse(list, "the schema has more fields than the limit of %d", schema_fields_max);
        if (json_status(list) != STATUS_OK)
            return;

        int32_t position = (int32_t)reader->fields.count;
        Pb__Field *field = add_field(reader, parent, name, text);
        reader->id_given.items[position] = id.value != NULL;
        field->id = (int32_t)json_read_i64(id, 0, INT32_MAX);
        field->nullable = json_read_bool(json_member(&at, "nullable"), true);
        ENTRIES_STORE(field, metadata, entries_from_json(&metadata));
        const char *encoding = json_read_text(json_member(&at, "output_encoding"));
        const char *implied = type.implied != NULL ? type.implied : type_default_encoding(&type);
        if (encoding != NULL && (implied == NULL || !text_equal(encoding, implied)) &&
            entries_find(ENTRIES(field, metadata), KEY_OUTPUT_ENCODING) == NULL)
            ENTRIES_STORE(field, metadata,
                          entries_with(reader->arena, ENTRIES(field, metadata), KEY_OUTPUT_ENCODING,
                                       bytes_of_text(encoding)));
        spell_transformed(reader, field, type.family, json_count(&children) > 0);
        read_fields(reader, &children, position, depth + 1);
    }
}

static void settle_ids(struct field_reader *reader)
{
    u64_list given = {0};
    for (size_t i = 0; i < reader->fields.count; i++) {
        if (reader->id_given.items[i])
            LIST_PUSH(reader->arena, &given, (uint64_t)reader->fields.items[i]->id);
    }
    if (given.count > 0)
        qsort(given.items, given.count, sizeof(*given.items), compare_u64);
    uint64_t next = 0;
    for (size_t i = 0, passed = 0; i < reader->fields.count; i++) {
        Pb__Field *field = reader->fields.items[i];
        for (; passed < given.count && given.items[passed] <= next; passed++)
            next = MAX(next, given.items[passed] + 1);
        if (!reader->id_given.items[i])
            field->id = (int32_t)next++;
        if (field->parent_id >= 0)
            field->parent_id = reader->fields.items[field->parent_id]->id;
    }
}

struct declared_schema schema_from_json(const struct json_at *at)
{
    struct declared_schema declared = {0};
    if (json_members(at) == NULL)
        return declared;
    json_only(at, "fields metadata");
    struct field_reader reader = {.arena = at->reader->arena};
    struct json_at fields = json_need(at, "fields"), metadata = json_member(at, "metadata");
    read_fields(&reader, &fields, -1, 1);
    struct entries entries = entries_from_json(&metadata);
    if (json_status(at) != STATUS_OK)
        return declared;
    settle_ids(&reader);
    struct error fault;
    if (schema_build(reader.arena, reader.fields.items, reader.fields.count, &declared.schema,
                     &fault) != STATUS_OK) {
        json_refuse(at, "%s", fault.message);
        return declared;
    }
    declared.id_given = reader.id_given.items;
    declared.metadata = metadata.value == NULL ? NULL : CLONE(reader.arena, &entries);
    return declared;
}

json_t *entries_to_json(struct entries entries)
{
    json_t *object = json_object();
    for (size_t i = 0; i < entries.count; i++)
        json_object_set_new(object, entries.items[i]->key,
                            json_text_of(wire_bytes(entries.items[i]->value)));
    return object;
}

static json_t *fields_to_json(const struct field **fields, size_t count,
                              const char *const *encodings);

static json_t *field_to_json(const struct field *field, const char *const *encodings)
{
    json_t *json =
        json_pack("{s:s, s:s, s:i, s:b}", "name", field->pb->name, "type", field->pb->logical_type,
                  "id", field->id, "nullable", field->pb->nullable);
    if (field->pb->n_metadata > 0)
        json_object_set_new(json, "metadata", entries_to_json(ENTRIES(field->pb, metadata)));
    if (encodings != NULL && encodings[field->position] != NULL)
        json_object_set_new(json, "output_encoding", json_text(encodings[field->position]));
    if (field->child_count > 0)
        json_object_set_new(json, "children",
                            fields_to_json(field->children, field->child_count, encodings));
    return json;
}

static json_t *fields_to_json(const struct field **fields, size_t count,
                              const char *const *encodings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, field_to_json(fields[i], encodings));
    return array;
}

json_t *schema_to_json(const struct schema *schema, struct entries metadata,
                       const char *const *encodings)
{
    return json_pack("{s:o, s:o}", "fields",
                     fields_to_json(schema->top, schema->top_count, encodings), "metadata",
                     entries_to_json(metadata));
}

json_t *schema_diff_to_json(const diff_list *diffs)
{
    json_t *array = json_array();
    for (size_t i = 0; i < diffs->count; i++) {
        const struct field_diff *diff = &diffs->items[i];
        json_t *changes = json_array();
        for (unsigned bit = 1; bit <= diff->differences; bit <<= 1) {
            if (diff->differences & bit)
                json_array_append_new(changes, json_string(difference_name(bit)));
        }
        json_array_append_new(
            array, json_pack("{s:s, s:o, s:o?, s:o?}", "field",
                             (diff->after ? diff->after : diff->before)->path, "changes", changes,
                             "before", diff->before ? field_to_json(diff->before, NULL) : NULL,
                             "after", diff->after ? field_to_json(diff->after, NULL) : NULL));
    }
    return array;
}

static void forget_in_fields(json_t *fields, const char *key)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_object_del(json_array_get(fields, i), key);
        forget_in_fields(json_object_get(json_array_get(fields, i), "children"), key);
    }
}

void schema_json_forget(json_t *schema, const char *key)
{
    forget_in_fields(json_object_get(schema, "fields"), key);
}
