#include "server/store/s3/aws_config.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    char *text = heap_alloc(file_bytes_max, 1);
    FILE *file = fopen(path, "re");
    size_t length = file != NULL ? fread(text, 1, file_bytes_max, file) : 0;
    int cause = file == NULL || ferror(file) ? errno : length == file_bytes_max ? EFBIG : 0;
    if (file != NULL)
        (void)fclose(file);
    *out = trim(arena_strndup(arena, text, length));
    free(text);
    if (cause == 0)
        return STATUS_OK;
    char buffer[128];
    return error_set(err, cause == ENOENT ? STATUS_NOT_FOUND : STATUS_UNAVAILABLE,
                     "cannot read %s: %s", path, strerror_r(cause, buffer, sizeof(buffer)));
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

/* Adds the profile's section of an INI file to it. Returns whether there is one. */
static bool read_section(struct arena *arena, char *text, struct aws_profile *profile)
{
    bool inside = false, found = false, nested = false;
    for (char *raw; (raw = strsep(&text, "\n")) != NULL;) {
        bool indented = *raw == ' ' || *raw == '\t';
        char *line = trim(raw), *equals = strchr(line, '=');
        if (*line == '[') {
            line[strcspn(line, "]")] = '\0';
            char *name = trim(line + 1);
            if (text_after(name, "profile ") != NULL)
                name = trim(name + strlen("profile "));
            inside = text_equal(name, profile->name);
            found |= inside;
            nested = false;
        } else if (inside && equals != NULL && !strchr("#;", *line) && !(nested && indented)) {
            *equals = '\0';
            char *value = trim(equals + 1);
            nested = *value == '\0'; /* it heads the settings of one service */
            map_put(arena, &profile->values, bytes_of_text(trim(line)), value);
        }
    }
    return found;
}

enum status aws_profile_read(struct arena *arena, struct aws_profile *out, struct error *err)
{
    static const char *const files[][2] = {{"AWS_CONFIG_FILE", "config"},
                                           {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}};
    const char *named = aws_variable("AWS_PROFILE"), *home = aws_variable("HOME");
    *out = (struct aws_profile){.name = named != NULL ? named : "default"};
    bool found = false;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        const char *given = aws_variable(files[i][0]);
        if (given == NULL && home == NULL)
            continue;
        const char *path = given ? given : arena_printf(arena, "%s/.aws/%s", home, files[i][1]);
        char *text = NULL;
        enum status status = aws_read_file(arena, path, &text, err);
        if (status == STATUS_OK)
            found |= read_section(arena, text, out);
        else if (status != STATUS_NOT_FOUND && (given != NULL || named != NULL))
            return status;
    }
    if (named != NULL && !found)
        return error_set(err, STATUS_INVALID,
                         "AWS_PROFILE names \"%s\", which is in neither AWS profile file", named);
    return STATUS_OK;
}

static char *url_part(struct arena *arena, CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    if (curl_url_get(url, part, &text, flags) != CURLUE_OK)
        return NULL;
    char *copy = arena_strdup(arena, text);
    curl_free(text);
    return copy;
}

enum status aws_url_parse(struct arena *arena, const char *url, const char *what,
                          struct aws_url *out, struct error *err)
{
    CURLU *parsed = curl_url();
    bool ok = (text_after(url, "http://") || text_after(url, "https://")) &&
              curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
              url_part(arena, parsed, CURLUPART_USER, 0) == NULL;
    if (ok) {
        const char *port = url_part(arena, parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
        char *path = url_part(arena, parsed, CURLUPART_PATH, 0);
        if (text_ends_with(path, "/"))
            path[strlen(path) - 1] = '\0';
        out->scheme = url_part(arena, parsed, CURLUPART_SCHEME, 0);
        out->name = url_part(arena, parsed, CURLUPART_HOST, 0);
        out->host = port != NULL ? arena_printf(arena, "%s:%s", out->name, port) : out->name;
        out->path = path;
    }
    curl_url_cleanup(parsed);
    return ok ? STATUS_OK
              : error_set(err, STATUS_INVALID,
                          "%s: expected an http:// or https:// URL with no user or password", what);
}

const char *aws_service_url(struct arena *arena, const char *service, const char *region)
{
    return arena_printf(arena, "https://%s.%s.amazonaws.com%s", service, region,
                        text_after(region, "cn-") != NULL ? ".cn" : "");
}

const char *aws_word(const char *text)
{
    size_t length = 0;
    while (text != NULL && text[length] != '\0' &&
           (isalnum((unsigned char)text[length]) || strchr("-._", text[length]) != NULL))
        length++;
    return length > 0 && length <= word_bytes_max && text[length] == '\0' ? text : NULL;
}
