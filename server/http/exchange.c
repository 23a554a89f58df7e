/* One request and its reply. Over HTTP/1.1 h2o stops reading while a request is unanswered, so the
 * request and its body stay in place even if the client leaves, and workers can borrow them. With
 * HTTP/2, which is off, that would not hold. */
#include "server/http/internal.h"

#include <pthread.h>

/* Lives in the h2o request's pool. */
struct exchange {
    struct http_request request; /* first, to be found from it */
    struct http_server *server;
    struct connection *connection;
    h2o_req_t *req;
    pthread_t loop_thread;
    struct exchange *next_answered;
    struct http_response *response; /* one allocation with all that it points to */
};

static const struct error too_many_connections = {
    .status = STATUS_UNAVAILABLE,
    .retryable = true,
    .message = "the daemon has as many connections as --max-connections allows; try again",
};
static const struct error memory_full = {
    .status = STATUS_UNAVAILABLE,
    .retryable = true,
    .message = "the requests under way fill the memory that --max-buffered allows; try again",
};
static const struct error hung_up = {
    .status = STATUS_UNAVAILABLE,
    .retryable = true,
    .message = "the request arrived after the daemon had closed its connection",
};
static const struct error ambiguous_length = {
    .status = STATUS_INVALID,
    .message = "the request has more than one Content-Length or Transfer-Encoding header",
};

static const char *terminated(h2o_req_t *req, h2o_iovec_t text)
{
    return h2o_strdup(&req->pool, text.len > 0 ? text.base : "", text.len).base;
}

static void describe(h2o_req_t *req, struct http_request *request)
{
    struct http_header *headers =
        h2o_mem_alloc_pool(&req->pool, sizeof(*headers) * (req->headers.size + 1));
    for (size_t i = 0; i < req->headers.size; i++) {
        const h2o_header_t *header = &req->headers.entries[i];
        headers[i].name = terminated(req, *header->name);
        headers[i].value = terminated(req, header->value);
    }
    *request = (struct http_request){
        .method = terminated(req, req->method),
        .target = terminated(req, req->path),
        .host = terminated(req, req->authority),
        .headers = headers,
        .header_count = req->headers.size,
        .body = {(const uint8_t *)req->entity.base, req->entity.len},
    };
}

/* h2o obeys the last of these headers and hides them all, while a proxy may have obeyed another.
 * The request's text is still at the start of the input, with the names in lower case. */
static bool has_ambiguous_length(const h2o_req_t *req, const h2o_socket_t *socket)
{
    if (req->entity.base == NULL)
        return false;
    const char *at = socket->input->bytes, *end = req->entity.base;
    size_t found = 0;
    while (at < end && (at = memchr(at, '\n', (size_t)(end - at))) != NULL) {
        size_t left = (size_t)(end - ++at);
        found += (left > 14 && strncasecmp(at, "content-length", 14) == 0 && at[14] != '-') ||
                 (left > 17 && strncasecmp(at, "transfer-encoding", 17) == 0 && at[17] != '-');
    }
    return found > 1;
}

static const struct error *find_refusal(const struct connection *connection, const h2o_req_t *req)
{
    const struct http_server *server = connection->server;
    if (connection->state == CONNECTION_DROPPED)
        return &hung_up;
    if (has_ambiguous_length(req, connection->socket))
        return &ambiguous_length;
    if (connection->surplus)
        return &too_many_connections;
    if (req->entity.len >= held_bytes_small &&
        server->buffered_bytes > server->settings.buffer_bytes_max)
        return &memory_full;
    return NULL;
}

/* h2o disposes of the request once the reply is written, or the client is gone. */
static void end_exchange(void *argument)
{
    struct exchange *exchange = argument;
    free(exchange->response);
    exchange->connection->reply_bytes = 0;
    connection_enter(exchange->connection, CONNECTION_IDLE);
}

