/* A call is tried again until the batch's deadline while the store asks us to slow down, since that
 * can last seconds and passes by itself. Other failures get a few tries, so that a store that is
 * down or misconfigured is reported soon. */
#include "server/store/s3/s3_batch.h"

#include "server/base/system.h"
#include "server/store/s3/s3_operation.h"

enum {
    failures_max = 8, /* of one call */
    pause_ms_first = 10,
    pause_ms_max = 1000,
    slowdown_ms_max = 2000,
    /* After a batch has got no answer, calls fail at once for this long. That drains the requests
     * that queued up behind it, which would otherwise wait for one deadline after another. */
    outage_ms = 250,
};

struct slot {
    struct s3_operation operation; /* its task is NULL while the slot is free */
    struct exchange exchange;      /* its arena is NULL between requests */
    int64_t send_ns;
    unsigned failures, slowdowns;
    unsigned key_generation; /* of the keys that signed the request */
};

struct batch {
    struct s3 *s3;
    struct arena *secrets; /* holds `keys` */
    struct aws_keys keys;
    unsigned key_generation;
    bool keys_are_newest; /* there are no others to try */
    struct session *session;
    int64_t started_ns, deadline_ns;
};

static void send_request(const struct batch *batch, struct slot *slot)
{
    const struct s3 *s3 = batch->s3;
    const struct url *url = &s3->endpoint.url;
    const struct store_task *task = slot->operation.task;
    struct arena *arena = arena_new();
    struct exchange *exchange = &slot->exchange;
    *exchange = (struct exchange){.arena = arena, .context = slot};
    struct sigv4_request request;
    s3_operation_request(&slot->operation, &request, exchange);

    const char *key = task->call->verb == STORE_LIST ? "" : sigv4_encode(arena, task->path, true);
    if (s3_uses_virtual_host(s3, task->bucket)) {
        request.host = arena_printf(arena, "%s.%s", task->bucket, url->host);
        request.path = arena_printf(arena, "%s/%s", url->path, key);
    } else {
        request.host = url->host;
        request.path =
            arena_printf(arena, "%s/%s%s%s", url->path, task->bucket, *key ? "/" : "", key);
    }
    sigv4_sign(arena, &request, &batch->keys, s3->endpoint.region, system_now_ns());
    slot->key_generation = batch->key_generation;
    exchange->method = request.method;
    exchange->url = arena_printf(arena, "%s://%s%s%s%s", url->scheme, request.host, request.path,
                                 *request.query ? "?" : "", request.query);
    exchange->headers = request.headers;
    exchange->parts = request.parts;
    exchange->part_count = request.part_count;
    session_start(batch->session, exchange, batch->deadline_ns);
}

static int64_t pause_ns(unsigned tries, unsigned longest_ms)
{
    uint32_t random;
    system_random(&random, sizeof(random));
    int64_t longest =
        (int64_t)MIN((unsigned)pause_ms_first << MIN(tries - 1, 16), longest_ms) * NS_PER_MS;
    return longest / 2 + random % (longest / 2);
}

/* Whether the batch now has other keys than those that signed the slot's request. */
static bool find_newer_keys(struct batch *batch, const struct slot *slot)
{
    if (slot->key_generation == batch->key_generation && !batch->keys_are_newest) {
        bool replaced = credentials_replace(batch->s3->credentials, batch->secrets,
                                            batch->deadline_ns, &batch->keys);
        batch->key_generation += replaced;
        batch->keys_are_newest = !replaced;
    }
    return slot->key_generation != batch->key_generation;
}

