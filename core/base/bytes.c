#include "core/base/bytes.h"

#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

struct bytes bytes_copy(struct arena *arena, struct bytes source)
{
    return (struct bytes){arena_copy(arena, source.data, source.len), source.len};
}

struct bytes bytes_join(struct arena *arena, const struct bytes *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].len;
    uint8_t *joined = arena_reserve(arena, total);
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].len > 0)
            memcpy(joined + at, parts[i].data, parts[i].len);
        at += parts[i].len;
    }
    return (struct bytes){joined, total};
}

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

uint64_t bytes_hash(struct bytes bytes)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ bytes.data[i]) * 0x100000001b3U;
    return hash;
}

char *bytes_hex(struct arena *arena, struct bytes bytes)
{
    char *text = arena_alloc(arena, bytes.len * 2 + 1, 1);
    for (size_t i = 0; i < bytes.len; i++) {
        text[2 * i] = hex_digits[bytes.data[i] >> 4];
        text[2 * i + 1] = hex_digits[bytes.data[i] & 15];
    }
    return text;
}

/* The length of the character at `at`, or 0 for a NUL or a malformed one. */
static size_t character_length(const uint8_t *at, size_t left)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0x80)
        return at[0] != 0;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > left)
        return 0;
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool bytes_are_text(struct bytes bytes)
{
    for (size_t at = 0; at < bytes.len;) {
        bool is_ascii = bytes.data[at] > 0 && bytes.data[at] < 0x80;
        size_t length = is_ascii ? 1 : character_length(bytes.data + at, bytes.len - at);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

char *bytes_to_text(struct arena *arena, struct bytes bytes)
{
    if (bytes_are_text(bytes))
        return arena_strndup(arena, (const char *)bytes.data, bytes.len);
    static const uint8_t replacement[] = {0xef, 0xbf, 0xbd};
    char *text = arena_alloc(arena, bytes.len * 3 + 1, 1);
    char *end = text;
    for (size_t at = 0; at < bytes.len;) {
        size_t length = character_length(bytes.data + at, bytes.len - at);
        end = length > 0 ? mempcpy(end, bytes.data + at, length) : mempcpy(end, replacement, 3);
        at += MAX(length, 1);
    }
    return text;
}

uint64_t load_le(const uint8_t *at, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value |= (uint64_t)at[i] << (8 * i);
    return value;
}

void store_le(uint8_t *at, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++)
        at[i] = (uint8_t)(value >> (8 * i));
}

int compare_u64(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

bool text_to_u64(const char *text, size_t length, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text[i] - '0', &value))
            return false;
    }
    *out = value;
    return length > 0;
}

char *uuid_format(struct arena *arena, const uint8_t uuid[16])
{
    const char *hex = bytes_hex(arena, (struct bytes){uuid, 16});
    return arena_printf(arena, "%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16,
                        hex + 20);
}

bool uuid_parse(const char *text, uint8_t uuid[16])
{
    memset(uuid, 0, 16);
    size_t digits = 0;
    for (; *text != '\0'; text++) {
        if (*text == '-')
            continue;
        int lower = *text >= 'A' && *text <= 'F' ? *text + ('a' - 'A') : *text;
        const char *digit = strchr(hex_digits, lower);
        if (digit == NULL || digits == 32)
            return false;
        uuid[digits / 2] = (uint8_t)(uuid[digits / 2] << 4 | (digit - hex_digits));
        digits++;
    }
    return digits == 32;
}
