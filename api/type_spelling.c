#include "api/type_spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { spelling_bytes_max = 512, suggested_bytes_max = 32 };

/* Lance's name for each type without parameters, and the names that Arrow gives it. */
static const char *const simple_names[][3] = {
    {"int64"},
    {"int32"},
    {"int16"},
    {"int8"},
    {"uint64"},
    {"uint32"},
    {"uint16"},
    {"uint8"},
    {"float", "float32"},
    {"double", "float64"},
    {"halffloat", "float16", "half_float"},
    {"bool", "boolean"},
    {"string", "utf8"},
    {"large_string", "large_utf8", "largeutf8"},
    {"string_view", "utf8_view", "utf8view"},
    {"binary"},
    {"large_binary", "largebinary"},
    {"binary_view", "binaryview"},
    {"date32:day", "date32"},
    {"date64:ms", "date64"},
    {"list"},
    {"large_list", "largelist"},
    {"struct"},
    {"map"},
    {"json"},
    {"blob"},
    {"null"},
};

/* Words that other systems use, or that lack their parameters. They are only suggested. */
static const char *const hints[][2] = {
    {"int", "int64"},
    {"integer", "int64"},
    {"long", "int64"},
    {"bigint", "int64"},
    {"str", "string"},
    {"text", "string"},
    {"varchar", "string"},
    {"bytes", "binary"},
    {"date", "date32:day"},
    {"datetime", "timestamp:us:UTC"},
    {"timestamp", "timestamp:us:UTC"},
    {"time", "time64:us"},
    {"duration", "duration:us"},
    {"decimal", "decimal:128:10:2"},
    {"vector", "fixed_size_list:float:4"},
    {"fixed_size_list", "fixed_size_list:float:4"},
    {"fixed_size_binary", "fixed_size_binary:16"},
    {"dictionary", "dict:string:int32:false"},
};

/* What a name in the IANA time zone database can start with. One without a slash is a whole name.
 */
static const char *const zone_roots[] = {
    "Africa/",  "America/",  "Antarctica/", "Arctic/",   "Asia/",     "Atlantic/", "Australia/",
    "Brazil/",  "Canada/",   "Chile/",      "Etc/",      "Europe/",   "Indian/",   "Mexico/",
    "Pacific/", "US/",       "CET",         "CST6CDT",   "Cuba",      "EET",       "EST",
    "EST5EDT",  "Egypt",     "Eire",        "Factory",   "GB",        "GB-Eire",   "GMT",
    "GMT+0",    "GMT-0",     "GMT0",        "Greenwich", "HST",       "Hongkong",  "Iceland",
    "Iran",     "Israel",    "Jamaica",     "Japan",     "Kwajalein", "Libya",     "MET",
    "MST",      "MST7MDT",   "NZ",          "NZ-CHAT",   "Navajo",    "PRC",       "PST8PDT",
    "Poland",   "Portugal",  "ROC",         "ROK",       "Singapore", "Turkey",    "UCT",
    "UTC",      "Universal", "W-SU",        "WET",       "Z",         "Zulu",
};

static bool two_digits_below(const char *text, uint64_t limit)
{
    uint64_t value;
    return strlen(text) >= 2 && text_to_u64(text, 2, &value) && value < limit;
}

/* "-" is Lance's word for no zone. An offset is +HH:MM, +HHMM or +HH, as in Arrow. */
static bool is_zone(const char *zone)
{
    if (text_equal(zone, "-"))
        return true;
    if (*zone == '+' || *zone == '-') {
        if (!two_digits_below(zone + 1, 24))
            return false;
        const char *minutes = zone + 3 + (zone[3] == ':');
        return zone[3] == '\0' || (two_digits_below(minutes, 60) && minutes[2] == '\0');
    }
    for (const char *at = zone; *at != '\0'; at++) {
        if (*at == '/' ? !isalpha((unsigned char)at[1])
                       : !isalnum((unsigned char)*at) && strchr("_+-", *at) == NULL)
            return false;
    }
    size_t length = strcspn(zone, "/") + 1; /* with the slash, or the NUL */
    for (size_t i = 0; i < ARRAY_LEN(zone_roots); i++) {
        if (strncasecmp(zone, zone_roots[i], length) == 0)
            return true;
    }
    return false;
}

