#include "server/cli/options.h"

#include "server/base/local_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { config_bytes_max = 1 << 20, help_column = 30, help_width = 96 };

/* In order of precedence. */
enum source { SOURCE_NONE, SOURCE_FILE, SOURCE_VARIABLE, SOURCE_FLAG };

struct parser {
    struct arena *arena;
    LIST(struct cli_option) options;
    enum source *sources; /* of each option's value */
    text_list operands;
    const char *config_path;
    bool wants_help;
};

struct unit {
    const char *suffix;
    uint64_t factor;
};

static const struct unit plain_units[] = {{"", 1}, {0}};
static const struct unit byte_units[] = {
    {"", 1},          {"B", 1},           {"KB", 1000},
    {"MB", 1000000},  {"GB", 1000000000}, {"K", 1 << 10},
    {"M", 1 << 20},   {"G", 1 << 30},     {"KiB", 1 << 10},
    {"MiB", 1 << 20}, {"GiB", 1 << 30},   {0},
};
static const struct unit time_units[] = {{"ms", 1},      {"s", 1000},     {"m", 60000},
                                         {"h", 3600000}, {"d", 86400000}, {0}};

static enum status read_number(const struct cli_option *option, const char *text,
                               const struct unit *units, const char *expected, uint64_t *out,
                               struct error *err)
{
    size_t digits = strspn(text, "0123456789");
    const char *suffix = text + digits + strspn(text + digits, " ");
    const struct unit *unit = units;
    while (unit->suffix != NULL && strcasecmp(unit->suffix, suffix) != 0)
        unit++;
    uint64_t value;
    if (!text_to_u64(text, digits, &value) || (unit->suffix == NULL && !text_equal(text, "0")) ||
        __builtin_mul_overflow(value, unit->factor, &value) || value > INT64_MAX)
        return error_set(err, STATUS_INVALID, "expected %s, found \"%s\"", expected, text);
    const char *base = units == time_units ? "ms" : "";
    if (value < option->min)
        return error_set(err, STATUS_INVALID, "must be at least %" PRIu64 "%s", option->min, base);
    if (option->max != 0 && value > option->max)
        return error_set(err, STATUS_INVALID, "must be at most %" PRIu64 "%s", option->max, base);
    *out = value;
    return STATUS_OK;
}

static bool takes_path(const struct cli_option *option)
{
    const char *kind = option->placeholder == NULL ? "" : option->placeholder;
    return text_equal(kind, "LOCATION") || text_equal(kind, "FILE") || text_equal(kind, "DIR");
}

/* The first release took every value literally, so a warehouse may have grown under the odd name.
 */
static enum status check_not_in_use(const char *literal, const char *meant, struct error *err)
{
    if (access(literal, F_OK) != 0)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "this stands for \"%s\", but something is called \"%s\" too; move that, or "
                     "give its whole path in double quotes",
                     meant, literal);
}

/* A path that a shell has not seen, or a URI that lacks a slash, would name a local folder. */
static enum status read_path(struct arena *arena, const char **text, struct error *err)
{
    const char *path = *text, *home = getenv("HOME");
    size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");
    bool like_uri =
        scheme > 0 && (text_after(path + scheme, ":/") != NULL ||
                       strncasecmp(path, "s3:", 3) == 0 || strncasecmp(path, "s3//", 4) == 0);
    if (like_uri && text_after(path, "s3://") == NULL && text_after(path, "file://") == NULL)
        return error_set(err, STATUS_INVALID,
                         "\"%s\" is neither a path nor of the form s3://bucket/prefix; for a local "
                         "folder of that name, put ./ in front",
                         path);
    if (*path == '$' ||
        (*path == '~' && ((path[1] != '/' && path[1] != '\0') || home == NULL || *home != '/')))
        return error_set(err, STATUS_INVALID, "\"%s\": %s here; write the path out", path,
                         *path == '$' ? "variables are not expanded"
                                      : "that home directory is not known");
    if (*path != '~')
        return STATUS_OK;
    *text = arena_printf(arena, "%s%s", home, path + 1);
    return check_not_in_use(path, *text, err);
}

static enum status store_value(struct arena *arena, const struct cli_option *option,
                               const char *text, struct error *err)
{
    if (option->number != NULL)
        return read_number(option, text, plain_units, "a whole number", option->number, err);
    if (option->bytes != NULL)
        return read_number(option, text, byte_units, "a size such as 64MiB", option->bytes, err);
    if (option->milliseconds != NULL)
        return read_number(option, text, time_units, "a time such as 500ms, 30s, 5m, 24h or 7d",
                           option->milliseconds, err);
    if (takes_path(option))
        TRY(read_path(arena, &text, err));
    if (option->flag != NULL) {
        *option->flag = strcasecmp(text, "true") == 0 || text_equal(text, "1");
        if (!*option->flag && strcasecmp(text, "false") != 0 && !text_equal(text, "0"))
            return error_set(err, STATUS_INVALID, "expected true or false, found \"%s\"", text);
    } else if (text[0] == '\0') {
        return error_set(err, STATUS_INVALID, "the value is empty");
    } else if (option->list != NULL) {
        LIST_PUSH(arena, option->list, text);
    } else {
        *option->text = text;
    }
    return STATUS_OK;
}

