#include "server/store/s3/aws_config.h"

#include "server/base/local_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { file_bytes_max = 1 << 20, word_bytes_max = 64 };

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text;
}

enum status aws_read_file(struct arena *arena, const char *path, char **out, struct error *err)
{
    struct bytes content;
    TRY(local_file_read(arena, path, file_bytes_max, &content, err));
    if (memchr(content.data, '\0', content.len) != NULL)
        return error_set(err, STATUS_INVALID, "%s is not text in UTF-8; is it in UTF-16?", path);
    const char *text = (const char *)content.data, *unmarked = text_after(text, "\xEF\xBB\xBF");
    *out = trim(arena_strdup(arena, unmarked != NULL ? unmarked : text));
    return STATUS_OK;
}

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}

const char *aws_profile_get(const struct aws_profile *profile, const char *key)
{
    const char *value = map_get(&profile->values, bytes_of_text(key));
    return value != NULL && *value != '\0' ? value : NULL;
}

const char *aws_setting(const struct aws_profile *profile, const char *variables, const char *key)
{
    while (*variables != '\0') {
        char name[64];
        size_t length = strcspn(variables, " ");
        (void)snprintf(name, sizeof(name), "%.*s", (int)length, variables);
        if (aws_variable(name) != NULL)
            return aws_variable(name);
        variables += length + (variables[length] == ' ');
    }
    return aws_profile_get(profile, key);
}

enum status aws_switch(const char *text, const char *what, bool *out, struct error *err)
{
    static const char *const spellings[] = {"false", "true", "0",   "1", "off",
                                            "on",    "no",   "yes", "n", "y"};
    for (size_t i = 0; text != NULL && i < ARRAY_LEN(spellings); i++) {
        if (strcasecmp(text, spellings[i]) == 0) {
            *out = i % 2 == 1;
            return STATUS_OK;
        }
    }
    return text == NULL
               ? STATUS_OK
               : error_set(err, STATUS_INVALID, "%s: expected true or false, found %s", what, text);
}

/* Whether the text between a section's brackets is `kind name`, or only the name for kind "". */
static bool section_is(char *title, const char *kind, const char *name)
{
    if (text_after(title, kind) == NULL ||
        (*kind != '\0' && !isblank((unsigned char)title[strlen(kind)])))
        return false;
    char *found = trim(title + strlen(kind));
    size_t length = strlen(found);
    if (length >= 2 && strchr("\"'", *found) != NULL && found[length - 1] == *found) {
        found[length - 1] = '\0';
        found++;
    }
    return text_equal(found, name);
}

/* A comment starts a line, or follows a blank. */
static char *without_comment(char *line)
{
    char *at = line;
    while (*at != '\0' &&
           !(strchr("#;", *at) != NULL && (at == line || isblank((unsigned char)at[-1]))))
        at++;
    *at = '\0';
    return trim(line);
}

/* Adds a section of an INI file to `values`, with `prefix` before each key. Returns whether the
 * file has that section. */
static bool read_section(struct arena *arena, const char *file, const char *kind, const char *name,
                         const char *prefix, struct map *values)
{
    bool inside = false, found = false;
    const char *parent = NULL; /* a key without a value heads the lines that are indented further */
    size_t parent_indent = 0;
    char *text = arena_strdup(arena, file);
    for (char *raw; (raw = strsep(&text, "\r\n")) != NULL;) {
        size_t indent = strspn(raw, " \t");
        char *line = without_comment(raw), *equals = strpbrk(line, "=:");
        if (*line == '[') {
            line[strcspn(line, "]")] = '\0';
            inside = section_is(trim(line + 1), kind, name);
            found |= inside;
            parent = NULL;
        } else if (inside && equals != NULL) {
            *equals = '\0';
            char *key = trim(line), *value = trim(equals + 1);
            for (char *at = key; *at != '\0'; at++)
                *at = (char)tolower((unsigned char)*at);
            if (parent != NULL && indent > parent_indent) {
                key = arena_printf(arena, "%s.%s", parent, key);
            } else {
                parent = *value == '\0' ? key : NULL;
                parent_indent = indent;
            }
            map_put(arena, values, bytes_of_text(arena_printf(arena, "%s%s", prefix, key)), value);
        }
    }
    return found;
}