static char *lowered(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_strndup(arena, text, length);
    for (char *at = copy; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

/* Whether `text` starts with `prefix` in any case; if so, moves past it and any spaces. */
static bool skip(const char **text, const char *prefix)
{
    if (strncasecmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    *text += strspn(*text, " ");
    return true;
}

/* `rest` follows "timestamp": ":us", ":us:ZONE", "[us]" or "[us, tz=ZONE]". */
static const char *respell_timestamp(struct arena *arena, const char *rest)
{
    if (*rest != ':' && !((*rest == '[' && text_ends_with(rest, "]")) ||
                          (*rest == '(' && text_ends_with(rest, ")"))))
        return "";
    const char *inside = arena_strndup(arena, rest + 1, strlen(rest + 1) - (*rest != ':'));
    size_t unit = strcspn(inside, ":, ");
    const char *zone = inside + unit;
    bool has_zone = skip(&zone, *rest == ':' ? ":" : ",");
    skip(&zone, "tz=");
    if (!has_zone && *zone != '\0')
        return "";
    return arena_printf(arena, "timestamp:%s:%s", lowered(arena, inside, unit),
                        has_zone ? zone : "-");
}

/* Lance's spelling if `text` is another that we know. Otherwise something that does not parse. */
static const char *respell(struct arena *arena, const char *text)
{
    const char *rest = text, *end;
    if (skip(&rest, "timestamp"))
        return respell_timestamp(arena, rest);
    if (skip(&rest, "fixed_size_list:") && (end = strrchr(rest, ':')) != NULL)
        return arena_printf(arena, "fixed_size_list:%s%s",
                            respell(arena, arena_strndup(arena, rest, (size_t)(end - rest))), end);
    if (skip(&rest, "fixed_size_list<") && (end = strrchr(rest, '>')) != NULL && end[1] == '[' &&
        text_ends_with(end, "]")) {
        skip(&rest, "item:");
        return arena_printf(arena, "fixed_size_list:%s:%.*s",
                            respell(arena, arena_strndup(arena, rest, (size_t)(end - rest))),
                            (int)strlen(end + 2) - 1, end + 2);
    }

    /* Parameters in brackets become Lance's parts: decimal128(10, 2), time64[us]. */
    char *plain = lowered(arena, text, strlen(text)), *out = plain;
    char *open = strpbrk(plain, "[(");
    if (open != NULL && text_ends_with(open, *open == '[' ? "]" : ")")) {
        open[strlen(open) - 1] = '\0';
        for (const char *at = plain; *at != '\0'; at++) {
            if (*at != ' ')
                *out++ = (char)(at == open || *at == ',' ? ':' : *at);
        }
        *out = '\0';
    }
    if (text_after(plain, "decimal128:") != NULL || text_after(plain, "decimal256:") != NULL)
        return arena_printf(arena, "decimal:%s", plain + strlen("decimal"));
    for (size_t i = 0; i < ARRAY_LEN(simple_names); i++) {
        for (size_t j = 1; j < ARRAY_LEN(simple_names[i]) && simple_names[i][j] != NULL; j++) {
            if (text_equal(plain, simple_names[i][j]))
                return simple_names[i][0];
        }
    }
    return plain;
}

/* Insertions, deletions, replacements and swaps of neighbours. Both are short. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[suggested_bytes_max + 1][suggested_bytes_max + 1] = {0}, n = strlen(a),
                                                               m = strlen(b);
    for (size_t i = 0; i <= n; i++) {
        for (size_t j = 0; j <= m; j++) {
            cost[i][j] = i + j;
            if (i > 0 && j > 0)
                cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[n][m];
}

/* NULL if nothing is near the first word of `text`. */
static const char *nearest_type(struct arena *arena, const char *text)
{
    const char *word =
        lowered(arena, text, MIN(strcspn(text, ":[(<"), (size_t)suggested_bytes_max));
    const char *nearest = NULL;
    size_t least = strlen(word) / 3 + 1;
    for (size_t i = 0; i < ARRAY_LEN(simple_names); i++) {
        for (size_t j = 0; j < ARRAY_LEN(simple_names[i]) && simple_names[i][j] != NULL; j++) {
            size_t distance = edit_distance(word, simple_names[i][j]);
            nearest = distance < least ? simple_names[i][j] : nearest;
            least = MIN(least, distance);
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(hints); i++) {
        size_t distance = edit_distance(word, hints[i][0]);
        nearest = distance < least ? hints[i][1] : nearest;
        least = MIN(least, distance);
    }
    return nearest;
}

const char *type_from_json(struct json_at at, struct logical_type *type)
{
    struct arena *arena = at.reader->arena;
    const char *given = json_read_text(at), *text = given;
    struct error fault, ignored;
    if (given == NULL)
        return NULL;
    if (type_parse(arena, given, type, &fault) != STATUS_OK) {
        text = strlen(given) <= spelling_bytes_max ? respell(arena, given) : "";
        if (type_parse(arena, text, type, &ignored) != STATUS_OK) {
            const char *nearest = nearest_type(arena, given);
            bool has_children =
                nearest != NULL && strchr(given, '<') != NULL && strchr(nearest, ':') == NULL;
            json_refuse(&at, "%s%s", fault.message,
                        nearest == NULL ? ""
                                        : arena_printf(arena, ". Did you mean \"%s\"%s?", nearest,
                                                       has_children ? ", with \"children\"" : ""));
            return NULL;
        }
    }
    const char *unit = text_after(text, "timestamp:");
    if (unit != NULL && !is_zone(strchr(unit, ':') + 1)) {
        json_refuse(&at,
                    "\"%.100s\" is not a time zone; expected a name such as UTC or Europe/Paris, "
                    "an offset such as +02:00, or - for none",
                    strchr(unit, ':') + 1);
        return NULL;
    }
    return text;
}
