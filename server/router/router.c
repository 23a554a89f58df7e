#include "server/router/router.h"

#include "core/format/features.h"
#include "server/access/origin.h"
#include "server/access/token_audit.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/router/call.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { strangers_audited_per_second_max = 100 };
/* Real commits decode to less than this, even the largest that may be sent. */
enum { decoded_bytes_per_body_byte = 8, decoded_bytes_floor = 16 << 20 };
enum { request_bytes_usual = 8 << 10 };

/* One reading of the token file. Requests keep theirs through a reload. */
struct keyring {
    struct arena *arena;
    token_list tokens;
    _Atomic size_t references;
};

struct router {
    const struct service *service;
    const struct router_settings *settings;
    struct keyring *keyring; /* NULL if everyone may do everything */
    struct oidc *oidc;       /* NULL without an issuer */
    struct token_audit *token_audit;
    struct parsed_budget parsed_budget;
    uint32_t id_prefix;
    uint64_t request_count;
    pthread_mutex_t strangers_lock; /* for the rest, since workers verify JWTs */
    int64_t strangers_second;       /* by the monotonic clock */
    unsigned strangers_audited;     /* in that second */
};

static void release_keyring(void *argument)
{
    struct keyring *keyring = argument;
    if (keyring != NULL && --keyring->references == 0)
        arena_free(keyring->arena);
}

static enum status load_keyring(struct router *router, struct error *err)
{
    struct arena *arena = arena_new();
    struct keyring *keyring = NEW(arena, struct keyring);
    keyring->arena = arena;
    keyring->references = 1;
    const char *path = router->settings->token_file;
    enum status status = path != NULL ? tokens_read(arena, path, &keyring->tokens, err) : STATUS_OK;
    if (status == STATUS_OK && router->oidc != NULL &&
        oidc_check_rules(router->oidc, &keyring->tokens, err) != STATUS_OK)
        status = error_wrap(err, STATUS_INVALID, "%s", path);
    if (status != STATUS_OK) {
        arena_free(arena);
        return err->status;
    }
    release_keyring(router->keyring);
    router->keyring = keyring;
    return STATUS_OK;
}

enum status router_open(const struct service *service, const struct router_settings *settings,
                        struct router **out, struct error *err)
{
    struct router *router = heap_alloc(1, sizeof(*router));
    router->service = service;
    router->settings = settings;
    router->parsed_budget.memory = (struct budget)BUDGET_INITIALIZER(settings->parsed_bytes_max);
    router->parsed_budget.decoded_max =
        MAX(settings->large_body_bytes_max * decoded_bytes_per_body_byte, decoded_bytes_floor);
    system_random(&router->id_prefix, sizeof(router->id_prefix));
    pthread_mutex_init(&router->strangers_lock, NULL);
    enum status status = STATUS_OK;
    if (settings->oidc.issuers.count > 0)
        status = oidc_open(&settings->oidc, &router->oidc, err);
    if (status == STATUS_OK && (settings->token_file != NULL || router->oidc != NULL))
        status = load_keyring(router, err);
    if (status != STATUS_OK) {
        router_close(router);
        return err->status;
    }
    *out = router;
    return STATUS_OK;
}

void router_close(struct router *router)
{
    if (router == NULL)
        return;
    release_keyring(router->keyring);
    token_audit_free(router->token_audit);
    oidc_close(router->oidc);
    pthread_mutex_destroy(&router->strangers_lock);
    free(router);
}

void router_start(struct router *router)
{
    if (router->settings->token_file != NULL)
        router->token_audit = token_audit_start(router->service, &router->keyring->tokens);
    else if (router->oidc != NULL)
        log_line(LOG_LEVEL_WARN, NULL, "without --token-file, whoever signs in has no grant");
}

