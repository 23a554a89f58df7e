/* The events are stored before the record is, so a failure or a race between daemons can repeat an
 * event but cannot lose one: the next start or reload finds the same difference. */
#include "server/access/token_audit.h"

#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Enough to tell a name's secrets apart, and of no use in guessing one. */
enum { fingerprint_bytes = 4 };

struct token_audit {
    const struct service *service;
    pthread_mutex_t comparing;
    _Atomic(json_t *) newest; /* the reading that has yet to be compared, or NULL */
};

bool token_audit_is_action(const char *action)
{
    return text_ends_with(action, "_token");
}

/* An object with a member for each secret and each rule. */
static json_t *summarize(const token_list *tokens)
{
    struct arena *arena = arena_new();
    json_t *all = json_object();
    for (size_t i = 0; i < tokens->count; i++) {
        const struct token *token = &tokens->items[i];
        const char *hash = bytes_hex(arena, (struct bytes){token->digest, fingerprint_bytes});
        const char *key = arena_printf(arena, "%s %s", token->name, hash);
        while (json_object_get(all, key) != NULL) /* rules may repeat */
            key = arena_printf(arena, "%s+", key);
        json_object_set_new(all, key,
                            json_pack("{s:s, s:s*, s:o, s:o*}", "name", token->name, "sha256",
                                      token_is_rule(token) ? NULL : hash, "grants",
                                      token_grants_json(token), "expires",
                                      token_expiry_json(token)));
    }
    arena_free(arena);
    return all;
}

static void record_event(struct audit *audit, const char *action, const json_t *token)
{
    char *detail = json_dumps(token, JSON_COMPACT);
    audit_record(audit, &(struct audit_event){.object = "$", .action = action, .detail = detail});
    free(detail);
}

static enum status compare(const struct service *service, struct arena *arena, json_t *now,
                           struct error *err)
{
    const char *folder = layout_tokens(service->store, arena), *key;
    struct record record;
    TRY(record_read(service->store, arena, folder, &record, NULL, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    struct json_at member = json_member(&root, "tokens");
    json_t *before = json_members(&member), *token;
    TRY(document_close(&root, folder));
    if (before == NULL ? json_object_size(now) == 0 : json_equal(before, now))
        return STATUS_OK;

    json_object_foreach (now, key, token) {
        const json_t *old = json_object_get(before, key);
        if (!json_equal(old, token))
            record_event(service->audit, old == NULL ? "create_token" : "change_token", token);
    }
    json_object_foreach (before, key, token) {
        if (json_object_get(now, key) == NULL)
            record_event(service->audit, "revoke_token", token);
    }
    TRY(audit_flush(service->audit, err));
    return document_write(service->store, arena, folder, record.generation, NULL,
                          json_pack("{s:O}", "tokens", now), err);
}

static void compare_newest(void *argument)
{
    struct token_audit *audit = argument;
    struct arena *arena = arena_new();
    struct error err;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&audit->comparing);
    json_t *now = atomic_exchange(&audit->newest, NULL);
    for (unsigned attempt = 0; now != NULL; attempt++) {
        status = compare(audit->service, arena, now, &err);
        if (!document_retry(status, attempt))
            break;
    }
    pthread_mutex_unlock(&audit->comparing);
    if (status != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL,
                 "changes to the tokens wait for the next reload to be audited: %s", err.message);
    json_decref(now);
    arena_free(arena);
}

struct token_audit *token_audit_start(const struct service *service, const token_list *tokens)
{
    struct token_audit *audit = heap_alloc(1, sizeof(*audit));
    audit->service = service;
    pthread_mutex_init(&audit->comparing, NULL);
    audit->newest = summarize(tokens);
    compare_newest(audit);
    return audit;
}

void token_audit_reloaded(struct token_audit *audit, const token_list *tokens)
{
    json_decref(atomic_exchange(&audit->newest, summarize(tokens)));
    pool_submit(audit->service->pool, compare_newest, audit);
}

void token_audit_free(struct token_audit *audit)
{
    if (audit != NULL)
        pthread_mutex_destroy(&audit->comparing);
    free(audit);
}
