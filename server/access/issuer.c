/* A fetch reads the discovery document, checks that it names this issuer, and reads the key set
 * that it points to. It is made:
 *
 *   every five minutes                  which is how a key that was withdrawn stops working
 *   when no key verifies a token        at most once a second, since anyone can send such a token
 *   after a failure                     with growing pauses; the known keys keep working */
#include "server/access/issuer.h"

#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/system.h"
#include "server/base/url.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    refresh_ms = 300000,
    spacing_ms = 1000,
    retry_ms_max = 60000,
    fetch_ms = 5000,
    document_bytes_max = 1 << 20,
};

/* What one fetch found. */
struct documents {
    struct arena *arena;
    const json_t *key_set;
    jwt_key_list keys;
    struct sign_in sign_in; /* all NULL if it serves no browsers */
};

struct issuer {
    const char *url;
    struct transport *transport;
    struct background *background;
    _Atomic uint64_t key_generation;

    pthread_rwlock_t documents_lock;
    struct documents documents;
    unsigned failures; /* in a row; written under documents_lock, like `failure` */
    struct error failure;

    pthread_mutex_t waiters_lock; /* for the rest */
    struct issuer_waiter *waiters;
    int64_t began_ns; /* when the last fetch did, on the monotonic clock */
};

/* Whoever could change these replies on their way could sign in as anyone. */
static enum status parse_secure_url(struct arena *arena, const char *text, const char *what,
                                    struct url *out, struct error *err)
{
    TRY(url_parse(arena, text != NULL ? text : "", what, out, err));
    if (!text_equal(out->scheme, "https") && !url_is_loopback(out))
        return error_set(err, STATUS_INVALID, "%s: expected https://, or a loopback address", what);
    return STATUS_OK;
}

static enum status get_json(const struct issuer *issuer, struct arena *arena, const char *text,
                            const char *what, json_t **out, struct error *err)
{
    struct url url;
    TRY(parse_secure_url(arena, text, what, &url, err));
    struct exchange exchange = {.arena = arena,
                                .method = "GET",
                                .url = text,
                                .bytes_max = document_bytes_max,
                                .direct = url_is_loopback(&url)};
    transport_run(issuer->transport, &exchange,
                  system_monotonic_ns() + (int64_t)fetch_ms * NS_PER_MS);
    if (exchange.status == 0)
        return error_set(err, STATUS_UNAVAILABLE, "%s: %s", text,
                         exchange.too_large ? "the reply is too large" : exchange.failure);
    if (exchange.status != 200)
        return error_set(err, STATUS_UNAVAILABLE, "%s answered %ld", text, exchange.status);
    if (json_parse(arena, exchange.body, out, err) != STATUS_OK)
        return error_wrap(err, STATUS_UNAVAILABLE, "%s", text);
    return STATUS_OK;
}

static struct sign_in read_sign_in(struct arena *arena, const json_t *discovery)
{
    struct sign_in found = {
        .authorization_endpoint =
            json_string_value(json_object_get(discovery, "authorization_endpoint")),
        .token_endpoint = json_string_value(json_object_get(discovery, "token_endpoint")),
        .scope = "openid"};
    struct url url;
    struct error ignored;
    /* The origin goes into the console's Content-Security-Policy. */
    if (parse_secure_url(arena, found.authorization_endpoint, "", &url, &ignored) != STATUS_OK ||
        parse_secure_url(arena, found.token_endpoint, "", &url, &ignored) != STATUS_OK ||
        strpbrk(url.host, ";,'* ") != NULL)
        return (struct sign_in){0};
    found.token_origin = arena_printf(arena, "%s://%s", url.scheme, url.host);

    /* Some providers name a person's groups only when asked, and refuse a scope that they lack. */
    const json_t *scopes = json_object_get(discovery, "scopes_supported");
    for (size_t i = 0; i < json_array_size(scopes); i++) {
        const char *scope = json_string_value(json_array_get(scopes, i));
        if (scope != NULL && (text_equal(scope, "email") || text_equal(scope, "profile") ||
                              text_equal(scope, "groups")))
            found.scope = arena_printf(arena, "%s %s", found.scope, scope);
    }
    return found;
}

static enum status fetch(const struct issuer *issuer, struct documents *out, struct error *err)
{
    struct arena *arena = out->arena;
    int length = (int)strlen(issuer->url) - text_ends_with(issuer->url, "/");
    json_t *discovery = NULL, *key_set = NULL;
    TRY(get_json(issuer, arena,
                 arena_printf(arena, "%.*s/.well-known/openid-configuration", length, issuer->url),
                 "the issuer", &discovery, err));
    const char *named = json_string_value(json_object_get(discovery, "issuer"));
    if (named == NULL || !text_equal(named, issuer->url))
        return error_set(err, STATUS_INVALID,
                         "it calls itself \"%.300s\", which --oidc-issuer must match exactly",
                         named != NULL ? named : "");
    TRY(get_json(issuer, arena, json_string_value(json_object_get(discovery, "jwks_uri")),
                 "its jwks_uri", &key_set, err));
    out->key_set = key_set;
    out->sign_in = read_sign_in(arena, discovery);
    return jwt_keys_read(arena, key_set, &out->keys, err);
}