void router_reload(struct router *router)
{
    struct error err;
    if (router->settings->token_file == NULL) {
        log_line(LOG_LEVEL_INFO, NULL, "reloaded; there is no token file");
    } else if (load_keyring(router, &err) == STATUS_OK) {
        token_audit_reloaded(router->token_audit, &router->keyring->tokens);
        log_line(LOG_LEVEL_INFO, NULL, "reloaded %zu tokens", router->keyring->tokens.count);
    } else {
        log_line(LOG_LEVEL_ERROR, NULL, "the old tokens stay in force: %s", err.message);
    }
}

static enum status find_route(const struct router *router, struct call *call, struct error *err)
{
    const char *sent = call->http->method, *method = text_equal(sent, "HEAD") ? "GET" : sent;
    const char *others = NULL;
    for (const struct route *const *area = router->settings->areas; *area != NULL; area++) {
        for (const struct route *route = *area; route->method != NULL; route++) {
            if (!target_matches(&call->target, route->pattern))
                continue;
            if (text_equal(route->method, method)) {
                call->route = route;
                return STATUS_OK;
            }
            others = others == NULL
                         ? route->method
                         : arena_printf(call->request.arena, "%s, %s", others, route->method);
        }
    }
    int path_length = (int)strcspn(call->http->target, "?");
    if (others == NULL)
        return error_set(err, STATUS_NOT_FOUND, "there is no route %.*s; /openapi.yaml lists them",
                         path_length, call->http->target);
    reply_header(&call->request, "allow", others);
    return error_set(err, STATUS_METHOD_NOT_ALLOWED, "%.*s takes %s, not %s", path_length,
                     call->http->target, others, sent);
}

static enum status read_id(struct call *call, struct error *err)
{
    struct request *request = &call->request;
    const char *text = request_segment(request, "id");
    if (text == NULL)
        return STATUS_OK;
    TRY(object_id_parse(request->arena, text, request_query(request, "delimiter"), &request->id,
                        err));
    if (call->route->scope == SCOPE_TABLE && request->id.count == 0)
        return error_set(err, STATUS_INVALID, "\"%s\" is the root namespace, not a table", text);
    return STATUS_OK;
}

static const char *find_secret(const struct request *request)
{
    const char *header = request_header(request, "authorization");
    if (header != NULL && strncasecmp(header, "bearer ", 7) == 0)
        return header + 7 + strspn(header + 7, " ");
    return request_header(request, "x-api-key");
}

static enum status authenticate(struct router *router, struct call *call, struct error *err)
{
    if (router->keyring == NULL || call->route->scope == SCOPE_PUBLIC)
        return STATUS_OK;
    const char *secret = find_secret(&call->request);
    if (secret == NULL)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "this daemon needs a token, as \"Authorization: Bearer TOKEN\" or "
                         "\"x-api-key: TOKEN\"");
    router->keyring->references++;
    arena_defer(call->request.arena, release_keyring, router->keyring);
    call->rules = &router->keyring->tokens;
    call->token = tokens_find(call->rules, secret);
    if (call->token == NULL && router->oidc != NULL && jwt_has_shape(secret)) {
        call->token = oidc_recall(router->oidc, call->request.arena, secret, call->rules);
        if (call->token == NULL) {
            call->jwt = secret;
            return STATUS_OK;
        }
    }
    if (call->token == NULL)
        return error_set(err, STATUS_UNAUTHENTICATED, "the token is not one of this daemon's");
    call->request.caller = call->token->name;
    if (call->token->expires_ns != 0 && call->token->expires_ns <= system_now_ns())
        return error_set(
            err, STATUS_UNAUTHENTICATED, "the token \"%s\" expired at %.19sZ", call->token->name,
            json_string_value(json_give(call->request.arena, token_expiry_json(call->token))));
    return STATUS_OK;
}

static enum status check_origin(const struct router *router, const struct call *call,
                                struct error *err)
{
    const text_list *hosts = &router->settings->allowed_hosts;
    if (!call->guarded)
        TRY(origin_check_host(call->http->host, hosts, err));
    return origin_check(request_header(&call->request, "origin"), call->http->host, hosts, err);
}

