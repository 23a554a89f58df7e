/* The web console's files, and where it signs in. They hold no data, so they need no token. */
#include "server/access/oidc.h"
#include "server/embedded.h"
#include "server/router/request.h"

/* The page may reach the provider, to exchange its authorisation code. */
static const char *content_security_policy(const struct request *request)
{
    struct oidc_sign_in sign_in;
    bool signs_in = oidc_sign_in(request_oidc(request), request->arena, &sign_in);
    return arena_printf(request->arena,
                        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                        "connect-src 'self'%s%s; "
                        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                        "require-trusted-types-for 'script'; trusted-types 'none'",
                        signs_in ? " " : "", signs_in ? sign_in.at.token_origin : "");
}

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
        reply_header(request, "content-security-policy", content_security_policy(request));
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

static enum status get_sign_in(struct request *request, struct error *err)
{
    (void)err;
    struct oidc_sign_in found;
    if (!oidc_sign_in(request_oidc(request), request->arena, &found))
        return reply_json(request, 200, json_object());
    return reply_json(request, 200,
                      json_pack("{s:o, s:o, s:s, s:s, s:s}", "issuer", json_text(found.issuer),
                                "client_id", json_text(found.client_id), "authorization_endpoint",
                                found.at.authorization_endpoint, "token_endpoint",
                                found.at.token_endpoint, "scope", found.at.scope));
}

const struct route console_routes[] = {
    {"GET", "/", SCOPE_PUBLIC, ROLE_NONE, get_page, .on_loop = true},
    {"GET", "/console/{file}", SCOPE_PUBLIC, ROLE_NONE, get_file, .on_loop = true},
    {"GET", "/sign-in", SCOPE_PUBLIC, ROLE_NONE, get_sign_in, .query = "", .on_loop = true},
    {0},
};