int exchange_begin(h2o_handler_t *handler, h2o_req_t *req)
{
    (void)handler;
    struct connection *connection = req->conn->callbacks->get_socket(req->conn)->on_close.data;
    struct http_server *server = connection->server;
    struct exchange *exchange = h2o_mem_alloc_shared(&req->pool, sizeof(*exchange), end_exchange);
    *exchange = (struct exchange){
        .server = server, .connection = connection, .req = req, .loop_thread = pthread_self()};
    describe(req, &exchange->request);
    exchange->request.refusal = find_refusal(connection, req);
    exchange->request.only_crowded = exchange->request.refusal == &too_many_connections;
    if (exchange->request.refusal != NULL)
        req->http1_is_persistent = 0;
    connection_enter(connection, CONNECTION_SERVING);
    server->settings.on_request(server->settings.context, &exchange->request);
    return 0;
}

static void send_reply(struct exchange *exchange)
{
    static h2o_generator_t whole_body;
    const struct http_response *response = exchange->response;
    h2o_req_t *req = exchange->req;
    req->res.status = response->status;
    req->res.reason = response->phrase;
    req->res.content_length = response->body.len;
    for (size_t i = 0; i < response->header_count; i++) {
        const struct http_header *header = &response->headers[i];
        h2o_add_header_by_str(&req->pool, &req->res.headers, header->name, strlen(header->name), 0,
                              NULL, header->value, strlen(header->value));
    }
    if (exchange->server->stopping)
        req->http1_is_persistent = 0;
    exchange->connection->reply_bytes = response->body.len;
    connection_enter(exchange->connection, CONNECTION_WRITING);

    h2o_iovec_t body = h2o_iovec_init(response->body.data, response->body.len);
    bool has_body = body.len > 0 && !text_equal(exchange->request.method, "HEAD");
    h2o_start_response(req, &whole_body);
    h2o_send(req, &body, has_body ? 1 : 0, H2O_SEND_STATE_FINAL);
}

void exchange_send_answered(uv_async_t *wake)
{
    struct http_server *server = wake->loop->data;
    struct exchange *oldest_first = NULL, *next;
    for (struct exchange *at = atomic_exchange(&server->answered, NULL); at != NULL; at = next) {
        next = at->next_answered;
        at->next_answered = oldest_first;
        oldest_first = at;
    }
    for (struct exchange *at = oldest_first; at != NULL; at = next) {
        next = at->next_answered;
        send_reply(at);
    }
}

static const char *append_text(char **end, const char *text)
{
    const char *start = *end;
    *end = stpcpy(*end, text) + 1;
    return start;
}

static struct http_response *copy_response(const struct http_response *source)
{
    size_t size = sizeof(*source) + source->body.len + strlen(source->phrase) + 1;
    for (size_t i = 0; i < source->header_count; i++)
        size += sizeof(struct http_header) + strlen(source->headers[i].name) +
                strlen(source->headers[i].value) + 2;

    struct http_response *copy = h2o_mem_alloc(size);
    struct http_header *headers = (struct http_header *)(copy + 1);
    char *end = (char *)(headers + source->header_count);
    for (size_t i = 0; i < source->header_count; i++) {
        headers[i].name = append_text(&end, source->headers[i].name);
        headers[i].value = append_text(&end, source->headers[i].value);
    }
    *copy = *source;
    copy->headers = headers;
    copy->phrase = append_text(&end, source->phrase);
    copy->body.data = h2o_memcpy(end, source->body.data, source->body.len);
    return copy;
}

void http_reply(struct http_request *request, const struct http_response *response)
{
    struct exchange *exchange = (struct exchange *)request;
    struct http_server *server = exchange->server;
    exchange->response = copy_response(response);
    if (pthread_equal(pthread_self(), exchange->loop_thread)) {
        send_reply(exchange);
        return;
    }
    struct exchange *newest = server->answered;
    do
        exchange->next_answered = newest;
    while (!atomic_compare_exchange_weak(&server->answered, &newest, exchange));
    if (newest == NULL)
        uv_async_send(&server->wake);
}

bool http_stopping(const struct http_request *request)
{
    return ((const struct exchange *)request)->server->stopping;
}
