/* Keys are cached under their session policy, which says all that they allow.
 *
 *   in the first half of their life    they are handed out again
 *   after that                         one caller asks STS for new ones, and the rest take the old
 *   expired, or none yet               one caller asks, and the rest wait for its answer
 *   STS fails                          the old keys serve while they last; it is asked again a
 *                                      second later at the earliest */
#include "server/store/s3/s3_vending.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/store/s3/session_policy.h"

#include <uthash.h>

enum { entries_max = 4096, session_name_hash_bytes = 8 };

struct entry {
    char *policy;
    unsigned users; /* callers that hold it without the lock */
    bool fetching;
    struct arena *arena; /* holds `session` */
    struct aws_session session;
    int64_t renew_ns; /* on the wall clock, like the session's expiry */
    struct error failure;
    UT_hash_handle hh;
};

struct s3_vending {
    const char *role;
    unsigned duration_s;
    struct aws_endpoint sts;
    struct session_policy_settings policy_settings;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t fetched;
    struct entry *entries; /* the longest unused first */
};

static void remove_entry(struct s3_vending *vending, struct entry *entry)
{
    HASH_DEL(vending->entries, entry);
    arena_free(entry->arena);
    free(entry->policy);
    free(entry);
}

static void close_vending(void *object)
{
    struct s3_vending *vending = object;
    while (vending->entries != NULL)
        remove_entry(vending, vending->entries); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
    pthread_cond_destroy(&vending->fetched);
    pthread_mutex_destroy(&vending->mutex);
}

enum status s3_vending_open(struct arena *arena, const struct store_settings *settings,
                            struct s3 *s3, struct error *err)
{
    if (settings->s3_vend_role == NULL)
        return STATUS_OK;
    const char *partition = text_after(settings->s3_vend_role, "arn:");
    if (partition == NULL)
        return error_set(
            err, STATUS_INVALID,
            "--s3-vend-role: expected an ARN such as arn:aws:iam::123456789012:role/lake");
    struct s3_vending *vending = NEW(arena, struct s3_vending);
    vending->role = arena_strdup(arena, settings->s3_vend_role);
    vending->duration_s = settings->s3_vend_duration_s;
    bool on_amazon = s3->endpoint.is_amazon || strstr(s3->endpoint.url.name, ".amazonaws.") != NULL;
    vending->policy_settings = (struct session_policy_settings){
        .partition = on_amazon ? arena_strndup(arena, partition, strcspn(partition, ":")) : "aws",
        .with_kms = on_amazon};
    TRY(aws_endpoint_find(arena, &s3->profile, AWS_STS, &vending->sts, err));
    /* Amazon knows nothing of another store's keys, and such stores serve STS beside S3. */
    if (vending->sts.is_amazon && !on_amazon)
        vending->sts = s3->endpoint;
    pthread_mutex_init(&vending->mutex, NULL);
    pthread_cond_init(&vending->fetched, NULL);
    arena_defer(arena, close_vending, vending);
    s3->vending = vending;
    return STATUS_OK;
}

static struct entry *use_entry(struct s3_vending *vending, const char *policy)
{
    struct entry *entry;
    HASH_FIND_STR(vending->entries, policy, entry);
    if (entry != NULL) {
        HASH_DEL(vending->entries, entry);
    } else {
        struct entry *oldest =
            HASH_COUNT(vending->entries) >= entries_max ? vending->entries : NULL;
        while (oldest != NULL && oldest->users > 0)
            oldest = oldest->hh.next;
        if (oldest != NULL)
            remove_entry(vending, oldest);
        entry = heap_alloc(1, sizeof(*entry));
        entry->policy = memcpy(heap_alloc(strlen(policy) + 1, 1), policy, strlen(policy) + 1);
    }
    HASH_ADD_KEYPTR(hh, vending->entries, entry->policy, strlen(entry->policy), entry);
    entry->users++;
    return entry;
}

static enum status assume_role(const struct s3 *s3, struct arena *arena,
                               const struct sts_role *role, struct aws_session *out,
                               struct error *err)
{
    struct aws_call call = {s3->transport, arena, system_monotonic_ns() + s3->deadline_ns / 2};
    struct aws_keys own;
    TRY(credentials_get(s3->credentials, arena, call.deadline_ns, &own, err));
    TRY(sts_assume(&call, &s3->vending->sts, role, &own, out, err));
    if (out->expires_ns == 0 || out->keys.token == NULL)
        return error_set(err, STATUS_UNAVAILABLE, "STS gave keys with no token or no expiry");
    return STATUS_OK;
}

/* Called with the mutex held, which it lets go of meanwhile. */
static void renew(const struct s3 *s3, struct entry *entry, const char *session_name)
{
    struct s3_vending *vending = s3->vending;
    struct sts_role role = {vending->role, session_name, entry->policy, vending->duration_s};
    struct arena *arena = arena_new();
    struct aws_session session;
    struct error failure;
    entry->fetching = true;
    pthread_mutex_unlock(&vending->mutex);
    enum status status = assume_role(s3, arena, &role, &session, &failure);
    pthread_mutex_lock(&vending->mutex);

    int64_t now_ns = system_now_ns();
    if (status == STATUS_OK) {
        arena_free(entry->arena);
        entry->arena = arena;
        entry->session = session;
        entry->renew_ns = now_ns + (session.expires_ns - now_ns) / 2;
        error_set(&entry->failure, STATUS_UNAVAILABLE, "the keys from STS have expired already");
    } else {
        arena_free(arena);
        entry->renew_ns = now_ns + NS_PER_SECOND;
        entry->failure = failure;
        if (now_ns < entry->session.expires_ns)
            log_line(LOG_LEVEL_WARN, NULL, "cannot renew vended keys: %s", failure.message);
    }
    entry->fetching = false;
    pthread_cond_broadcast(&vending->fetched);
}

enum status s3_issue_keys(void *state, struct arena *arena, const struct store_scope *scope,
                          struct store_keys *out, struct error *err)
{
    const struct s3 *s3 = state;
    struct s3_vending *vending = s3->vending;
    const char *policy = NULL;
    TRY(session_policy(arena, &vending->policy_settings, scope, &policy, err));
    uint8_t digest[32];
    system_sha256(bytes_of_text(policy), digest);
    const char *name =
        arena_printf(arena, "lance-commitd-%s-%s", scope->may_write ? "write" : "read",
                     bytes_hex(arena, (struct bytes){digest, session_name_hash_bytes}));

    pthread_mutex_lock(&vending->mutex);
    struct entry *entry = use_entry(vending, policy);
    if (!entry->fetching && system_now_ns() >= entry->renew_ns)
        renew(s3, entry, name);
    while (entry->fetching && system_now_ns() >= entry->session.expires_ns)
        pthread_cond_wait(&vending->fetched, &vending->mutex);
    enum status status = STATUS_OK;
    const struct aws_keys *keys = &entry->session.keys;
    if (system_now_ns() < entry->session.expires_ns)
        *out = (struct store_keys){.id = arena_strdup(arena, keys->id),
                                   .secret = arena_strdup(arena, keys->secret),
                                   .token = arena_strdup(arena, keys->token),
                                   .expires_ns = entry->session.expires_ns,
                                   .session_name = name};
    else
        status = error_copy(err, &entry->failure);
    entry->users--;
    pthread_mutex_unlock(&vending->mutex);
    return status;
}
