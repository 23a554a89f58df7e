/* A JWT is believed after these steps: it names a trusted issuer; its audience and times are right;
 * and one of that issuer's keys made its signature. The signature comes last because it may need a
 * fetch. What a verified JWT says is remembered under its hash, so that a client pays for one
 * signature and not one for each request. Grants are looked up anew each time. */
#include "server/access/oidc.h"

#include "core/base/map.h"
#include "server/base/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { remembered_max = 1024, subject_bytes_max = 255, stall_ms = 5000 };

/* What a verified JWT says. */
struct identity {
    struct arena *arena; /* holds all of it */
    uint8_t digest[32];
    size_t issuer; /* its position in the settings */
    uint64_t key_generation;
    int64_t expires_ns;
    const char *subject, *display_name;
    struct map groups;
};

struct oidc {
    struct arena *arena;
    const struct oidc_settings *settings;
    text_list audiences;
    struct transport *transport;
    LIST(struct issuer *) issuers;

    pthread_mutex_t mutex;
    struct identity *remembered[remembered_max]; /* by the digest; a newcomer takes the place */
};

enum status oidc_open(const struct oidc_settings *settings, struct oidc **out, struct error *err)
{
    if (settings->ca_file != NULL && access(settings->ca_file, R_OK) != 0)
        return error_set(err, STATUS_INVALID, "--oidc-ca-file: cannot read %s", settings->ca_file);
    struct arena *arena = arena_new();
    struct oidc *oidc = NEW(arena, struct oidc);
    oidc->arena = arena;
    oidc->settings = settings;
    oidc->transport = transport_open(settings->ca_file, stall_ms);
    pthread_mutex_init(&oidc->mutex, NULL);
    for (size_t i = 0; i < settings->audiences.count; i++)
        LIST_PUSH(arena, &oidc->audiences, settings->audiences.items[i]);
    if (settings->client_id != NULL) /* the audience of the console's ID tokens */
        LIST_PUSH(arena, &oidc->audiences, settings->client_id);
    for (size_t i = 0; i < settings->issuers.count; i++) {
        struct issuer *issuer = NULL;
        if (issuer_open(settings->issuers.items[i], oidc->transport, &issuer, err) != STATUS_OK) {
            oidc_close(oidc);
            return err->status;
        }
        LIST_PUSH(arena, &oidc->issuers, issuer);
    }
    *out = oidc;
    return STATUS_OK;
}

void oidc_close(struct oidc *oidc)
{
    if (oidc == NULL)
        return;
    for (size_t i = 0; i < oidc->issuers.count; i++)
        issuer_close(oidc->issuers.items[i]);
    for (size_t i = 0; i < remembered_max; i++) {
        if (oidc->remembered[i] != NULL)
            arena_free(oidc->remembered[i]->arena);
    }
    transport_close(oidc->transport);
    pthread_mutex_destroy(&oidc->mutex);
    arena_free(oidc->arena);
}

enum status oidc_check_rules(const struct oidc *oidc, const token_list *rules, struct error *err)
{
    for (size_t i = 0; oidc->issuers.count > 1 && i < rules->count; i++) {
        if (token_is_rule(&rules->items[i]) && rules->items[i].issuer == NULL)
            return error_set(err, STATUS_INVALID,
                             "tokens[%zu]: the daemon has several issuers, so \"%s\" needs an "
                             "\"issuer\"",
                             i, rules->items[i].name);
    }
    return STATUS_OK;
}

static bool rule_applies(const struct token *rule, const char *issuer,
                         const struct identity *identity, int64_t now_ns)
{
    if (!token_is_rule(rule) || (rule->issuer != NULL && !text_equal(rule->issuer, issuer)) ||
        (rule->expires_ns != 0 && rule->expires_ns <= now_ns))
        return false;
    if (rule->group != NULL)
        return map_get(&identity->groups, bytes_of_text(rule->group)) != NULL;
    return text_ends_with(rule->subject, "*")
               ? strncmp(identity->subject, rule->subject, strlen(rule->subject) - 1) == 0
               : text_equal(identity->subject, rule->subject);
}

/* No token of the file can have such a name, so the two never share idempotency keys. */
static const struct token *caller_of(const struct oidc *oidc, struct arena *arena,
                                     const struct identity *identity, const token_list *rules)
{
    const char *issuer = oidc->settings->issuers.items[identity->issuer];
    struct token *caller = NEW(arena, struct token);
    caller->name = arena_printf(arena, "%s#%s", issuer, identity->subject);
    caller->display_name = arena_strdup(arena, identity->display_name);
    caller->expires_ns = identity->expires_ns;
    int64_t now_ns = system_now_ns();
    for (size_t i = 0; i < rules->count; i++) {
        const struct token *rule = &rules->items[i];
        if (!rule_applies(rule, issuer, identity, now_ns))
            continue;
        for (size_t j = 0; j < rule->grants.count; j++)
            LIST_PUSH(arena, &caller->grants, rule->grants.items[j]);
    }
    return caller;
}

