#include "server/base/transport.h"

#include "server/base/descriptors.h"
#include "server/base/system.h"
#include "server/base/trust.h"

#include <assert.h>
#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utlist.h>

/* libcurl wakes a session through a pair of sockets. */
enum { descriptors_per_session = 2, error_bytes_max = 1 << 16 };

struct transfer {
    struct exchange *exchange;
    CURL *easy;
    struct curl_slist *headers;
    size_t part, part_offset; /* how much has been sent */
    uint8_t *body;
    size_t capacity;
    int64_t deadline_ns, progress_ns;
    struct transfer *prev, *next;
};

/* libcurl keeps connections in the multi handle, and cannot share them between running threads. */
struct session {
    struct transport *transport;
    CURLM *multi;
    struct transfer *transfers;
    size_t running;
    size_t width;   /* the most that ever ran at once, and so about how many connections it has */
    size_t allowed; /* the connections that it may use until it is returned */
    struct session *prev, *next;
};

struct transport {
    const char *ca_file;
    int64_t stall_ns;
    pthread_mutex_t mutex;
    struct session *idle; /* the last used first */
    size_t idle_connections;
};

struct transport *transport_open(const char *ca_file, unsigned stall_ms)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
    struct transport *transport = heap_alloc(1, sizeof(*transport));
    transport->ca_file = ca_file;
    transport->stall_ns = (int64_t)stall_ms * NS_PER_MS;
    pthread_mutex_init(&transport->mutex, NULL);
    return transport;
}

static void free_sessions(struct session *sessions)
{
    struct session *session, *next;
    DL_FOREACH_SAFE (sessions, session, next) {
        curl_multi_cleanup(session->multi);
        free(session);
    }
}

void transport_close(struct transport *transport)
{
    free_sessions(transport->idle);
    pthread_mutex_destroy(&transport->mutex);
    free(transport);
    curl_global_cleanup();
}

static void remove_idle(struct transport *transport, struct session *session)
{
    DL_DELETE(transport->idle, session);
    transport->idle_connections -= session->width + descriptors_per_session;
}

/* Those that it has open beyond what it may use still count as idle. */
static size_t spare_connections(const struct session *session)
{
    return session->width - MIN(session->width, session->allowed);
}

struct session *session_take(struct transport *transport, size_t width)
{
    width = descriptors_take(1 + descriptors_per_session, width + descriptors_per_session) -
            descriptors_per_session;
    /* The narrowest that is wide enough, or else the widest. */
    struct session *best = NULL, *session;
    pthread_mutex_lock(&transport->mutex);
    DL_FOREACH (transport->idle, session) {
        if (best == NULL ||
            (best->width < width ? session->width > best->width
                                 : session->width >= width && session->width < best->width))
            best = session;
    }
    if (best != NULL) {
        remove_idle(transport, best);
        best->allowed = width;
        transport->idle_connections += spare_connections(best);
    }
    pthread_mutex_unlock(&transport->mutex);
    if (best == NULL) {
        best = heap_alloc(1, sizeof(*best));
        *best = (struct session){
            .transport = transport, .multi = curl_multi_init(), .width = 1, .allowed = width};
        if (best->multi == NULL)
            abort();
        curl_multi_setopt(best->multi, CURLMOPT_MAXCONNECTS, (long)SESSION_WIDTH_MAX);
    }
    /* libcurl makes any further exchange wait for a connection. */
    curl_multi_setopt(best->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)MAX(best->width, width));
    return best;
}

void session_return(struct session *session)
{
    assert(session->running == 0);
    struct transport *transport = session->transport;
    struct session *surplus = NULL;
    pthread_mutex_lock(&transport->mutex);
    DL_PREPEND(transport->idle, session);
    transport->idle_connections -= spare_connections(session);
    transport->idle_connections += session->width + descriptors_per_session;
    size_t taken = session->allowed + descriptors_per_session;
    while (transport->idle_connections > descriptors_idle_max() && transport->idle != NULL) {
        struct session *oldest = transport->idle->prev;
        remove_idle(transport, oldest);
        DL_PREPEND(surplus, oldest);
    }
    pthread_mutex_unlock(&transport->mutex);
    free_sessions(surplus);
    descriptors_return(taken);
}

static size_t send_body(char *buffer, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct exchange *exchange = transfer->exchange;
    size_t room = size * count, filled = 0;
    while (filled < room && transfer->part < exchange->part_count) {
        struct bytes part = exchange->parts[transfer->part];
        size_t length = MIN(room - filled, part.len - transfer->part_offset);
        if (length > 0)
            memcpy(buffer + filled, part.data + transfer->part_offset, length);
        filled += length;
        transfer->part_offset += length;
        if (transfer->part_offset == part.len) {
            transfer->part++;
            transfer->part_offset = 0;
        }
    }
    transfer->progress_ns = system_monotonic_ns();
    return filled;
}

/* libcurl sends a request again, unasked, when a reused connection dies. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;
    transfer->part = transfer->part_offset = 0;
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature */
static int count_sending(void *context, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote, (void)local, (void)remote_port, (void)local_port;
    ((struct transfer *)context)->exchange->sendings++;
    return CURL_PREREQFUNC_OK;
}

