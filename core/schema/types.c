/* The grammar of logical types, and the one table of layouts and output encodings. */
#include "core/schema/types.h"

#include <string.h>

enum { decimal128_precision_max = 38, decimal256_precision_max = 76, type_bytes_max = 512 };

/* A family's first row is its default encoding and gives its canonical name. */
static const struct spelling {
    const char *name;
    enum type_family family;
    const char *encoding;
    const char *stored_as; /* for input only: the layout that a file gets */
} spellings[] = {
    {"string", FAMILY_STRING, "utf8", NULL},
    {"large_string", FAMILY_STRING, "large_utf8", NULL},
    {"string_view", FAMILY_STRING, "utf8_view", "string"},
    {"binary", FAMILY_BINARY, "binary", NULL},
    {"large_binary", FAMILY_BINARY, "large_binary", NULL},
    {"binary_view", FAMILY_BINARY, "binary_view", "binary"},
    {"list", FAMILY_LIST, "list", NULL},
    {"large_list", FAMILY_LIST, "large_list", NULL},
    {"list.struct", FAMILY_LIST, "list", NULL},
    {"large_list.struct", FAMILY_LIST, "large_list", NULL},
    {"json", FAMILY_JSON, "arrow.json", NULL},
    {"json", FAMILY_JSON, "lance.json", NULL},
    {"blob", FAMILY_BLOB, NULL, NULL},
    {"struct", FAMILY_STRUCT, NULL, NULL},
    {"map", FAMILY_MAP, NULL, NULL},
};

static const char *const integers[] = {"int8",  "int16",  "int32",  "int64",
                                       "uint8", "uint16", "uint32", "uint64"};
static const char *const plain_types[] = {
    "null",       "bool",       "halffloat",   "float",       "double",
    "date32:day", "date64:ms",  "time32:s",    "time32:ms",   "time64:us",
    "time64:ns",  "duration:s", "duration:ms", "duration:us", "duration:ns",
};
static const char *const time_units[] = {"s", "ms", "us", "ns"};

static bool among(const char *const *words, size_t count, const char *text, size_t length)
{
    for (size_t i = 0; i < count; i++) {
        if (strlen(words[i]) == length && memcmp(words[i], text, length) == 0)
            return true;
    }
    return false;
}

#define AMONG(words, text, length) among(words, ARRAY_LEN(words), text, length)

/* `encoding` NULL finds the family's default. */
static const struct spelling *by_encoding(enum type_family family, const char *encoding)
{
    for (const struct spelling *row = spellings; row < spellings + ARRAY_LEN(spellings); row++) {
        if (row->family == family &&
            (encoding == NULL || (row->encoding != NULL && text_equal(row->encoding, encoding))))
            return row;
    }
    return NULL;
}

static const struct spelling *by_name(const char *name)
{
    for (const struct spelling *row = spellings; row < spellings + ARRAY_LEN(spellings); row++) {
        if (text_equal(row->name, name))
            return row;
    }
    return NULL;
}

static bool can_fill_dictionary(const struct spelling *row)
{
    return row != NULL && row->stored_as == NULL &&
           (row->family == FAMILY_STRING || row->family == FAMILY_BINARY);
}

/* A number as Lance prints it: no sign, no leading zero. */
static bool read_number(const char *text, size_t length, uint64_t max, uint64_t *value)
{
    return text_to_u64(text, length, value) && *value <= max && (length == 1 || text[0] != '0');
}

static bool is_plain(const char *text)
{
    uint64_t width;
    const char *rest = text_after(text, "timestamp:");
    if (rest != NULL) {
        size_t unit = strcspn(rest, ":");
        return AMONG(time_units, rest, unit) && rest[unit] == ':' && rest[unit + 1] != '\0';
    }
    rest = text_after(text, "fixed_size_binary:");
    if (rest != NULL)
        return read_number(rest, strlen(rest), INT32_MAX, &width);
    return AMONG(integers, text, strlen(text)) || AMONG(plain_types, text, strlen(text));
}

/* [128: | 256:] precision : scale */
static bool parse_decimal(struct arena *arena, const char *text, struct logical_type *type)
{
    const char *narrow = text_after(text, "128:"), *wide = text_after(text, "256:");
    text = narrow != NULL ? narrow : wide != NULL ? wide : text;
    size_t length = strcspn(text, ":");
    uint64_t precision, scale;
    if (text[length] != ':' ||
        !read_number(text, length,
                     narrow != NULL ? decimal128_precision_max : decimal256_precision_max,
                     &precision))
        return false;
    bool negative = text[length + 1] == '-';
    const char *digits = text + length + 1 + negative;
    if (precision == 0 ||
        !read_number(digits, strlen(digits), negative ? 128 : precision, &scale) ||
        (negative && scale == 0))
        return false;
    type->family = FAMILY_DECIMAL;
    type->precision = (unsigned)precision;
    type->scale = negative ? -(int)scale : (int)scale;
    type->canonical = arena_printf(arena, "decimal:%s", text);
    type->implied = wide != NULL && precision <= decimal128_precision_max ? "decimal256" : NULL;
    return true;
}

static bool parse(struct arena *arena, const char *text, struct logical_type *type);

static bool has_children(const struct logical_type *type)
{
    return type->family == FAMILY_LIST || type->family == FAMILY_MAP ||
           type->family == FAMILY_STRUCT || type->family == FAMILY_STRUCT_VECTOR;
}

