#include "api/json.h"

#include <iconv.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* jansson takes up to 250 bytes for a value, so their number bounds its memory. */
enum { values_max = 4 << 20 };
/* An arena keeps what the parser frees on its way, which matters only for a large text. */
enum { in_arena_bytes_max = 64 << 10 };

/* Where jansson allocates on this thread, or NULL for the heap. */
static _Thread_local struct arena *parsing_into;

static void *allocate(size_t size)
{
    return parsing_into != NULL ? arena_reserve(parsing_into, size) : malloc(size);
}

static void deallocate(void *memory)
{
    if (parsing_into == NULL)
        free(memory);
}

/* Before any thread starts. jansson's lazy seeding is a race between threads. */
__attribute__((constructor)) static void set_up_jansson(void)
{
    json_set_alloc_funcs(allocate, deallocate);
    json_object_seed(0);
}

static bool is_digit(uint8_t c)
{
    return c >= '0' && c <= '9';
}

static enum status to_utf8(struct arena *arena, struct bytes *text, struct error *err)
{
    if (text->len >= 3 && load_le(text->data, 3) == 0xbfbbef)
        *text = (struct bytes){text->data + 3, text->len - 3};
    uint64_t mark = text->len >= 2 ? load_le(text->data, 2) : 0;
    if (mark != 0xfeff && mark != 0xfffe)
        return STATUS_OK;

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set(err, STATUS_INVALID, "the JSON is in UTF-16; send it as UTF-8");
    size_t in_left = text->len, capacity = text->len * 2, out_left = capacity;
    char *in = (char *)text->data, *start = arena_reserve(arena, capacity), *out = start;
    size_t converted = iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    if (converted == (size_t)-1)
        return error_set(err, STATUS_INVALID, "the JSON starts as UTF-16 but is not");
    *text = (struct bytes){(uint8_t *)start, capacity - out_left};
    return STATUS_OK;
}

/* The length of the string or number at `at`, or 1 for anything else. */
static size_t token_length(const uint8_t *at, size_t left)
{
    size_t length = 1;
    if (at[0] == '"') {
        while (length < left && at[length] != '"')
            length += at[length] == '\\' ? 2 : 1;
        return MIN(length + 1, left);
    }
    if (at[0] == '-' || is_digit(at[0])) {
        while (length < left && at[length] != 0 && strchr("0123456789+-.eE", at[length]) != NULL)
            length++;
    }
    return length;
}

/* jansson stops at 2^63 - 1, so larger integers travel through it as strings: plain digits on the
 * way in, and on the way out behind a NUL, which json_text never lets through. */
static enum status quote_wide_integers(struct arena *arena, struct bytes *text, struct error *err)
{
    bytes_list parts = {0};
    size_t copied = 0, values = 0;
    for (size_t at = 0; at < text->len;) {
        const uint8_t *token = text->data + at;
        size_t length = token_length(token, text->len - at);
        uint64_t value;
        if (length >= 19 && text_to_u64((const char *)token, length, &value) && value > INT64_MAX) {
            LIST_PUSH(arena, &parts, (struct bytes){text->data + copied, at - copied});
            LIST_PUSH(arena, &parts, bytes_of_text(arena_printf(arena, "\"%" PRIu64 "\"", value)));
            copied = at + length;
        }
        values += *token == ',' || *token == '[' || *token == '{';
        at += length;
    }
    if (values > values_max)
        return error_set(err, STATUS_TOO_LARGE,
                         "the JSON holds %zu values, over the limit of %d; send a protobuf "
                         "Transaction or several commits",
                         values, values_max);
    if (parts.count > 0) {
        LIST_PUSH(arena, &parts, (struct bytes){text->data + copied, text->len - copied});
        *text = bytes_join(arena, parts.items, parts.count);
    }
    return STATUS_OK;
}

static void release_json(void *value)
{
    json_decref(value);
}

json_t *json_give(struct arena *arena, json_t *value)
{
    arena_defer(arena, release_json, value);
    return value;
}

static enum status parse(struct arena *arena, struct bytes text, bool in_arena, json_t **out,
                         struct error *err)
{
    TRY(to_utf8(arena, &text, err));
    TRY(quote_wide_integers(arena, &text, err));
    json_error_t failure;
    parsing_into = in_arena ? arena : NULL;
    json_t *value = json_loadb(text.len > 0 ? (const char *)text.data : "", text.len,
                               JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &failure);
    parsing_into = NULL;
    if (value == NULL)
        return error_set(err, STATUS_INVALID, "not valid JSON at line %d, column %d: %s",
                         failure.line, failure.column, failure.text);
    *out = in_arena ? value : json_give(arena, value);
    return STATUS_OK;
}

enum status json_parse(struct arena *arena, struct bytes text, json_t **out, struct error *err)
{
    return parse(arena, text, false, out, err);
}

enum status json_parse_read_only(struct arena *arena, struct bytes text, json_t **out,
                                 struct error *err)
{
    return parse(arena, text, text.len <= in_arena_bytes_max, out, err);
}

json_t *json_text_of(struct bytes bytes)
{
    if (bytes_are_text(bytes))
        return json_stringn_nocheck(bytes.len > 0 ? (const char *)bytes.data : "", bytes.len);
    struct arena *scratch = arena_new();
    json_t *mended = json_string_nocheck(bytes_to_text(scratch, bytes));
    arena_free(scratch);
    return mended;
}

json_t *json_text(const char *text)
{
    return text == NULL ? json_null() : json_text_of(bytes_of_text(text));
}

json_t *json_u64(uint64_t value)
{
    if (value <= INT64_MAX)
        return json_integer((json_int_t)value);
    char text[24] = "";
    int digits = snprintf(text + 1, sizeof(text) - 1, "%" PRIu64, value);
    return json_stringn_nocheck(text, (size_t)digits + 1);
}

json_t *json_base64(struct bytes bytes)
{
    unsigned char *text = heap_alloc(bytes.len / 3 * 4 + 5, 1);
    int length = EVP_EncodeBlock(text, bytes.data, (int)bytes.len);
    json_t *value = json_stringn_nocheck((char *)text, (size_t)length);
    free(text);
    return value;
}

json_t *json_time(int64_t unix_ns)
{
    unix_ns = MAX(unix_ns, 0);
    time_t seconds = unix_ns / 1000000000;
    struct tm parts;
    char text[32];
    strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%06dZ", text, (int)(unix_ns % 1000000000 / 1000));
}

json_t *json_findings(const finding_list *findings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        json_t *item = json_pack("{s:o}", "message", json_text(finding->message));
        if (finding->field != NULL)
            json_object_set_new(item, "field", json_text(finding->field));
        if (finding->rule != NULL)
            json_object_set_new(item, "rule", json_text(finding->rule));
        if (finding->set_at != NULL)
            json_object_set_new(item, "set_at", json_text(finding->set_at));
        json_array_append_new(array, item);
    }
    return array;
}
