#include "server/base/url.h"

#include "core/base/bytes.h"

#include <curl/curl.h>
#include <string.h>

static char *url_part(struct arena *arena, CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    if (curl_url_get(url, part, &text, flags) != CURLUE_OK)
        return NULL;
    char *copy = arena_strdup(arena, text);
    curl_free(text);
    return copy;
}

enum status url_parse(struct arena *arena, const char *url, const char *what, struct url *out,
                      struct error *err)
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

bool url_is_loopback(const struct url *url)
{
    const char *name = url->name;
    return text_equal(name, "localhost") || text_equal(name, "[::1]") ||
           (text_after(name, "127.") != NULL && name[strspn(name, "0123456789.")] == '\0');
}
