/* Who may stay connected. h2o has no limit on connections or on their memory, and no time-out for
 * writing. Its handles are not ours to close, so we shut the descriptor down and let it notice. */
#include "server/http/internal.h"

#include "server/metrics.h"

#include <utlist.h>

enum {
    /* How long a client may dawdle when its place is wanted, or when we are stopping. */
    patience_ms = 2000,
    sweep_idle_ms = 200,
    sweep_busy_ms = 5,
};

void connection_enter(struct connection *connection, enum connection_state state)
{
    if (connection->state == CONNECTION_DROPPED)
        return;
    connection->state = state;
    connection->since_ms = uv_now(&connection->server->loop);
}

static void hang_up(struct connection *connection)
{
    connection_enter(connection, CONNECTION_DROPPED);
    shutdown(h2o_socket_get_fd(connection->socket), SHUT_RDWR);
}

static void drop(struct connection *connection, enum drop_cause cause)
{
    metrics_connection_dropped(cause);
    hang_up(connection);
}

static bool waits_for_client(const struct connection *connection)
{
    return connection->state != CONNECTION_SERVING && connection->state != CONNECTION_DROPPED;
}

/* h2o does not tell us when a request begins. The time spent idle must not count against it. */
static void notice_input(struct connection *connection)
{
    if (connection->state == CONNECTION_IDLE && connection->socket->input->size > 0)
        connection_enter(connection, CONNECTION_READING);
}

static size_t held_bytes(const struct connection *connection)
{
    if (connection->state == CONNECTION_DROPPED)
        return 0;
    size_t held = connection->socket->input->size + connection->reply_bytes;
    return held < held_bytes_small ? 0 : held;
}

/* h2o cannot answer a request that it has not finished reading. Without TLS we can, in passing. */
static void drop_for_memory(struct connection *connection)
{
    static const char reply[] =
        "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n"
        "content-type: application/json\r\n\r\n"
        "{\"code\":17,\"reason\":\"unavailable\",\"retryable\":true,\"error\":\"the requests under "
        "way fill the memory that --max-buffered allows; try again\"}\n";
    if (connection->state == CONNECTION_READING && connection->socket->ssl == NULL)
        send(h2o_socket_get_fd(connection->socket), reply, sizeof(reply) - 1, MSG_DONTWAIT);
    drop(connection, DROP_MEMORY);
}

/* The largest holder is not counted, so that any one request or reply can get through. */
static void cap_memory(struct http_server *server)
{
    for (;;) {
        size_t total = 0, largest = 0, victim_bytes = 0;
        struct connection *connection, *victim = NULL;
        DL_FOREACH (server->connections, connection) {
            size_t held = held_bytes(connection);
            total += held;
            largest = MAX(largest, held);
            if (held > victim_bytes && waits_for_client(connection)) {
                victim = connection;
                victim_bytes = held;
            }
        }
        server->buffered_bytes = total - largest;
        if (victim == NULL || server->buffered_bytes <= server->settings.buffer_bytes_max)
            return;
        drop_for_memory(victim);
    }
}

/* After a reset libuv refuses writes at once. h2o does not look, and would wait for ever for its
 * TLS farewell to be sent. Reporting the failure makes it close the connection. */
static bool fail_refused_write(struct connection *connection)
{
    h2o_socket_t *socket = connection->socket;
    h2o_socket_cb on_written = socket->_cb.write;
    if (on_written == NULL || uv_is_writable((uv_stream_t *)&connection->tcp))
        return false;
    socket->_cb.write = NULL;
    on_written(socket, h2o_socket_error_io);
    return true;
}

static void sweep(struct http_server *server)
{
    uint64_t now = uv_now(&server->loop);
    server->swept_ms = now;
    struct connection *connection, *next;
    DL_FOREACH_SAFE (server->connections, connection, next) {
        if (fail_refused_write(connection))
            continue;
        notice_input(connection);
        if (!waits_for_client(connection))
            continue;
        uint64_t waited = now - connection->since_ms;
        bool late = waited > server->settings.timeout_ms ||
                    (connection->surplus && waited > patience_ms) ||
                    (server->stopping && MIN(waited, now - server->stopped_ms) > patience_ms);
        if (connection->state == CONNECTION_IDLE && (late || server->stopping))
            hang_up(connection);
        else if (late)
            drop(connection, DROP_TIMEOUT);
    }
    cap_memory(server);
}

static void sweep_on_timer(uv_timer_t *timer)
{
    sweep(timer->loop->data);
}

/* Uploads can fill memory faster than the timer ticks, but only while the loop turns. */
static void sweep_if_due(uv_check_t *check)
{
    struct http_server *server = check->loop->data;
    if (uv_now(check->loop) - server->swept_ms >= sweep_busy_ms)
        sweep(server);
}

void connections_drain(struct http_server *server)
{
    server->stopped_ms = uv_now(&server->loop);
    sweep(server);
    if (server->connections == NULL)
        uv_stop(&server->loop);
}

/* Drops the client that has kept us waiting longest, unless all are prompt. */
static bool make_room(struct http_server *server)
{
    struct connection *connection, *slowest = NULL;
    DL_FOREACH (server->connections, connection) {
        notice_input(connection);
        if (waits_for_client(connection) && !connection->surplus &&
            (slowest == NULL || connection->since_ms < slowest->since_ms))
            slowest = connection;
    }
    if (slowest == NULL || uv_now(&server->loop) - slowest->since_ms <= patience_ms)
        return false;
    drop(slowest, DROP_CONNECTIONS);
    return true;
}

static void forget(void *argument)
{
    struct connection *connection = argument;
    struct http_server *server = connection->server;
    DL_DELETE(server->connections, connection);
    *(connection->surplus ? &server->surplus : &server->admitted) -= 1;
    metrics_connections_moved(-1);
    if (server->connections != NULL)
        return;
    uv_timer_stop(&server->sweep_timer);
    uv_check_stop(&server->sweep_check);
    if (server->stopping)
        uv_stop(&server->loop);
}

static void free_connection(uv_handle_t *tcp)
{
    free(tcp);
}

void connections_accept(uv_stream_t *listener, int status)
{
    if (status != 0)
        return;
    struct http_server *server = listener->loop->data;
    struct connection *connection = heap_alloc(1, sizeof(*connection));
    uv_tcp_init(&server->loop, &connection->tcp);
    if (uv_accept(listener, (uv_stream_t *)&connection->tcp) != 0) {
        uv_close((uv_handle_t *)&connection->tcp, free_connection);
        return;
    }
    connection->surplus =
        server->admitted >= server->settings.connections_max && !make_room(server);
    if (connection->surplus && server->surplus >= server->surplus_max) {
        metrics_connection_dropped(DROP_CONNECTIONS);
        uv_close((uv_handle_t *)&connection->tcp, free_connection);
        return;
    }

    if (server->connections == NULL) {
        uv_timer_start(&server->sweep_timer, sweep_on_timer, sweep_idle_ms, sweep_idle_ms);
        uv_check_start(&server->sweep_check, sweep_if_due);
    }
    DL_APPEND(server->connections, connection);
    *(connection->surplus ? &server->surplus : &server->admitted) += 1;
    metrics_connections_moved(1);

    uv_tcp_nodelay(&connection->tcp, 1);
    connection->server = server;
    connection->socket = h2o_uv_socket_create((uv_stream_t *)&connection->tcp, free_connection);
    connection->socket->on_close.cb = forget;
    connection->socket->on_close.data = connection;
    connection_enter(connection, CONNECTION_IDLE);
    h2o_accept(&server->accept, connection->socket);
}