static uint64_t spacing_left_ms(const struct issuer *issuer)
{
    return (uint64_t)MAX(spacing_ms - (system_monotonic_ns() - issuer->began_ns) / NS_PER_MS, 0);
}

static uint64_t refresh(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct issuer *issuer = context;
    pthread_mutex_lock(&issuer->waiters_lock);
    struct issuer_waiter *waiters = issuer->waiters;
    issuer->waiters = NULL;
    issuer->began_ns = system_monotonic_ns();
    pthread_mutex_unlock(&issuer->waiters_lock);

    struct documents fresh = {.arena = arena_new()};
    struct error failure;
    enum status status = fetch(issuer, &fresh, &failure);
    /* Only this thread writes these, so it may read them without the lock. */
    bool changed = status == STATUS_OK && !json_equal(fresh.key_set, issuer->documents.key_set);
    if (status != STATUS_OK && issuer->failures == 0)
        log_line(LOG_LEVEL_WARN, NULL, "cannot fetch the keys of the issuer %s: %s", issuer->url,
                 failure.message);
    else if (status == STATUS_OK && (changed || issuer->failures > 0))
        log_line(fresh.keys.count > 0 ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, NULL,
                 "the issuer %s has %zu usable keys", issuer->url, fresh.keys.count);

    struct arena *unused = status == STATUS_OK ? issuer->documents.arena : fresh.arena;
    pthread_rwlock_wrlock(&issuer->documents_lock);
    if (status == STATUS_OK)
        issuer->documents = fresh;
    else
        issuer->failure = failure;
    issuer->failures = status == STATUS_OK ? 0 : issuer->failures + 1;
    issuer->key_generation += changed;
    pthread_rwlock_unlock(&issuer->documents_lock);
    arena_free(unused);

    while (waiters != NULL) {
        struct issuer_waiter *waiter = waiters;
        waiters = waiter->next;
        waiter->wake(waiter->context);
    }
    return status == STATUS_OK ? refresh_ms
                               : MIN(spacing_ms << MIN(issuer->failures, 8), retry_ms_max);
}

enum status issuer_open(const char *url, struct transport *transport, struct issuer **out,
                        struct error *err)
{
    struct arena *scratch = arena_new();
    struct url parts;
    enum status status = parse_secure_url(scratch, url, "--oidc-issuer", &parts, err);
    arena_free(scratch);
    TRY(status);
    struct issuer *issuer = heap_alloc(1, sizeof(*issuer));
    issuer->url = url;
    issuer->transport = transport;
    /* Otherwise a stream of tokens to verify could keep new keys out for good. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&issuer->documents_lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    pthread_mutex_init(&issuer->waiters_lock, NULL);
    issuer->background = background_start(refresh, issuer, 0);
    *out = issuer;
    return STATUS_OK;
}

void issuer_close(struct issuer *issuer)
{
    background_free(issuer->background);
    assert(issuer->waiters == NULL);
    pthread_rwlock_destroy(&issuer->documents_lock);
    pthread_mutex_destroy(&issuer->waiters_lock);
    arena_free(issuer->documents.arena);
    free(issuer);
}

uint64_t issuer_key_generation(const struct issuer *issuer)
{
    return issuer->key_generation;
}

enum status issuer_verify(struct issuer *issuer, const struct jwt *jwt, struct error *err)
{
    enum status status = STATUS_OK;
    pthread_rwlock_rdlock(&issuer->documents_lock);
    bool verified = jwt_verify(jwt, &issuer->documents.keys);
    if (!verified && issuer->failures > 0)
        status = error_set(err, STATUS_UNAVAILABLE,
                           "no known key verifies the token, and the keys of %s cannot be "
                           "fetched: %s",
                           issuer->url, issuer->failure.message);
    else if (!verified)
        status = error_set(err, STATUS_UNAUTHENTICATED,
                           "no key of %s verifies the token's signature", issuer->url);
    pthread_rwlock_unlock(&issuer->documents_lock);
    return status;
}

void issuer_await_keys(struct issuer *issuer, struct issuer_waiter *waiter)
{
    pthread_mutex_lock(&issuer->waiters_lock);
    waiter->next = issuer->waiters;
    issuer->waiters = waiter;
    background_wake(issuer->background, spacing_left_ms(issuer));
    pthread_mutex_unlock(&issuer->waiters_lock);
}

bool issuer_sign_in(struct issuer *issuer, struct arena *arena, struct sign_in *out)
{
    pthread_rwlock_rdlock(&issuer->documents_lock);
    const struct sign_in *known = &issuer->documents.sign_in;
    bool found = known->scope != NULL;
    if (found)
        *out = (struct sign_in){arena_strdup(arena, known->authorization_endpoint),
                                arena_strdup(arena, known->token_endpoint),
                                arena_strdup(arena, known->token_origin),
                                arena_strdup(arena, known->scope)};
    pthread_rwlock_unlock(&issuer->documents_lock);
    return found;
}
