/* Runs a batch's operations side by side, with pauses between tries and one deadline for all. */
#include "server/store/s3/s3.h"

#include "server/base/system.h"
#include "server/store/s3/aws_config.h"
#include "server/store/s3/credentials.h"
#include "server/store/s3/s3_operation.h"
#include "server/store/s3/s3_probe.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    deadline_ms_default = 30000,
    stalls_per_deadline = 4, /* leaves time to read back and to send again */
    failures_max = 8,        /* of one call */
    pause_ms_first = 10,
    pause_ms_max = 1000,
    /* After a batch has got no answer, calls fail at once for this long. That drains the requests
     * that queued up behind it, which would otherwise wait for one deadline after another. */
    outage_ms = 250,
};

enum addressing { ADDRESSING_CHOOSE, ADDRESSING_PATH, ADDRESSING_VIRTUAL };

struct s3 {
    struct aws_url endpoint;
    bool is_amazon; /* no endpoint was given */
    const char *region;
    enum addressing addressing;
    int64_t deadline_ns;
    struct transport *transport;
    struct credentials *credentials;
    _Atomic int64_t answered_ns, gave_up_ns; /* when each last happened */
};

struct slot {
    struct s3_operation operation; /* its task is NULL while the slot is free */
    struct exchange exchange;      /* its arena is NULL between requests */
    int64_t send_ns;
    unsigned failures;
};

struct batch {
    struct s3 *s3;
    struct aws_keys keys;
    struct session *session;
    int64_t started_ns, deadline_ns;
};

static bool uses_virtual_host(const struct s3 *s3, const char *bucket)
{
    /* Amazon's certificates do not cover a bucket with a dot in its name. */
    return s3->addressing == ADDRESSING_CHOOSE ? s3->is_amazon && strchr(bucket, '.') == NULL
                                               : s3->addressing == ADDRESSING_VIRTUAL;
}

static void send_request(const struct batch *batch, struct slot *slot)
{
    const struct s3 *s3 = batch->s3;
    const struct store_task *task = slot->operation.task;
    struct arena *arena = arena_new();
    struct exchange *exchange = &slot->exchange;
    *exchange = (struct exchange){.arena = arena, .context = slot};
    struct sigv4_request request;
    s3_operation_request(&slot->operation, &request, exchange);

    const char *key = task->call->verb == STORE_LIST ? "" : sigv4_encode(arena, task->path, true);
    if (uses_virtual_host(s3, task->bucket)) {
        request.host = arena_printf(arena, "%s.%s", task->bucket, s3->endpoint.host);
        request.path = arena_printf(arena, "%s/%s", s3->endpoint.path, key);
    } else {
        request.host = s3->endpoint.host;
        request.path =
            arena_printf(arena, "%s/%s%s%s", s3->endpoint.path, task->bucket, *key ? "/" : "", key);
    }
    sigv4_sign(arena, &request, &batch->keys, s3->region, system_now_ns());
    exchange->method = request.method;
    exchange->url = arena_printf(arena, "%s://%s%s%s%s", s3->endpoint.scheme, request.host,
                                 request.path, *request.query ? "?" : "", request.query);
    exchange->headers = request.headers;
    exchange->parts = request.parts;
    exchange->part_count = request.part_count;
    session_start(batch->session, exchange, batch->deadline_ns);
}

static int64_t pause_ns(unsigned failures)
{
    uint32_t random;
    system_random(&random, sizeof(random));
    int64_t longest = (int64_t)MIN(pause_ms_first << (failures - 1), pause_ms_max) * NS_PER_MS;
    return longest / 2 + random % (longest / 2);
}

