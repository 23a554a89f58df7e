/* The web console's files. They hold no data, so they need no token. */
#include "server/embedded.h"
#include "server/router/request.h"

static const char content_security_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static const struct {
    const char *suffix, *content_type;
} kinds[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

static enum status reply_file(struct request *request, const char *name, struct error *err)
{
    struct bytes content = embedded_find(arena_printf(request->arena, "api/console/%s", name));
    for (size_t i = 0; content.data != NULL && i < ARRAY_LEN(kinds); i++) {
        if (!text_ends_with(name, kinds[i].suffix))
            continue;
        reply_header(request, "content-security-policy", content_security_policy);
        reply_header(request, "referrer-policy", "no-referrer");
        reply_header(request, "cache-control", "no-cache");
        return reply_bytes(request, 200, kinds[i].content_type, content);
    }
    return error_set(err, STATUS_NOT_FOUND, "the console has no file \"%.100s\"", name);
}

static enum status get_page(struct request *request, struct error *err)
{
    return reply_file(request, "index.html", err);
}

static enum status get_file(struct request *request, struct error *err)
{
    return reply_file(request, request_segment(request, "file"), err);
}

const struct route console_routes[] = {
    {"GET", "/", SCOPE_PUBLIC, ROLE_NONE, get_page, .on_loop = true},
    {"GET", "/console/{file}", SCOPE_PUBLIC, ROLE_NONE, get_file, .on_loop = true},
    {0},
};
