/* One background thread fetches, so that no request pays for a renewal:
 *
 *   keys with an expiry     are renewed five minutes before it, or half-way if that is later
 *   keys without one        are read again every minute
 *   keys that S3 refuses    are renewed at once, but at most once a second
 *   a fetch that fails      is repeated with growing pauses, and the old keys serve while they last
 *
 * A request waits only while there are no usable keys, and then for one fetch. */
#include "server/store/s3/credentials.h"

#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/system.h"

#include <stdlib.h>

static const int64_t renewal_margin_ns = 300LL * NS_PER_SECOND;
enum { reread_ms = 60000, spacing_ms = 1000, retry_ms_max = 30000 };

struct credentials {
    struct credential_sources sources;
    struct background *background; /* NULL if the keys never change */

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t fetched;
    struct arena *arena; /* holds `keys` */
    struct aws_keys keys;
    int64_t expires_ns, renew_ns; /* on the wall clock */
    bool fetching;
    uint64_t fetches;   /* that have ended */
    int64_t fetched_ns; /* when the last one did, on the monotonic clock */
    unsigned failures;  /* in a row */
    struct error failure;
};

static uint64_t renew(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct credentials *credentials = context;
    pthread_mutex_lock(&credentials->mutex);
    credentials->fetching = true;
    pthread_mutex_unlock(&credentials->mutex);
    struct arena *arena = arena_new();
    struct aws_session session;
    struct error failure;
    enum status status = credential_sources_fetch(&credentials->sources, arena, &session, &failure);

    pthread_mutex_lock(&credentials->mutex);
    int64_t now_ns = system_now_ns(), delay_ns = (int64_t)reread_ms * NS_PER_MS;
    if (status == STATUS_OK) {
        struct arena *old = credentials->arena;
        credentials->arena = arena;
        arena = old;
        credentials->keys = session.keys;
        credentials->expires_ns = session.expires_ns != 0 ? session.expires_ns : INT64_MAX;
        credentials->failures = 0;
        int64_t left_ns = session.expires_ns - now_ns;
        if (session.expires_ns != 0)
            delay_ns = MAX(left_ns - MIN(renewal_margin_ns, left_ns / 2), 0);
    } else {
        if (credentials->failures == 0 && credentials->arena != NULL)
            log_line(LOG_LEVEL_WARN, NULL, "cannot renew the S3 credentials: %s", failure.message);
        credentials->failure = failure;
        delay_ns =
            (int64_t)MIN(spacing_ms << MIN(credentials->failures, 8), retry_ms_max) * NS_PER_MS;
        credentials->failures++;
    }
    credentials->renew_ns = now_ns + delay_ns;
    credentials->fetched_ns = system_monotonic_ns();
    credentials->fetching = false;
    credentials->fetches++;
    pthread_cond_broadcast(&credentials->fetched);
    pthread_mutex_unlock(&credentials->mutex);
    arena_free(arena);
    return (uint64_t)delay_ns / NS_PER_MS;
}

static uint64_t spacing_left_ms(const struct credentials *credentials)
{
    int64_t since_ms = (system_monotonic_ns() - credentials->fetched_ns) / NS_PER_MS;
    return (uint64_t)MAX(spacing_ms - since_ms, 0);
}

/* With the mutex held. Asks for a fetch, and waits for the next one to end. */
static void await_fetch(struct credentials *credentials, int64_t deadline_ns)
{
    if (credentials->background == NULL)
        return;
    uint64_t seen = credentials->fetches;
    if (!credentials->fetching && seen > 0)
        background_wake(credentials->background, spacing_left_ms(credentials));
    while (credentials->fetches == seen &&
           system_wait_until(&credentials->fetched, &credentials->mutex, deadline_ns)) {
    }
}

static struct aws_keys copy_keys(struct arena *arena, const struct aws_keys *keys)
{
    return (struct aws_keys){arena_strdup(arena, keys->id), arena_strdup(arena, keys->secret),
                             keys->token != NULL ? arena_strdup(arena, keys->token) : NULL};
}

enum status credentials_get(struct credentials *credentials, struct arena *arena,
                            int64_t deadline_ns, struct aws_keys *out, struct error *err)
{
    pthread_mutex_lock(&credentials->mutex);
    int64_t now_ns = system_now_ns();
    bool just_failed = credentials->failures > 0 && spacing_left_ms(credentials) > 0;
    /* The thread's timer does not see the wall clock jump, as it does after a suspension. */
    bool overdue = now_ns - credentials->renew_ns > (int64_t)spacing_ms * NS_PER_MS;
    if (now_ns >= credentials->expires_ns && !just_failed)
        await_fetch(credentials, deadline_ns);
    else if (overdue)
        await_fetch(credentials, 0);

    enum status status = STATUS_OK;
    if (system_now_ns() < credentials->expires_ns)
        *out = copy_keys(arena, &credentials->keys);
    else
        status = error_set(err, STATUS_UNAVAILABLE, "S3 credentials: %s",
                           credentials->failures > 0 ? credentials->failure.message
                                                     : "their source has not answered in time");
    pthread_mutex_unlock(&credentials->mutex);
    return status;
}

static bool same_keys(const struct aws_keys *a, const struct aws_keys *b)
{
    return text_equal(a->id, b->id) && text_equal(a->secret, b->secret) &&
           text_equal(a->token != NULL ? a->token : "", b->token != NULL ? b->token : "");
}

bool credentials_replace(struct credentials *credentials, struct arena *arena, int64_t deadline_ns,
                         struct aws_keys *keys)
{
    pthread_mutex_lock(&credentials->mutex);
    if (same_keys(keys, &credentials->keys))
        await_fetch(credentials, deadline_ns);
    bool replaced = !same_keys(keys, &credentials->keys);
    if (replaced)
        *keys = copy_keys(arena, &credentials->keys);
    pthread_mutex_unlock(&credentials->mutex);
    return replaced;
}

struct credentials *credentials_open(const struct credential_sources *sources)
{
    struct credentials *credentials = heap_alloc(1, sizeof(*credentials));
    credentials->sources = *sources;
    pthread_mutex_init(&credentials->mutex, NULL);
    pthread_cond_init(&credentials->fetched, NULL);
    if (credential_sources_are_fixed())
        renew(credentials, NULL);
    else
        credentials->background = background_start(renew, credentials, 0);
    return credentials;
}

void credentials_close(struct credentials *credentials)
{
    background_free(credentials->background);
    pthread_cond_destroy(&credentials->fetched);
    pthread_mutex_destroy(&credentials->mutex);
    arena_free(credentials->arena);
    free(credentials);
}
