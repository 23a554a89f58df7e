/* JSON as clients send and receive it, on jansson. A value belongs to the thread that made it. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <jansson.h>

/* Parses any JSON value, which `arena` then owns. Takes a byte order mark (UTF-8 or UTF-16) and
 * integers up to 2^64 - 1; refuses repeated keys. Errors give the line and column. */
MUST_USE enum status json_parse(struct arena *arena, struct bytes text, json_t **out,
                                struct error *err);
/* The same, but quicker: no part of the value may be changed, or be kept beyond `arena`. */
MUST_USE enum status json_parse_read_only(struct arena *arena, struct bytes text, json_t **out,
                                          struct error *err);
/* Hands the caller's reference to `arena`. */
json_t *json_give(struct arena *arena, json_t *value);
/* Compact text with a final newline. Takes the caller's reference to `value`. */
struct bytes json_render(struct arena *arena, json_t *value);
/* One text for a parsed value, whatever its spacing and the order of its keys were. Hashes of it
 * are stored, so it must never change. */
struct bytes json_canonical(struct arena *arena, const json_t *value);

/* Values for replies. Text that is not UTF-8 is mended, and NULL becomes null. */
json_t *json_text(const char *text);
json_t *json_text_of(struct bytes bytes);
json_t *json_u64(uint64_t value); /* above 2^63 - 1 it is a number only through json_render */
json_t *json_base64(struct bytes bytes);
json_t *json_time(int64_t unix_ns); /* RFC 3339, in UTC */
json_t *json_findings(const finding_list *findings);

/* A place in a request. The first mistake is kept in `err`, with its path, and every later read
 * gives zeros, so a decoder runs straight through and asks json_status once at the end. */
struct json_at {
    struct json_reader *reader;
    json_t *value;                /* NULL if absent or null */
    const struct json_at *parent; /* which must outlive this place */
    const char *key;              /* or NULL, for an array's item */
    size_t index;
};

struct json_reader {
    struct arena *arena;
    struct error *err;
    enum status status;
};

/* Starts reading. `reader` is the caller's storage. */
struct json_at json_root(struct json_reader *reader, struct arena *arena, json_t *value,
                         struct error *err);
MUST_USE enum status json_status(const struct json_at *at);
/* Records a mistake at this place, unless one is known already. */
PRINTF_LIKE(2, 3) void json_refuse(const struct json_at *at, const char *format, ...);

/* The member or item, whose `value` may be NULL. json_need refuses that. */
struct json_at json_member(const struct json_at *object, const char *key);
struct json_at json_need(const struct json_at *object, const char *key);
struct json_at json_item(const struct json_at *array, size_t index);
/* Expects an object with no keys but those in `allowed`, a list separated by spaces. */
void json_only(const struct json_at *object, const char *allowed);
/* Expects an object or nothing, and returns it for json_object_foreach; NULL after a mistake. */
json_t *json_members(const struct json_at *object);
/* Expects an array or nothing. */
size_t json_count(const struct json_at *array);

/* Each gives NULL, 0 or `fallback` for an absent value. Text is copied into the arena. */
char *json_read_text(struct json_at at);
uint64_t json_read_u64(struct json_at at, uint64_t max);
int64_t json_read_i64(struct json_at at, int64_t min, int64_t max);
bool json_read_bool(struct json_at at, bool fallback);
/* From base64, or from an array of byte values. */
struct bytes json_read_bytes(struct json_at at);
