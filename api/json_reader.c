#include "api/json.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

static json_t *unless_null(json_t *value)
{
    return json_is_null(value) ? NULL : value;
}

struct json_at json_root(struct json_reader *reader, struct arena *arena, json_t *value,
                         struct error *err)
{
    *reader = (struct json_reader){.arena = arena, .err = err};
    return (struct json_at){.reader = reader, .value = unless_null(value)};
}

enum status json_status(const struct json_at *at)
{
    return at->reader->status;
}

static const char *path_of(const struct json_at *at)
{
    if (at->parent == NULL)
        return "";
    const char *above = path_of(at->parent);
    if (at->key == NULL)
        return arena_printf(at->reader->arena, "%s[%zu]", above, at->index);
    return arena_printf(at->reader->arena, "%s%s%s", above, *above == '\0' ? "" : ".", at->key);
}

void json_refuse(const struct json_at *at, const char *format, ...)
{
    struct json_reader *reader = at->reader;
    if (reader->status != STATUS_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vprintf(reader->arena, format, arguments);
    va_end(arguments);
    reader->status = error_set(reader->err, STATUS_INVALID, "%.400s: %s",
                               at->parent == NULL ? "body" : path_of(at), message);
}

static const char *kind_of(const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object",
        [JSON_ARRAY] = "an array",
        [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer",
        [JSON_REAL] = "a number with a fraction or exponent",
        [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",
        [JSON_NULL] = "null",
    };
    return kinds[json_typeof(value)];
}

/* Whether there is a value to read; refuses one that does not `fit`. */
static bool expect(const struct json_at *at, bool fit, const char *expected)
{
    if (arena_is_full(at->reader->arena))
        json_refuse(at, "too large to decode");
    if (at->value != NULL && !fit)
        json_refuse(at, "expected %s, found %s", expected, kind_of(at->value));
    return at->value != NULL && at->reader->status == STATUS_OK;
}

json_t *json_members(const struct json_at *object)
{
    return expect(object, json_is_object(object->value), "an object") ? object->value : NULL;
}

struct json_at json_member(const struct json_at *object, const char *key)
{
    json_t *value = unless_null(json_object_get(json_members(object), key));
    return (struct json_at){object->reader, value, object, key, 0};
}

struct json_at json_need(const struct json_at *object, const char *key)
{
    struct json_at member = json_member(object, key);
    if (member.value == NULL)
        json_refuse(&member, "missing");
    return member;
}

size_t json_count(const struct json_at *array)
{
    return expect(array, json_is_array(array->value), "an array") ? json_array_size(array->value)
                                                                  : 0;
}

struct json_at json_item(const struct json_at *array, size_t index)
{
    struct json_at item = {array->reader, unless_null(json_array_get(array->value, index)), array,
                           NULL, index};
    if (item.value == NULL)
        json_refuse(&item, "expected a value, found null");
    return item;
}

static bool lists_word(const char *list, const char *word)
{
    size_t length = strlen(word);
    if (length == 0 || strchr(word, ' ') != NULL)
        return false;
    for (const char *at = list; (at = strstr(at, word)) != NULL; at++) {
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    }
    return false;
}

void json_only(const struct json_at *object, const char *allowed)
{
    json_t *members = json_members(object), *value;
    const char *key;
    json_object_foreach (members, key, value) {
        if (!lists_word(allowed, key))
            json_refuse(object, "unknown key \"%.100s\"; the keys here are: %s", key, allowed);
    }
}

char *json_read_text(struct json_at at)
{
    if (!expect(&at, json_is_string(at.value), "a string"))
        return NULL;
    return arena_strndup(at.reader->arena, json_string_value(at.value),
                         json_string_length(at.value));
}

uint64_t json_read_u64(struct json_at at, uint64_t max)
{
    uint64_t value = 0;
    bool digits = json_is_string(at.value) &&
                  text_to_u64(json_string_value(at.value), json_string_length(at.value), &value);
    if (!expect(&at, digits || json_is_integer(at.value), "an integer"))
        return 0;
    if (!digits)
        value = (uint64_t)json_integer_value(at.value);
    if (json_integer_value(at.value) < 0 || value > max) {
        json_refuse(&at, "expected an integer from 0 to %" PRIu64, max);
        return 0;
    }
    return value;
}

int64_t json_read_i64(struct json_at at, int64_t min, int64_t max)
{
    if (!expect(&at, json_is_integer(at.value), "an integer"))
        return 0;
    int64_t value = json_integer_value(at.value);
    if (value < min || value > max) {
        json_refuse(&at, "expected an integer from %" PRId64 " to %" PRId64, min, max);
        return 0;
    }
    return value;
}

bool json_read_bool(struct json_at at, bool fallback)
{
    return expect(&at, json_is_boolean(at.value), "true or false") ? json_is_true(at.value)
                                                                   : fallback;
}

struct bytes json_read_bytes(struct json_at at)
{
    if (json_is_array(at.value)) {
        size_t count = json_count(&at);
        uint8_t *bytes = arena_reserve(at.reader->arena, count);
        for (size_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)json_read_u64(json_item(&at, i), UINT8_MAX);
        return (struct bytes){bytes, count};
    }
    if (!expect(&at, json_is_string(at.value), "base64 or an array of bytes"))
        return (struct bytes){0};

    const char *text = json_string_value(at.value);
    int length = (int)json_string_length(at.value), body = 0, tail = 0;
    uint8_t *bytes = arena_reserve(at.reader->arena, (size_t)length + 3);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    EVP_DecodeInit(decoder);
    /* OpenSSL would take a "-" as the end of the input. */
    bool valid = strchr(text, '-') == NULL &&
                 EVP_DecodeUpdate(decoder, bytes, &body, (const uint8_t *)text, length) >= 0 &&
                 EVP_DecodeFinal(decoder, bytes + body, &tail) == 1;
    EVP_ENCODE_CTX_free(decoder);
    if (!valid)
        json_refuse(&at, "not valid base64");
    return (struct bytes){bytes, valid ? (size_t)(body + tail) : 0};
}