/* Sources are read in order of precedence, so a value from a better one is already there. */
static enum status assign(struct parser *parser, const struct cli_option *option,
                          enum source source, const char *place, const char *text,
                          struct error *err)
{
    enum source *known = &parser->sources[option - parser->options.items];
    if (*known > source)
        return STATUS_OK;
    *known = source;
    if (store_value(parser->arena, option, text, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", place);
    return STATUS_OK;
}

static const struct cli_option *find_option(const struct parser *parser, const char *name)
{
    for (size_t i = 0; i < parser->options.count; i++) {
        if (text_equal(parser->options.items[i].name, name))
            return &parser->options.items[i];
    }
    return NULL;
}

static enum status read_flags(struct parser *parser, int argc, char **argv, struct error *err)
{
    bool only_operands = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (only_operands || word[0] != '-' || word[1] == '\0') {
            LIST_PUSH(parser->arena, &parser->operands, word);
        } else if (text_equal(word, "--")) {
            only_operands = true;
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            parser->wants_help = true;
            return STATUS_OK;
        } else {
            const char *equals = strchrnul(word, '=');
            const char *flag = arena_strndup(parser->arena, word, (size_t)(equals - word));
            const struct cli_option *option = flag[1] == '-' ? find_option(parser, flag + 2) : NULL;
            if (option == NULL)
                return error_set(err, STATUS_INVALID, "unknown option %s", flag);
            const char *value = *equals == '=' ? equals + 1 : "true";
            if (*equals != '=' && option->flag == NULL) {
                if (++i == argc)
                    return error_set(err, STATUS_INVALID, "%s needs a value", flag);
                value = argv[i];
            }
            TRY(assign(parser, option, SOURCE_FLAG, flag, value, err));
        }
    }
    return STATUS_OK;
}

static const char *variable_of(struct arena *arena, const struct cli_option *option)
{
    char *name = arena_printf(arena, "LANCE_COMMITD_%s", option->name);
    for (char *at = name; *at != '\0'; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static enum status read_variables(struct parser *parser, bool all, struct error *err)
{
    for (size_t i = 0; i < parser->options.count; i++) {
        const struct cli_option *option = &parser->options.items[i];
        const char *name = variable_of(parser->arena, option);
        const char *value = all || option->from_environment ? getenv(name) : NULL;
        if (value == NULL || value[0] == '\0')
            continue;
        char *rest = arena_strdup(parser->arena, value);
        while (rest != NULL)
            TRY(assign(parser, option, SOURCE_VARIABLE, name,
                       strsep(&rest, option->list != NULL ? "," : ""), err));
    }
    return STATUS_OK;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* Takes the quotes and the comment off a value. A comment starts with a # after a space. */
static enum status unwrap_value(struct arena *arena, const struct cli_option *option,
                                const char *written, const char **out, struct error *err)
{
    if (*written == '"' || *written == '\'') {
        for (const char *end = written; (end = strchr(end + 1, *written)) != NULL;) {
            char next = end[1 + strspn(end + 1, " \t")];
            *out = arena_strndup(arena, written + 1, (size_t)(end - written - 1));
            if (next == '\0' || next == '#')
                return STATUS_OK;
        }
        return error_set(err, STATUS_INVALID,
                         "the value has no closing quote, or goes on after it");
    }
    if (text_after(written, "\u201c") != NULL || text_after(written, "\u2018") != NULL ||
        strstr(written, "\u00a0") != NULL)
        return error_set(err, STATUS_INVALID,
                         "the value has a typographic quote or a no-break space; use plain ones");
    const char *end = written;
    while (*end != '\0' && !(*end == '#' && (end == written || isblank((unsigned char)end[-1]))))
        end++;
    *out = trim(arena_strndup(arena, written, (size_t)(end - written)));
    if (strstr(*out, " ;") != NULL || strstr(*out, " //") != NULL)
        return error_set(
            err, STATUS_INVALID,
            "a comment starts with #; if all this is the value, put it in double quotes");
    return *end == '#' && takes_path(option) ? check_not_in_use(written, *out, err) : STATUS_OK;
}

static enum status read_config_line(struct parser *parser, char *line, const char *place,
                                    struct error *err)
{
    const char *name = trim(strsep(&line, "="));
    if (line == NULL)
        return error_set(err, STATUS_INVALID, "%s: expected NAME = VALUE", place);
    if (strstr(name, "\u00a0") != NULL)
        return error_set(err, STATUS_INVALID, "%s: the name has a no-break space; use a plain one",
                         place);
    const struct cli_option *option = find_option(parser, name);
    if (option == NULL || option->text == &parser->config_path)
        return error_set(err, STATUS_INVALID, "%s: unknown option \"%s\"", place, name);
    place = arena_printf(parser->arena, "%s: %s", place, name);
    const char *value = NULL;
    if (unwrap_value(parser->arena, option, trim(line), &value, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", place);
    return assign(parser, option, SOURCE_FILE, place, value, err);
}

static enum status read_config(struct parser *parser, struct error *err)
{
    const char *path = parser->config_path;
    struct bytes content;
    TRY(local_file_read(parser->arena, path, config_bytes_max, &content, err));
    if (!bytes_are_text(content))
        return error_set(err, STATUS_INVALID, "%s is not text in UTF-8", path);
    char *rest = (char *)content.data;
    if (text_after(rest, "\xef\xbb\xbf") != NULL)
        rest += 3;
    for (size_t number = 1; rest != NULL; number++) {
        bool ends_in_crlf = text_after(rest + strcspn(rest, "\r\n"), "\r\n") != NULL;
        char *line = trim(strsep(&rest, ends_in_crlf ? "\n" : "\r\n"));
        if (line[0] != '\0' && line[0] != '#')
            TRY(read_config_line(parser, line, arena_printf(parser->arena, "%s:%zu", path, number),
                                 err));
    }
    return STATUS_OK;
}

static enum status read_rest(struct parser *parser, const struct cli_usage *usage,
                             struct error *err)
{
    if (parser->operands.count > usage->operands_max)
        return error_set(err, STATUS_INVALID, "unexpected argument \"%s\"",
                         parser->operands.items[usage->operands_max]);
    if (parser->operands.count < usage->operands_min)
        return error_set(err, STATUS_INVALID, "an argument is missing");
    TRY(read_variables(parser, usage->configurable, err));
    if (parser->config_path != NULL)
        TRY(read_config(parser, err));
    for (size_t i = 0; i < parser->options.count; i++) {
        const struct cli_option *option = &parser->options.items[i];
        if (option->required && parser->sources[i] == SOURCE_NONE)
            return error_set(err, STATUS_INVALID, "--%s is required", option->name);
        if (option->fallback != NULL)
            TRY(assign(parser, option, SOURCE_NONE, option->name, option->fallback, err));
    }
    return STATUS_OK;
}

static void print_option(struct arena *arena, const struct cli_option *option)
{
    const char *help = option->help;
    if (option->from_environment)
        help = arena_printf(arena, "%s (or %s)", help, variable_of(arena, option));
    if (option->fallback != NULL)
        help = arena_printf(arena, "%s (default: %s)", help, option->fallback);
    int column = printf("  --%s %s", option->name, option->flag != NULL ? "" : option->placeholder);
    for (bool first = true; *help != '\0'; first = false) {
        int length = (int)strcspn(help, " ");
        if (first ? column >= help_column : column + 1 + length > help_width) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s %.*s", MAX(help_column - column, 0), "", length, help);
        help += length + (help[length] == ' ');
    }
    putchar('\n');
}

static void print_help(const struct parser *parser, const struct cli_usage *usage)
{
    printf("Usage: lance-commitd %s\n\n%s", usage->synopsis, usage->description);
    if (parser->options.count > 0)
        printf("\nOptions:\n");
    for (size_t i = 0; i < parser->options.count; i++)
        print_option(parser->arena, &parser->options.items[i]);
    if (usage->configurable)
        printf("\nEach option is also a variable (--log-level is LANCE_COMMITD_LOG_LEVEL) and a "
               "line of\n"
               "the configuration file (log-level = debug). Flags beat variables, which beat the "
               "file.\n");
    if (usage->examples != NULL)
        printf("\nExamples:\n%s", usage->examples);
}

bool options_parse(struct arena *arena, const struct cli_usage *usage, int argc, char **argv,
                   text_list *operands, int *exit_code)
{
    struct parser parser = {.arena = arena};
    if (usage->configurable)
        LIST_PUSH(arena, &parser.options,
                  (struct cli_option){"config", "FILE", "Read options from this file",
                                      .text = &parser.config_path});
    for (size_t i = 0; i < usage->option_count; i++)
        LIST_PUSH(arena, &parser.options, usage->options[i]);
    parser.sources = NEW_ARRAY(arena, enum source, parser.options.count);

    struct error err;
    enum status status = read_flags(&parser, argc, argv, &err);
    if (parser.wants_help) {
        print_help(&parser, usage);
        *exit_code = 0;
        return false;
    }
    if (status != STATUS_OK || read_rest(&parser, usage, &err) != STATUS_OK) {
        *exit_code = cli_fail(EXIT_USAGE, "%s\nUsage: lance-commitd %s\nAdd --help for more.",
                              err.message, usage->synopsis);
        return false;
    }
    if (operands != NULL)
        *operands = parser.operands;
    return true;
}

int cli_fail(int exit_code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("lance-commitd: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return exit_code;
}
