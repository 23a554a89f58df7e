/* Borrowed runs of bytes, and small questions about text. Any thread. */
#pragma once

#include "core/base/arena.h"

#include <stdbool.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t len;
};

typedef LIST(struct bytes) bytes_list;
typedef LIST(const char *) text_list;
typedef LIST(uint64_t) u64_list;

struct bytes bytes_of_text(const char *text);
struct bytes bytes_copy(struct arena *arena, struct bytes source);
struct bytes bytes_join(struct arena *arena, const struct bytes *parts, size_t count);
bool bytes_equal(struct bytes a, struct bytes b);
/* Not for keys that an adversary gains by colliding. */
uint64_t bytes_hash(struct bytes bytes);
char *bytes_hex(struct arena *arena, struct bytes bytes);
/* Whether they are UTF-8 without a NUL. */
bool bytes_are_text(struct bytes bytes);
/* A copy with U+FFFD in place of each byte that bytes_are_text would refuse. */
char *bytes_to_text(struct arena *arena, struct bytes bytes);

/* A little-endian integer of `width` bytes, at most 8. */
uint64_t load_le(const uint8_t *at, size_t width);
void store_le(uint8_t *at, size_t width, uint64_t value);
/* For qsort and bsearch. */
int compare_u64(const void *a, const void *b);

bool text_equal(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Reads `length` decimal digits and nothing else. */
MUST_USE bool text_to_u64(const char *text, size_t length, uint64_t *out);
/* 16 bytes as 8-4-4-4-12 hex digits, and back. */
char *uuid_format(struct arena *arena, const uint8_t uuid[16]);
MUST_USE bool uuid_parse(const char *text, uint8_t uuid[16]);