static size_t receive_header(char *line, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    size_t length = size * count;
    while (length > 0 && strchr(" \r\n", line[length - 1]) != NULL)
        length--;
    LIST_PUSH(exchange->arena, &exchange->reply_headers,
              arena_strndup(exchange->arena, line, length));
    transfer->progress_ns = system_monotonic_ns();
    return arena_size(exchange->arena) > (1 << 20) + transfer->capacity * 2 ? 0 : size * count;
}

static size_t receive_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    size_t length = size * count, had = exchange->body.len;
    if (had + length > transfer->capacity) {
        long status = 0;
        curl_off_t announced = -1;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
        bool success = status / 100 == 2;
        size_t needed = MAX(had + length, (size_t)MAX(announced, 0));
        if (needed > (success ? exchange->bytes_max : error_bytes_max)) {
            exchange->too_large = success;
            return 0;
        }
        transfer->capacity = MAX(needed, 2 * transfer->capacity);
        transfer->body =
            arena_reserve(success && exchange->body_arena ? exchange->body_arena : exchange->arena,
                          transfer->capacity);
        if (had > 0)
            memcpy(transfer->body, exchange->body.data, had);
    }
    if (length > 0)
        memcpy(transfer->body + had, data, length);
    exchange->body = (struct bytes){transfer->body, had + length};
    transfer->progress_ns = system_monotonic_ns();
    return length;
}

static void set_request(struct transfer *transfer)
{
    const struct exchange *exchange = transfer->exchange;
    CURL *easy = transfer->easy;
    transfer->headers = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; i < exchange->headers.count; i++) {
        if (!transfer->headers || !curl_slist_append(transfer->headers, exchange->headers.items[i]))
            abort();
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_URL, exchange->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, exchange->method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)text_equal(exchange->method, "HEAD"));
    if (exchange->direct)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (text_equal(exchange->method, "PUT") || text_equal(exchange->method, "POST")) {
        curl_off_t size = 0;
        for (size_t i = 0; i < exchange->part_count; i++)
            size += (curl_off_t)exchange->parts[i].len;
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, size);
    }
}

void session_start(struct session *session, struct exchange *exchange, int64_t deadline_ns)
{
    struct transfer *transfer = NEW(exchange->arena, struct transfer);
    CURL *easy = curl_easy_init();
    if (easy == NULL)
        abort();
    *transfer = (struct transfer){.exchange = exchange,
                                  .easy = easy,
                                  .deadline_ns = deadline_ns,
                                  .progress_ns = system_monotonic_ns()};
    set_request(transfer);
    trust_set(easy, session->transport->ca_file);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "lance-commitd/" COMMITD_VERSION);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* else a time-out waits for the resolver */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, send_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, count_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    if (curl_multi_add_handle(session->multi, easy) != CURLM_OK)
        abort();
    DL_APPEND(session->transfers, transfer);
    session->running++;
    session->width = MAX(session->width, MIN(session->running, session->allowed));
}

static struct exchange *finish(struct session *session, struct transfer *transfer, CURLcode result)
{
    struct exchange *exchange = transfer->exchange;
    if (result == CURLE_OK)
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &exchange->status);
    exchange->failure = curl_easy_strerror(result);
    exchange->hopeless = exchange->too_large || result == CURLE_PEER_FAILED_VERIFICATION ||
                         result == CURLE_SSL_CACERT_BADFILE || result == CURLE_URL_MALFORMAT;
    curl_multi_remove_handle(session->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    DL_DELETE(session->transfers, transfer);
    session->running--;
    return exchange;
}

static struct exchange *take_finished(struct session *session)
{
    int left;
    const CURLMsg *message = curl_multi_info_read(session->multi, &left);
    if (message == NULL)
        return NULL;
    char *transfer = NULL;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    return finish(session, (struct transfer *)transfer, message->data.result);
}

struct exchange *session_wait(struct session *session, int64_t until_ns)
{
    struct exchange *finished = take_finished(session);
    while (finished == NULL) {
        /* Read before the sockets are, so that our own slowness is not taken for a stall. */
        int64_t now_ns = system_monotonic_ns(), wake_ns = until_ns;
        int running;
        curl_multi_perform(session->multi, &running);
        finished = take_finished(session);
        if (finished != NULL)
            break;
        struct transfer *transfer;
        DL_FOREACH (session->transfers, transfer) {
            int64_t stalled_ns = transfer->progress_ns + session->transport->stall_ns;
            int64_t limit_ns = MIN(transfer->deadline_ns, stalled_ns);
            if (now_ns >= limit_ns)
                return finish(session, transfer, CURLE_OPERATION_TIMEDOUT);
            wake_ns = MIN(wake_ns, limit_ns);
        }
        if (now_ns >= until_ns)
            break;
        int wait_ms = (int)MIN((wake_ns - now_ns) / NS_PER_MS + 1, 1000);
        curl_multi_poll(session->multi, NULL, 0, wait_ms, NULL);
    }
    return finished;
}

void transport_run(struct transport *transport, struct exchange *exchange, int64_t deadline_ns)
{
    struct session *session = session_take(transport, 1);
    session_start(session, exchange, deadline_ns);
    session_wait(session, INT64_MAX);
    session_return(session);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = exchange->reply_headers.count; i-- > 0;) {
        const char *line = exchange->reply_headers.items[i];
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}