/* Returns whether the slot's call has ended. */
static bool take_reply(const struct batch *batch, struct slot *slot)
{
    struct s3 *s3 = batch->s3;
    long status = slot->exchange.status;
    slot->send_ns = system_monotonic_ns();
    if (status != 0 && status < 500)
        s3->answered_ns = slot->send_ns;
    if (status == 400 || status == 403)
        credentials_refused(s3->credentials);
    enum s3_step step = s3_operation_reply(&slot->operation, &slot->exchange);
    arena_free(slot->exchange.arena);
    slot->exchange.arena = NULL;

    /* However many tries it took, a write in doubt still gets to be read back. */
    unsigned allowed = failures_max + slot->operation.reading_back;
    if (step == S3_RETRY)
        slot->send_ns += pause_ns(++slot->failures);
    if (step != S3_DONE && (slot->failures >= allowed || slot->send_ns >= batch->deadline_ns)) {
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
                *slot = (struct slot){.operation = {.task = &tasks[begun++], .arena = arena}};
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

static void run(void *state, struct arena *arena, const struct store_task *tasks, size_t count)
{
    struct s3 *s3 = state;
    int64_t now_ns = system_monotonic_ns(), gave_up_ns = s3->gave_up_ns;
    struct batch batch = {s3, .started_ns = now_ns, .deadline_ns = now_ns + s3->deadline_ns};
    struct arena *secrets = arena_new();
    struct error err;
    enum status status =
        gave_up_ns > s3->answered_ns && now_ns - gave_up_ns < (int64_t)outage_ms * NS_PER_MS
            ? error_set(&err, STATUS_UNAVAILABLE, "the store is not answering")
            : credentials_get(s3->credentials, secrets, now_ns + s3->deadline_ns / 2, &batch.keys,
                              &err);
    if (status == STATUS_OK)
        run_batch(&batch, arena, tasks, count);
    for (size_t i = 0; status != STATUS_OK && i < count; i++)
        call_fail(arena, tasks[i].call, status, "%s", err.message);
    arena_free(secrets);
}

static enum status read_endpoint(struct arena *arena, const struct aws_profile *profile,
                                 const char *addressing, struct s3 *s3, struct error *err)
{
    const char *region = aws_setting(profile, "AWS_REGION AWS_DEFAULT_REGION", "region");
    s3->region = aws_word(region != NULL ? region : "us-east-1");
    if (s3->region == NULL)
        return error_set(err, STATUS_INVALID, "AWS_REGION: expected a name such as us-east-1");
    const char *url =
        aws_setting(profile, "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL AWS_ENDPOINT", "endpoint_url");
    s3->is_amazon = url == NULL;
    TRY(aws_url_parse(arena, url != NULL ? url : aws_service_url(arena, "s3", s3->region),
                      "the S3 endpoint", &s3->endpoint, err));
    if (addressing == NULL)
        s3->addressing = ADDRESSING_CHOOSE;
    else if (text_equal(addressing, "path"))
        s3->addressing = ADDRESSING_PATH;
    else if (text_equal(addressing, "virtual"))
        s3->addressing = ADDRESSING_VIRTUAL;
    else
        return error_set(err, STATUS_INVALID, "S3 addressing: expected path or virtual, found %s",
                         addressing);
    return STATUS_OK;
}

static void close_s3(void *object)
{
    struct s3 *s3 = object;
    credentials_close(s3->credentials);
    transport_close(s3->transport);
}

static enum status open_s3(struct arena *arena, const struct store_settings *settings, void **out,
                           struct error *err)
{
    struct s3 *s3 = NEW(arena, struct s3);
    struct aws_profile profile;
    TRY(aws_profile_read(arena, &profile, err));
    TRY(read_endpoint(arena, &profile, settings->s3_addressing, s3, err));
    const char *ca_file = settings->s3_ca_file != NULL
                              ? arena_strdup(arena, settings->s3_ca_file)
                              : aws_setting(&profile, "AWS_CA_BUNDLE", "ca_bundle");
    if (ca_file != NULL && access(ca_file, R_OK) != 0)
        return error_set(err, STATUS_INVALID, "cannot read the S3 CA file %s", ca_file);

    unsigned deadline_ms = settings->deadline_ms > 0 ? settings->deadline_ms : deadline_ms_default;
    s3->deadline_ns = (int64_t)deadline_ms * NS_PER_MS;
    s3->transport = transport_open(ca_file, MAX(deadline_ms / stalls_per_deadline, 1));
    s3->credentials = credentials_open(s3->transport, s3->region, settings->s3_instance_metadata);
    arena_defer(arena, close_s3, s3);
    *out = s3;
    return STATUS_OK;
}

static void add_option(struct arena *arena, text_list *options, const char *key, const char *value)
{
    LIST_PUSH(arena, options, key);
    LIST_PUSH(arena, options, value);
}

static text_list client_options(void *state, struct arena *arena, const struct store_root *root)
{
    const struct s3 *s3 = state;
    const char *bucket = root->bucket;
    text_list options = {0};
    add_option(arena, &options, "aws_region", s3->region);
    if (s3->is_amazon)
        return options;
    /* With virtual hosts, Lance expects the bucket's name to be in the endpoint already. */
    bool is_virtual = uses_virtual_host(s3, bucket);
    add_option(arena, &options, "aws_endpoint",
               arena_printf(arena, "%s://%s%s%s%s", s3->endpoint.scheme, is_virtual ? bucket : "",
                            is_virtual ? "." : "", s3->endpoint.host, s3->endpoint.path));
    if (is_virtual)
        add_option(arena, &options, "aws_virtual_hosted_style_request", "true");
    if (text_equal(s3->endpoint.scheme, "http"))
        add_option(arena, &options, "allow_http", "true");
    return options;
}

static enum status open_root(struct arena *arena, const char *given, bool make,
                             struct store_root *root, struct error *err)
{
    (void)make;
    const char *bucket = text_after(given, s3_backend.scheme);
    root->location = path_without_end_slashes(arena, given);
    root->bucket = arena_strndup(arena, bucket, strcspn(bucket, "/"));
    if (aws_word(root->bucket) == NULL ||
        path_fault(root->location + strlen(s3_backend.scheme)) != NULL)
        return error_set(err, STATUS_INVALID, "%s: expected s3://bucket/prefix", given);
    return STATUS_OK;
}

const struct store_backend s3_backend = {
    .scheme = "s3://",
    .open = open_s3,
    .open_root = open_root,
    .probe_root = s3_probe_root,
    .run = run,
    .client_options = client_options,
};
