#include "api/arrow_json.h"

#include "api/schema_json.h"
#include "core/schema/types.h"

#include <stdlib.h>
#include <string.h>

/* By the first word of a Lance type. The rest go by that word. */
static const char *const renamed[][2] = {
    {"halffloat", "float16"}, {"float", "float32"},           {"double", "float64"},
    {"string", "utf8"},       {"large_string", "large_utf8"}, {"json", "large_binary"},
};

enum { nesting_max = 32 };

static json_t *sized(const char *name, long long length)
{
    return json_pack("{s:s, s:I}", "type", name, "length", (json_int_t)length);
}

/* `text` without its last `count` colons and what follows them. */
static char *without_last(struct arena *arena, const char *text, int count)
{
    char *copy = arena_strdup(arena, text);
    for (char *colon; count > 0 && (colon = strrchr(copy, ':')) != NULL; count--)
        *colon = '\0';
    return copy;
}

static long long last_number(const char *text)
{
    const char *colon = strrchr(text, ':');
    return strtol(colon == NULL ? text : colon + 1, NULL, 10) % ((long long)INT32_MAX + 1);
}

static json_t *type_to_json(struct arena *arena, const char *layout, int depth)
{
    const char *rest;
    if (depth < nesting_max && (rest = text_after(layout, "dict:")) != NULL)
        return type_to_json(arena, without_last(arena, rest, 2), depth + 1);
    if (depth < nesting_max && (rest = text_after(layout, "fixed_size_list:")) != NULL) {
        json_t *list = sized("fixed_size_list", last_number(rest));
        json_t *item = type_to_json(arena, without_last(arena, rest, 1), depth + 1);
        json_object_set_new(
            list, "fields",
            json_pack("[{s:s, s:b, s:o}]", "name", "item", "nullable", 1, "type", item));
        return list;
    }
    if (text_after(layout, "fixed_size_binary:") != NULL)
        return sized("fixed_size_binary", last_number(layout));
    if (text_equal(layout, "lance.bfloat16"))
        return sized("fixed_size_binary", 2);
    /* Lance's own clients pack precision and scale like this. */
    if (text_after(layout, "decimal:") != NULL)
        return sized(text_after(layout, "decimal:256:") != NULL ? "decimal256" : "decimal128",
                     last_number(without_last(arena, layout, 1)) * 1000 + last_number(layout));

    /* The bare words stand for microseconds without a zone. */
    if ((text_after(layout, "timestamp:") != NULL && !text_equal(layout, "timestamp:us:-")) ||
        (text_after(layout, "duration:") != NULL && !text_equal(layout, "duration:us")))
        return json_pack("{s:o}", "type", json_text(layout));

    const char *name = arena_strndup(arena, layout, strcspn(layout, ":."));
    for (size_t i = 0; i < ARRAY_LEN(renamed); i++) {
        if (text_equal(name, renamed[i][0]))
            return json_pack("{s:s}", "type", renamed[i][1]);
    }
    return json_pack("{s:o}", "type", json_text(name));
}

static json_t *fields_to_json(struct arena *arena, const struct field *const *fields, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct field *field = fields[i];
        json_t *type = type_to_json(arena, field_layout(arena, field), 0);
        if (field->child_count > 0 || text_equal(field->pb->logical_type, "struct"))
            json_object_set_new(type, "fields",
                                fields_to_json(arena, field->children, field->child_count));
        json_t *item = json_pack("{s:o, s:b, s:o}", "name", json_text(field->pb->name), "nullable",
                                 field->pb->nullable, "type", type);
        if (field->pb->n_metadata > 0)
            json_object_set_new(item, "metadata", entries_to_json(ENTRIES(field->pb, metadata)));
        json_array_append_new(array, item);
    }
    return array;
}

json_t *arrow_schema_to_json(struct arena *arena, const struct schema *schema,
                             struct entries metadata)
{
    return json_pack("{s:o, s:o*}", "fields", fields_to_json(arena, schema->top, schema->top_count),
                     "metadata", metadata.count > 0 ? entries_to_json(metadata) : NULL);
}
