#include "server/router/target.h"

#include <openssl/crypto.h>
#include <string.h>

enum { target_bytes_max = 16 * 1024, parameters_max = 64 };

/* A plus is a space in the path too, because Lance's client writes ids that way. */
static enum status decode(struct arena *arena, const char *text, size_t length, const char **out,
                          struct error *err)
{
    uint8_t *decoded = arena_reserve(arena, length + 1);
    size_t used = 0;
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '%') {
            decoded[used++] = text[at] == '+' ? ' ' : (uint8_t)text[at];
            continue;
        }
        int high = at + 2 < length ? OPENSSL_hexchar2int((uint8_t)text[at + 1]) : -1;
        int low = high < 0 ? -1 : OPENSSL_hexchar2int((uint8_t)text[at + 2]);
        if (low < 0)
            return error_set(
                err, STATUS_INVALID,
                "\"%.*s\" in the URL has a %% without two hex digits; write it as %%25",
                (int)length, text);
        decoded[used++] = (uint8_t)(high << 4 | low);
        at += 2;
    }
    decoded[used] = '\0';
    if (!bytes_are_text((struct bytes){decoded, used}))
        return error_set(err, STATUS_INVALID, "\"%.*s\" in the URL is not UTF-8, or has a NUL",
                         (int)length, text);
    *out = (const char *)decoded;
    return STATUS_OK;
}

static enum status parse_query(struct arena *arena, const char *at, struct target *target,
                               struct error *err)
{
    for (at += strspn(at, "&"); *at != '\0'; at += strspn(at, "&")) {
        size_t name_length = strcspn(at, "=&"), length = strcspn(at, "&");
        struct parameter parameter = {"", ""};
        TRY(decode(arena, at, name_length, &parameter.name, err));
        if (name_length < length)
            TRY(decode(arena, at + name_length + 1, length - name_length - 1, &parameter.value,
                       err));
        if (target_parameter(target, parameter.name) != NULL)
            return error_set(err, STATUS_INVALID, "the parameter \"%s\" is given twice",
                             parameter.name);
        if (target->parameters.count == parameters_max)
            return error_set(err, STATUS_TOO_LARGE, "the URL has more than %d parameters",
                             parameters_max);
        LIST_PUSH(arena, &target->parameters, parameter);
        at += length;
    }
    return STATUS_OK;
}

enum status target_parse(struct arena *arena, const char *text, struct target *out,
                         struct error *err)
{
    *out = (struct target){0};
    if (strlen(text) > target_bytes_max)
        return error_set(err, STATUS_TOO_LARGE, "the URL is longer than %d bytes",
                         target_bytes_max);
    if (text[0] != '/')
        return error_set(err, STATUS_INVALID, "the path must start with a slash");
    const char *at = text;
    while (*at == '/') {
        size_t length = strcspn(++at, "/?");
        if (length == 0 && *at != '/')
            break;
        const char *segment = "";
        TRY(decode(arena, at, length, &segment, err));
        if (text_equal(segment, ".") || text_equal(segment, ".."))
            return error_set(err, STATUS_INVALID, "the path may not have a \"%s\" in it", segment);
        LIST_PUSH(arena, &out->segments, segment);
        at += length;
    }
    return *at == '?' ? parse_query(arena, at + 1, out, err) : STATUS_OK;
}

bool target_matches(const struct target *target, const char *pattern)
{
    if (pattern[1] == '\0')
        return target->segments.count == 0;
    for (size_t i = 0; i < target->segments.count; i++) {
        const char *segment = target->segments.items[i];
        if (*pattern++ != '/' || *segment == '\0')
            return false;
        if (*pattern == '{') {
            pattern = strchrnul(pattern, '/');
            continue;
        }
        for (; *segment != '\0'; segment++, pattern++) {
            if (*segment != *pattern || *segment == '/')
                return false;
        }
    }
    return *pattern == '\0';
}

const char *target_segment(const struct target *target, const char *pattern, const char *name)
{
    for (size_t i = 0; i < target->segments.count; i++) {
        const char *rest = pattern[1] == '{' ? text_after(pattern + 2, name) : NULL;
        if (rest != NULL && *rest == '}')
            return target->segments.items[i];
        pattern = strchrnul(pattern + 1, '/');
    }
    return NULL;
}

const char *target_parameter(const struct target *target, const char *name)
{
    for (size_t i = 0; i < target->parameters.count; i++) {
        if (text_equal(target->parameters.items[i].name, name))
            return target->parameters.items[i].value;
    }
    return NULL;
}