static struct identity **place_of(struct oidc *oidc, const uint8_t digest[32])
{
    return &oidc->remembered[load_le(digest, sizeof(uint64_t)) % remembered_max];
}

const struct token *oidc_recall(struct oidc *oidc, struct arena *arena, const char *text,
                                const token_list *rules)
{
    uint8_t digest[32];
    system_sha256(bytes_of_text(text), digest);
    const struct token *caller = NULL;
    pthread_mutex_lock(&oidc->mutex);
    const struct identity *identity = *place_of(oidc, digest);
    if (identity != NULL && memcmp(identity->digest, digest, sizeof(digest)) == 0 &&
        identity->key_generation == issuer_key_generation(oidc->issuers.items[identity->issuer]) &&
        system_now_ns() < identity->expires_ns)
        caller = caller_of(oidc, arena, identity, rules);
    pthread_mutex_unlock(&oidc->mutex);
    return caller;
}

/* A claim's name may hold dots itself, as a URL does, or be a path such as realm_access.roles. */
static const json_t *find_claim(const json_t *claims, const char *name)
{
    const json_t *found = json_object_get(claims, name);
    for (const char *dot; found == NULL && (dot = strchr(name, '.')) != NULL; name = dot + 1) {
        claims = json_object_getn(claims, name, (size_t)(dot - name));
        found = json_object_get(claims, dot + 1);
    }
    return found;
}

static void add_group(struct identity *identity, const json_t *name)
{
    if (json_is_string(name))
        map_put(identity->arena, &identity->groups,
                bytes_of_text(arena_strdup(identity->arena, json_string_value(name))), identity);
}

static struct identity *keep_claims(const struct oidc *oidc, const struct jwt *jwt,
                                    const struct identity *checked)
{
    struct arena *arena = arena_new();
    struct identity *identity = CLONE(arena, checked);
    identity->arena = arena;
    identity->subject = identity->display_name = arena_strdup(arena, checked->subject);
    system_sha256(bytes_of_text(jwt->text), identity->digest);
    static const char *const names[] = {"name", "preferred_username", "email"}; /* the best last */
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const char *name = json_string_value(json_object_get(jwt->claims, names[i]));
        if (name != NULL)
            identity->display_name = arena_strdup(arena, name);
    }
    const json_t *groups = find_claim(jwt->claims, oidc->settings->groups_claim);
    add_group(identity, groups);
    for (size_t i = 0; i < json_array_size(groups); i++)
        add_group(identity, json_array_get(groups, i));
    return identity;
}

enum status oidc_verify(struct oidc *oidc, struct arena *arena, const char *text,
                        const token_list *rules, const struct token **out, struct issuer **stale,
                        struct error *err)
{
    *stale = NULL;
    struct jwt jwt;
    TRY(jwt_parse(arena, text, &jwt, err));
    struct identity checked = {.subject = json_string_value(json_object_get(jwt.claims, "sub"))};
    const text_list *urls = &oidc->settings->issuers;
    const char *url = json_string_value(json_object_get(jwt.claims, "iss"));
    url = url != NULL ? url : "";
    while (checked.issuer < urls->count && !text_equal(urls->items[checked.issuer], url))
        checked.issuer++;
    if (checked.issuer == urls->count)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the token's issuer (iss) is \"%.200s\", which this daemon does not trust",
                         url);
    TRY(jwt_check_claims(&jwt, &oidc->audiences, system_now_ns(), &checked.expires_ns, err));
    if (checked.subject == NULL || *checked.subject == '\0' ||
        strlen(checked.subject) > subject_bytes_max)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the token needs a subject (sub) of 1 to %d bytes", subject_bytes_max);

    struct issuer *issuer = oidc->issuers.items[checked.issuer];
    /* Read first, so that a key that is withdrawn meanwhile is not remembered as good. */
    checked.key_generation = issuer_key_generation(issuer);
    enum status status = issuer_verify(issuer, &jwt, err);
    if (status != STATUS_OK) {
        *stale = issuer;
        return status;
    }
    struct identity *identity = keep_claims(oidc, &jwt, &checked);
    *out = caller_of(oidc, arena, identity, rules);
    pthread_mutex_lock(&oidc->mutex);
    struct identity *replaced = *place_of(oidc, identity->digest);
    *place_of(oidc, identity->digest) = identity;
    pthread_mutex_unlock(&oidc->mutex);
    if (replaced != NULL)
        arena_free(replaced->arena);
    return STATUS_OK;
}

bool oidc_sign_in(struct oidc *oidc, struct arena *arena, struct oidc_sign_in *out)
{
    for (size_t i = 0; oidc != NULL && i < oidc->issuers.count; i++) {
        const struct oidc_settings *settings = oidc->settings;
        out->issuer = settings->issuers.items[i];
        out->client_id = settings->client_id ? settings->client_id : settings->audiences.items[0];
        if (issuer_sign_in(oidc->issuers.items[i], arena, &out->at))
            return true;
    }
    return false;
}