/* values : key : false, where the values' type may hold colons too */
static bool parse_dictionary(struct arena *arena, const char *text, struct logical_type *type)
{
    if (!text_ends_with(text, ":false"))
        return false;
    char *values = arena_strndup(arena, text, strlen(text) - strlen(":false"));
    char *key = strrchr(values, ':');
    if (key == NULL)
        return false;
    *key++ = '\0';
    struct logical_type inner;
    if (!AMONG(integers, key, strlen(key)) || !parse(arena, values, &inner) || has_children(&inner))
        return false;
    const struct spelling *row = by_name(values);
    type->family = FAMILY_DICTIONARY;
    if (can_fill_dictionary(row)) {
        type->family = row->family;
        type->canonical = inner.canonical;
        type->implied = arena_printf(arena, "dictionary:%s:%s", key, row->encoding);
    }
    return true;
}

/* item : length, where the item's type may hold colons too */
static bool parse_vector(struct arena *arena, const char *text, struct logical_type *type)
{
    const char *colon = strrchr(text, ':');
    uint64_t length;
    if (colon == NULL || !read_number(colon + 1, strlen(colon + 1), INT32_MAX, &length))
        return false;
    const char *name = arena_strndup(arena, text, (size_t)(colon - text));
    struct logical_type item;
    if (text_equal(name, "lance.bfloat16") || text_equal(name, "json"))
        return true;
    if (!parse(arena, name, &item))
        return false;
    if (item.family == FAMILY_STRUCT) {
        type->family = FAMILY_STRUCT_VECTOR;
        return true;
    }
    *type = item;
    type->prefix = arena_printf(arena, "fixed_size_list:%s", item.prefix);
    type->suffix = arena_printf(arena, "%s%s", item.suffix, colon);
    type->canonical = arena_printf(arena, "fixed_size_list:%s%s", item.canonical, colon);
    return !has_children(&item) && item.family != FAMILY_BLOB;
}

static bool parse(struct arena *arena, const char *text, struct logical_type *type)
{
    *type = (struct logical_type){FAMILY_PLAIN, .canonical = text, .prefix = "", .suffix = ""};
    const struct spelling *row = by_name(text);
    if (row != NULL) {
        const struct spelling *first = by_encoding(row->family, NULL);
        type->family = row->family;
        type->canonical = first->name;
        type->implied =
            row == first || text_equal(row->encoding, first->encoding) ? NULL : row->encoding;
        return true;
    }
    const char *rest;
    if ((rest = text_after(text, "decimal:")) != NULL)
        return parse_decimal(arena, rest, type);
    if ((rest = text_after(text, "dict:")) != NULL)
        return parse_dictionary(arena, rest, type);
    if ((rest = text_after(text, "fixed_size_list:")) != NULL)
        return parse_vector(arena, rest, type);
    return is_plain(text);
}

enum status type_parse(struct arena *arena, const char *text, struct logical_type *out,
                       struct error *err)
{
    if (strlen(text) <= type_bytes_max && parse(arena, text, out))
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "\"%.200s\" is not a Lance logical type; examples are int64, float, double, "
                     "bool, string, timestamp:us:UTC, decimal:128:10:2 and fixed_size_list:float:4",
                     text);
}

const char *type_default_encoding(const struct logical_type *type)
{
    if (type->family == FAMILY_DECIMAL)
        return type->precision <= decimal128_precision_max ? "decimal128" : "decimal256";
    const struct spelling *row = by_encoding(type->family, NULL);
    return row == NULL ? NULL : row->encoding;
}

/* Reads dictionary:<key>:<values>, giving the values' row; NULL for anything else. */
static const struct spelling *dictionary_values(enum type_family family, const char *encoding,
                                                struct bytes *key)
{
    const char *rest = encoding == NULL ? NULL : text_after(encoding, "dictionary:");
    size_t length = rest == NULL ? 0 : strcspn(rest, ":");
    if (rest == NULL || rest[length] != ':' || !AMONG(integers, rest, length))
        return NULL;
    *key = (struct bytes){(const uint8_t *)rest, length};
    const struct spelling *row = by_encoding(family, rest + length + 1);
    return can_fill_dictionary(row) ? row : NULL;
}

bool type_allows_encoding(const struct logical_type *type, const char *encoding)
{
    if (type->family == FAMILY_DECIMAL)
        return text_equal(encoding, "decimal256") ||
               text_equal(encoding, type_default_encoding(type));
    struct bytes key;
    return by_encoding(type->family, encoding) != NULL ||
           dictionary_values(type->family, encoding, &key) != NULL;
}

const char *type_layout(struct arena *arena, const struct logical_type *type, const char *encoding,
                        bool child_is_struct)
{
    if (encoding == NULL)
        encoding = type_default_encoding(type);
    if (encoding == NULL)
        return type->canonical;
    if (type->family == FAMILY_DECIMAL)
        return arena_printf(arena, "%sdecimal:%s:%u:%d%s", type->prefix,
                            encoding + strlen("decimal"), type->precision, type->scale,
                            type->suffix);
    struct bytes key;
    const struct spelling *row = dictionary_values(type->family, encoding, &key);
    if (row != NULL)
        return arena_printf(arena, "%sdict:%s:%.*s:false%s", type->prefix, row->name, (int)key.len,
                            (const char *)key.data, type->suffix);
    row = by_encoding(type->family, encoding);
    return arena_printf(
        arena, "%s%s%s%s", type->prefix, row->stored_as != NULL ? row->stored_as : row->name,
        type->family == FAMILY_LIST && child_is_struct ? ".struct" : "", type->suffix);
}
