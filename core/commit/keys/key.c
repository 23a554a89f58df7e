#include "core/commit/keys/key.h"

#include "core/format/key_filter.h"

#include <assert.h>

const char *key_find(struct arena *arena, const struct schema *schema, const text_list *columns,
                     struct key *out)
{
    assert(columns->count <= key_columns_max);
    out->count = columns->count;
    for (size_t i = 0; i < columns->count; i++) {
        out->fields[i] = schema_by_path(schema, schema_child_path(arena, NULL, columns->items[i]));
        if (out->fields[i] == NULL)
            return columns->items[i];
    }
    return NULL;
}

bool key_is_among(const struct key *key, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < key->count; j++) {
            if (ids[i] == (uint32_t)key->fields[j]->id)
                return true;
        }
    }
    return false;
}

bool key_has_ids(const struct key *key, const int32_t *ids, size_t count)
{
    bool has_all = count == key->count;
    for (size_t i = 0; has_all && i < key->count; i++) {
        has_all = false;
        for (size_t j = 0; j < count; j++)
            has_all |= ids[j] == key->fields[i]->id;
    }
    return has_all;
}

/* Lance leaves a key out of its filter if it holds a null, or a value of another type. */
static bool is_always_filtered(const struct field *field)
{
    static const char *const types[] = {"int32",  "int64",        "uint32", "uint64",
                                        "string", "large_string", "binary", "large_binary"};
    const char *type = field->pb->logical_type;
    bool is_known = text_after(type, "fixed_size_binary:") != NULL;
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        is_known |= text_equal(type, types[i]);
    return is_known && !field->pb->nullable;
}

bool key_is_in_filter(const struct key *key, const Pb__KeyFilter *filter)
{
    if (!key_filter_has_blocks(filter) || !key_has_ids(key, filter->field_ids, filter->n_field_ids))
        return false;
    for (size_t i = 0; i < key->count; i++) {
        if (!is_always_filtered(key->fields[i]))
            return false;
    }
    return true;
}