/* A missing file is empty. So is one that cannot be read, if nothing asked for it. */
static enum status read_profile_file(struct arena *arena, const char *variable, const char *name,
                                     bool needed, const char **out, struct error *err)
{
    const char *given = aws_variable(variable), *home = aws_variable("HOME");
    const char *path = given != NULL ? given : arena_printf(arena, "~/.aws/%s", name);
    *out = "";
    if (text_after(path, "~/") != NULL) {
        if (home == NULL)
            return STATUS_OK;
        path = arena_printf(arena, "%s%s", home, path + 1);
    }
    char *text = NULL;
    enum status status = aws_read_file(arena, path, &text, err);
    if (status == STATUS_OK)
        *out = text;
    /* Docker mounts a folder in place of a file that the host lacks. */
    struct stat file;
    bool unreadable = access(path, R_OK) != 0 || (stat(path, &file) == 0 && S_ISDIR(file.st_mode));
    bool forgiven = given == NULL && !needed && unreadable;
    return status == STATUS_NOT_FOUND || forgiven ? STATUS_OK : status;
}

enum status aws_profile_read(struct arena *arena, struct aws_profile *out, struct error *err)
{
    const char *variable = aws_variable("AWS_PROFILE") ? "AWS_PROFILE" : "AWS_DEFAULT_PROFILE";
    const char *named = aws_variable(variable), *name = named != NULL ? named : "default";
    const char *config = NULL, *credentials = NULL;
    TRY(read_profile_file(arena, "AWS_CONFIG_FILE", "config", named != NULL, &config, err));
    TRY(read_profile_file(arena, "AWS_SHARED_CREDENTIALS_FILE", "credentials", named != NULL,
                          &credentials, err));
    *out = (struct aws_profile){.name = name};
    struct map *values = &out->values;

    bool found = text_equal(name, "default") && read_section(arena, config, "", name, "", values);
    found |= read_section(arena, config, "profile", name, "", values);
    /* The SDKs pass over a title in the other file's form. Here it is each file's last resort,
     * since losing a profile's endpoint would send its requests to Amazon. */
    found = found || read_section(arena, config, "", name, "", values);
    found |= read_section(arena, credentials, "", name, "", values) ||
             read_section(arena, credentials, "profile", name, "", values);
    if (named != NULL && !found)
        return error_set(err, STATUS_INVALID,
                         "%s names \"%s\", which is in neither AWS profile file", variable, named);

    const char *services = aws_profile_get(out, "services");
    if (services != NULL && !read_section(arena, config, "services", services, "services.", values))
        return error_set(err, STATUS_INVALID,
                         "the AWS profile \"%s\" uses [services %s], which the config file lacks",
                         name, services);
    return STATUS_OK;
}

const char *aws_word(const char *text)
{
    size_t length = 0;
    while (text != NULL && text[length] != '\0' &&
           (isalnum((unsigned char)text[length]) || strchr("-._", text[length]) != NULL))
        length++;
    return length > 0 && length <= word_bytes_max && text[length] == '\0' ? text : NULL;
}

bool aws_is_throttling(long status, const char *code)
{
    /* The services spell it in many ways: Throttling, KMS.ThrottlingException, RequestThrottled. */
    return status == 429 || status == 503 || strstr(code, "Throttl") != NULL ||
           text_after(code, "SlowDown") != NULL || text_equal(code, "RequestLimitExceeded") ||
           text_equal(code, "TooManyRequestsException") ||
           text_equal(code, "BandwidthLimitExceeded") || text_equal(code, "LimitExceededException");
}