/* Returns whether the slot's call has ended. */
static bool take_reply(struct batch *batch, struct slot *slot)
{
    struct s3 *s3 = batch->s3;
    long status = slot->exchange.status;
    if (status != 0 && status < 500)
        s3->answered_ns = system_monotonic_ns();
    enum s3_step step = s3_operation_reply(&slot->operation, &slot->exchange);
    arena_free(slot->exchange.arena);
    slot->exchange.arena = NULL;

    bool hopeless = step == S3_NEW_KEYS && !find_newer_keys(batch, slot);
    /* The refusal of a HEAD does not say whether the keys are at fault. */
    if (status == 403 && step == S3_DONE && !batch->keys_are_newest)
        batch->key_generation +=
            credentials_replace(s3->credentials, batch->secrets, 0, &batch->keys);
    slot->send_ns = system_monotonic_ns();
    if (step == S3_SLOW_DOWN)
        slot->send_ns += pause_ns(++slot->slowdowns, slowdown_ms_max);
    else if (step == S3_RETRY || step == S3_NEW_KEYS)
        slot->send_ns += pause_ns(++slot->failures, pause_ms_max);

    /* However many tries it took, a write in doubt still gets to be read back. */
    hopeless |= slot->failures >= (unsigned)failures_max + slot->operation.reading_back;
    if (step != S3_DONE && (hopeless || slot->send_ns >= batch->deadline_ns)) {
        s3_operation_give_up(&slot->operation);
        if (s3->answered_ns < batch->started_ns)
            s3->gave_up_ns = system_monotonic_ns();
        step = S3_DONE;
    }
    return step == S3_DONE;
}

static void run_batch(struct batch *batch, struct arena *arena, const struct store_task *tasks,
                      size_t count)
{
    size_t width = MIN(count, SESSION_WIDTH_MAX), begun = 0, ended = 0;
    struct arena *scratch = arena_new();
    struct slot *slots = NEW_ARRAY(scratch, struct slot, width);
    batch->session = session_take(batch->s3->transport, width);
    while (ended < count) {
        int64_t now_ns = system_monotonic_ns(), wake_ns = INT64_MAX;
        for (struct slot *slot = slots; slot < slots + width; slot++) {
            if (slot->operation.task == NULL && begun < count)
                *slot = (struct slot){
                    .operation = s3_operation_begin(arena, &batch->s3->dialect, &tasks[begun++])};
            if (slot->operation.task == NULL || slot->exchange.arena != NULL)
                continue;
            if (slot->send_ns <= now_ns)
                send_request(batch, slot);
            else
                wake_ns = MIN(wake_ns, slot->send_ns);
        }
        const struct exchange *reply = session_wait(batch->session, wake_ns);
        struct slot *slot = reply != NULL ? reply->context : NULL;
        if (slot != NULL && take_reply(batch, slot)) {
            slot->operation.task = NULL;
            ended++;
        }
        for (; begun < count && now_ns >= batch->deadline_ns; begun++, ended++)
            s3_operation_give_up(&(struct s3_operation){.task = &tasks[begun], .arena = arena});
    }
    session_return(batch->session);
    arena_free(scratch);
}

void s3_batch_run(void *state, struct arena *arena, const struct store_task *tasks, size_t count)
{
    struct s3 *s3 = state;
    int64_t now_ns = system_monotonic_ns(), gave_up_ns = s3->gave_up_ns;
    struct batch batch = {s3, .started_ns = now_ns, .deadline_ns = now_ns + s3->deadline_ns};
    batch.secrets = arena_new();
    struct error err;
    enum status status =
        gave_up_ns > s3->answered_ns && now_ns - gave_up_ns < (int64_t)outage_ms * NS_PER_MS
            ? error_set(&err, STATUS_UNAVAILABLE, "the store is not answering")
            : credentials_get(s3->credentials, batch.secrets, now_ns + s3->deadline_ns / 2,
                              &batch.keys, &err);
    if (status == STATUS_OK)
        run_batch(&batch, arena, tasks, count);
    for (size_t i = 0; status != STATUS_OK && i < count; i++)
        call_fail(arena, tasks[i].call, status, "%s", err.message);
    arena_free(batch.secrets);
}

void s3_batch_run_as(struct s3 *s3, struct arena *arena, const struct aws_keys *keys,
                     const struct store_task *tasks, size_t count)
{
    int64_t now_ns = system_monotonic_ns();
    struct batch batch = {s3, .keys = *keys, .keys_are_newest = true, .started_ns = now_ns,
                          .deadline_ns = now_ns + s3->deadline_ns};
    run_batch(&batch, arena, tasks, count);
}