/* That is how a client, such as the console, learns whether it needs a token. */
static bool only_asks_whoami(const struct call *call, const struct error *refusal)
{
    return refusal->status == STATUS_UNAUTHENTICATED && call->route != NULL &&
           text_equal(call->route->pattern, "/v1/whoami") &&
           request_header(&call->request, "authorization") == NULL &&
           request_header(&call->request, "x-api-key") == NULL;
}

/* Anyone can cause these refusals, so they must not be able to crowd others out of the audit log.
 * The daemon's log and its metrics have them all. */
static enum status audit_stranger(struct router *router, struct call *call,
                                  const struct error *refusal)
{
    int64_t second = call->started_ns / NS_PER_SECOND;
    pthread_mutex_lock(&router->strangers_lock);
    if (second > router->strangers_second) {
        router->strangers_second = second;
        router->strangers_audited = 0;
    }
    bool skipped = only_asks_whoami(call, refusal) ||
                   ++router->strangers_audited > strangers_audited_per_second_max;
    pthread_mutex_unlock(&router->strangers_lock);
    if (skipped)
        return refusal->status;
    struct error ignored;
    bool has_id = call->route != NULL && read_id(call, &ignored) == STATUS_OK;
    call_audit_denial(call, has_id ? &call->request.id : &(struct object_id){0},
                      has_id && call->route->scope == SCOPE_TABLE, refusal);
    return refusal->status;
}

static bool is_word_of(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; *at != '\0'; at += strspn(at, " ")) {
        size_t found = strcspn(at, " ");
        if (found == length && memcmp(at, word, length) == 0)
            return true;
        at += found;
    }
    return false;
}

static enum status check_parameters(const struct call *call, struct error *err)
{
    const char *allowed = call->route->query;
    for (size_t i = 0; allowed != NULL && i < call->target.parameters.count; i++) {
        const char *name = call->target.parameters.items[i].name;
        bool splits_id = text_equal(name, "delimiter") && call->request.id.text != NULL;
        if (!splits_id && !is_word_of(name, allowed))
            return error_set(err, STATUS_INVALID, "unknown parameter \"%s\"; this route takes: %s",
                             name, allowed[0] == '\0' ? "none" : allowed);
    }
    return STATUS_OK;
}

/* The handler reports a value that is neither true nor false. */
static bool is_dry_run(const struct call *call)
{
    bool dry_run = false;
    struct error ignored;
    return call->route->query != NULL && is_word_of("dry_run", call->route->query) &&
           request_query_bool(&call->request, "dry_run", &dry_run, &ignored) == STATUS_OK &&
           dry_run;
}

static enum status check_body(const struct router_settings *settings, const struct call *call,
                              struct error *err)
{
    size_t limit = settings->large_body_bytes_max;
    if (!call->route->large_body)
        limit = MIN(limit, settings->body_bytes_max);
    if (call->request.body.len > limit)
        return error_set(err, STATUS_TOO_LARGE, "the body has %zu bytes, over the limit of %zu",
                         call->request.body.len, limit);
    const char *encoding = request_header(&call->request, "content-encoding");
    if (encoding != NULL && strcasecmp(encoding, "identity") != 0)
        return error_set(err, STATUS_INVALID,
                         "the body has Content-Encoding \"%s\"; send it uncompressed", encoding);
    return STATUS_OK;
}

/* The checks that follow once the caller is known. Any thread. */
static enum status authorize(const struct router *router, struct call *call, struct error *err)
{
    struct request *request = &call->request;
    TRY(read_id(call, err));
    enum route_scope scope = call->route->scope;
    call->dry_run = is_dry_run(call);
    if ((scope == SCOPE_NAMESPACE || scope == SCOPE_TABLE) &&
        !request_may_ask(request, call->route->role, &request->id, scope == SCOPE_TABLE))
        TRY(request_require(request, call->route->role, &request->id, scope == SCOPE_TABLE, err));
    TRY(check_parameters(call, err));
    TRY(check_body(router->settings, call, err));
    request->features = features_parse(request_header(request, "lance-features"));
    return STATUS_OK;
}

