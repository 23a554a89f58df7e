/* JSON as compact text. jansson's own writer formats each container's address to look for loops,
 * which made it a fifth of a small commit's work. It still writes whatever needs escapes or
 * rounding, so the text is the same. */
#include "api/json.h"

#include <stdlib.h>
#include <string.h>

struct writer {
    size_t flags; /* jansson's */
    char *text;
    size_t length, capacity;
};

struct member {
    const char *key;
    const json_t *value;
};

static int put(const char *piece, size_t length, void *context)
{
    struct writer *writer = context;
    if (length > writer->capacity - writer->length) {
        writer->capacity = MAX(2 * writer->capacity, writer->length + length + 960);
        writer->text = realloc(writer->text, writer->capacity);
        if (writer->text == NULL)
            abort();
    }
    memcpy(writer->text + writer->length, piece, length);
    writer->length += length;
    return 0;
}

#define PUT(writer, literal) put(literal, sizeof(literal) - 1, writer)

static void put_by_jansson(struct writer *writer, const json_t *value)
{
    if (json_dump_callback(value, put, writer, writer->flags | JSON_ENCODE_ANY) != 0)
        abort();
}

static void put_string(struct writer *writer, const char *text, size_t length)
{
    size_t plain = 0;
    while (plain < length && (uint8_t)text[plain] >= ' ' && (uint8_t)text[plain] < 0x80 &&
           text[plain] != '"' && text[plain] != '\\')
        plain++;
    if (plain < length) {
        json_t *string = json_stringn_nocheck(text, length);
        put_by_jansson(writer, string);
        json_decref(string);
        return;
    }
    PUT(writer, "\"");
    put(text, length, writer);
    PUT(writer, "\"");
}

static void put_natural(struct writer *writer, uint64_t value)
{
    char digits[20], *end = digits + sizeof(digits), *at = end;
    do
        *--at = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    put(at, (size_t)(end - at), writer);
}

static int compare_members(const void *left, const void *right)
{
    return strcmp(((const struct member *)left)->key, ((const struct member *)right)->key);
}

static void put_value(struct writer *writer, const json_t *value);

static void put_object(struct writer *writer, const json_t *object)
{
    struct member *members = heap_alloc(json_object_size(object), sizeof(*members));
    size_t count = 0;
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        members[count++] = (struct member){key, value};
    if (writer->flags & JSON_SORT_KEYS)
        qsort(members, count, sizeof(*members), compare_members);
    PUT(writer, "{");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            PUT(writer, ",");
        put_string(writer, members[i].key, strlen(members[i].key));
        PUT(writer, ":");
        put_value(writer, members[i].value);
    }
    PUT(writer, "}");
    free(members);
}

/* The parser bounds the depth. */
static void put_value(struct writer *writer, const json_t *value)
{
    if (json_is_object(value)) {
        put_object(writer, value);
    } else if (json_is_array(value)) {
        PUT(writer, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i > 0)
                PUT(writer, ",");
            put_value(writer, json_array_get(value, i));
        }
        PUT(writer, "]");
    } else if (json_is_string(value)) {
        const char *text = json_string_value(value);
        size_t length = json_string_length(value);
        if (length > 0 && *text == '\0') /* from json_u64 */
            put(text + 1, length - 1, writer);
        else
            put_string(writer, text, length);
    } else if (json_is_integer(value) && json_integer_value(value) >= 0) {
        put_natural(writer, (uint64_t)json_integer_value(value));
    } else if (json_is_null(value)) {
        PUT(writer, "null");
    } else {
        put_by_jansson(writer, value);
    }
}

struct bytes json_render(struct arena *arena, json_t *value)
{
    struct writer writer = {.flags = JSON_REAL_PRECISION(15)};
    put_value(&writer, value);
    json_decref(value);
    put("\n", sizeof("\n"), &writer); /* with its NUL */
    arena_defer(arena, free, writer.text);
    return (struct bytes){(uint8_t *)writer.text, writer.length - 1};
}

struct bytes json_canonical(struct arena *arena, const json_t *value)
{
    struct writer writer = {.flags = JSON_SORT_KEYS};
    put_value(&writer, value);
    arena_defer(arena, free, writer.text);
    return (struct bytes){(uint8_t *)writer.text, writer.length};
}
