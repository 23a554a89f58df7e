#include "server/cli/client/bearer.h"

#include "server/base/local_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { token_bytes_max = 1 << 16 };

static enum status read_token(struct arena *arena, struct bytes content, const char *source,
                              const char **out, struct error *err)
{
    static const char blanks[] = " \t\r\n";
    const char *start = (const char *)content.data, *unmarked = text_after(start, "\xEF\xBB\xBF");
    const char *token = unmarked != NULL ? unmarked : start;
    token += strspn(token, blanks);
    size_t length = 0;
    while (isgraph((unsigned char)token[length]))
        length++;
    if (length == 0 || token + length + strspn(token + length, blanks) != start + content.len)
        return error_set(err, STATUS_INVALID,
                         "%s: expected a token alone on one line, in ASCII or UTF-8", source);
    *out = arena_strndup(arena, token, length);
    return STATUS_OK;
}

static enum status run_command(struct arena *arena, struct bearer *bearer, struct error *err)
{
    char *text = arena_alloc(arena, token_bytes_max + 1, 1);
    /* NOLINTNEXTLINE(cert-env33-c): the user gave a command line, to be read by the shell */
    FILE *output = popen(bearer->command, "re");
    size_t length = output != NULL ? fread(text, 1, token_bytes_max, output) : 0;
    if (output == NULL || pclose(output) != 0 || length == token_bytes_max)
        return error_set(err, STATUS_INVALID, "--bearer-command failed");
    return read_token(arena, (struct bytes){(const uint8_t *)text, length},
                      "the output of --bearer-command", &bearer->printed, err);
}

enum status bearer_get(struct arena *arena, struct bearer *bearer, const char **out,
                       struct error *err)
{
    if (bearer->command != NULL && bearer->file != NULL)
        return error_set(err, STATUS_INVALID,
                         "--bearer-file and --bearer-command exclude each other");
    if (bearer->file != NULL) {
        struct bytes content;
        TRY(local_file_read(arena, bearer->file, token_bytes_max, &content, err));
        return read_token(arena, content, bearer->file, out, err);
    }
    if (bearer->command != NULL) {
        if (bearer->printed == NULL)
            TRY(run_command(arena, bearer, err));
        *out = bearer->printed;
        return STATUS_OK;
    }
    const char *token = getenv("LANCE_COMMITD_TOKEN");
    *out = token != NULL && *token != '\0' ? arena_strndup(arena, token, strcspn(token, "\r\n"))
                                           : NULL;
    return STATUS_OK;
}

bool bearer_forget(struct bearer *bearer)
{
    bearer->printed = NULL;
    return bearer->command != NULL;
}