static enum status admit(struct router *router, struct call *call, struct error *err)
{
    struct request *request = &call->request;
    const struct http_request *http = call->http;
    if (http->refusal != NULL && !http->only_crowded)
        return error_copy(err, http->refusal);
    TRY(target_parse(request->arena, http->target, &call->target, err));
    if (check_origin(router, call, err) != STATUS_OK)
        return audit_stranger(router, call, err);
    TRY(find_route(router, call, err));
    /* Health and metrics are wanted most when the daemon is crowded. */
    if (http->refusal != NULL && !call->route->on_loop)
        return error_copy(err, http->refusal);
    if (authenticate(router, call, err) != STATUS_OK)
        return audit_stranger(router, call, err);
    return call->jwt != NULL ? STATUS_OK : authorize(router, call, err);
}

static void run_handler(void *argument)
{
    struct call *call = argument;
    struct error err;
    err.status = STATUS_OK;
    enum status status = call->route->handler(&call->request, &err);
    if (status == STATUS_OK)
        return;
    if (err.status != status)
        error_set(&err, status, "the request failed with %s", status_reason(status));
    reply_error(&call->request, &err, NULL);
}

static void verify_jwt(void *argument);

static void resubmit(void *argument)
{
    pool_submit(((struct call *)argument)->router->service->pool, verify_jwt, argument);
}

/* On a worker. A JWT that no known key verifies waits once for the issuer's newest keys. */
static void verify_jwt(void *argument)
{
    struct call *call = argument;
    struct router *router = call->router;
    struct issuer *stale = NULL;
    struct error err;
    enum status status = oidc_verify(router->oidc, call->request.arena, call->jwt, call->rules,
                                     &call->token, &stale, &err);
    if (stale != NULL && call->waiter.wake == NULL) {
        call->waiter = (struct issuer_waiter){.wake = resubmit, .context = call};
        issuer_await_keys(stale, &call->waiter);
        return;
    }
    if (status == STATUS_OK) {
        call->request.caller = call->token->name;
        status = authorize(router, call, &err);
    } else {
        audit_stranger(router, call, &err);
    }
    if (status == STATUS_OK)
        run_handler(call);
    else
        reply_error(&call->request, &err, NULL);
}

struct oidc *request_oidc(const struct request *request)
{
    return call_of(request)->router->oidc;
}

static void start_handler(struct call *call)
{
    struct request *request = &call->request;
    const struct route *route = call->route;
    request->is_on_loop =
        route->on_loop || (route->is_quick != NULL && route->is_quick(request->body));
    if (request->is_on_loop)
        run_handler(call);
    else
        pool_submit(request->service->pool, run_handler, call);
}

void router_dispatch(struct router *router, struct http_request *http)
{
    struct arena *arena = arena_new_for(request_bytes_usual);
    struct call *call = NEW(arena, struct call);
    call->request = (struct request){
        .arena = arena,
        .service = router->service,
        .request_id = arena_printf(arena, "%08" PRIx32 "-%" PRIu64, router->id_prefix,
                                   ++router->request_count),
        .caller = "",
        .body = http->body,
    };
    call->http = http;
    call->router = router;
    call->parsed_budget = &router->parsed_budget;
    call->guarded = router->keyring != NULL;
    call->started_ns = system_monotonic_ns();

    struct error err;
    if (admit(router, call, &err) != STATUS_OK)
        reply_error(&call->request, &err, NULL);
    else if (call->jwt != NULL)
        resubmit(call);
    else
        start_handler(call);
}
