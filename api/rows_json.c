#include "api/rows_json.h"

#include <string.h>

const rowset *rows_from_json(const struct json_at *at)
{
    struct arena *arena = at->reader->arena;
    if (json_is_string(at->value) && text_equal(json_string_value(at->value), "all"))
        return NULL;
    rowset *rows = rowset_new(arena);
    if (json_is_array(at->value)) {
        for (size_t i = 0; i < json_count(at); i++)
            roaring_bitmap_add(rows, (uint32_t)json_read_u64(json_item(at, i), UINT32_MAX));
    } else if (json_is_object(at->value)) {
        json_only(at, "roaring");
        struct json_at bitmap = json_need(at, "roaring");
        struct error fault;
        if (rowset_decode(arena, json_read_bytes(bitmap), &rows, &fault) != STATUS_OK)
            json_refuse(&bitmap, "%s", fault.message);
    } else {
        json_refuse(at, "expected a list of offsets, \"all\" or {\"roaring\": \"<base64>\"}");
    }
    return rows;
}

row_selection selection_from_json(const struct json_at *at)
{
    row_selection list = {0};
    json_t *members = json_members(at), *value;
    const char *key;
    json_object_foreach (members, key, value) {
        uint32_t id = fragment_id_from_key(at, key);
        struct json_at rows = json_need(at, key);
        LIST_PUSH(at->reader->arena, &list, (struct selected_rows){id, rows_from_json(&rows)});
    }
    selection_settle(at->reader->arena, &list);
    return list;
}

uint32_t fragment_id_from_key(const struct json_at *object, const char *key)
{
    uint64_t id = 0;
    if (!text_to_u64(key, strlen(key), &id) || id > UINT32_MAX)
        json_refuse(object, "expected fragment ids as keys, found \"%.100s\"", key);
    return (uint32_t)id;
}
