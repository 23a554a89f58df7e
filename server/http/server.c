#include "server/http/internal.h"

#include "server/base/descriptors.h"
#include "server/base/log.h"

#include <netdb.h>

/* h2o refuses a larger body in plain text, and hangs up on a client that is still sending it. */
enum { body_bytes_tolerated = 16 << 20 };

static enum status resolve(const char *listen, struct sockaddr_storage *out, struct error *err)
{
    const char *colon = strrchr(listen, ':');
    uint64_t port;
    char host[256];
    if (colon == NULL || colon == listen || (size_t)(colon - listen) >= sizeof(host) ||
        !text_to_u64(colon + 1, strlen(colon + 1), &port) || port > UINT16_MAX)
        return error_set(err, STATUS_INVALID,
                         "cannot listen on \"%s\": expected HOST:PORT, such as 127.0.0.1:2333",
                         listen);
    int bracket = listen[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof(host), "%.*s", (int)(colon - listen) - 2 * bracket, listen + bracket);

    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(host, colon + 1, &hints, &found);
    if (failure != 0)
        return error_set(err, STATUS_INVALID, "cannot listen on %s: %s", listen,
                         gai_strerror(failure));
    memcpy(out, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return STATUS_OK;
}

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static enum status start_listening(struct http_server *server, struct error *err)
{
    const char *listen = server->settings.listen;
    struct sockaddr_storage address = {0};
    TRY(resolve(listen, &address, err));
    if (server->settings.loopback_only && !is_loopback(&address))
        return error_set(err, STATUS_FORBIDDEN, "%s is not a loopback address", listen);

    int length = sizeof(address);
    int failure = uv_tcp_bind(&server->listener, (struct sockaddr *)&address, 0);
    if (failure == 0)
        failure = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, connections_accept);
    if (failure == 0)
        failure = uv_tcp_getsockname(&server->listener, (struct sockaddr *)&address, &length);
    if (failure != 0)
        return error_set(err, STATUS_UNAVAILABLE, "cannot listen on %s: %s", listen,
                         uv_strerror(failure));
    snprintf(server->url, sizeof(server->url), "%s://%.*s:%d",
             server->accept.ssl_ctx != NULL ? "https" : "http",
             (int)(strrchr(listen, ':') - listen), listen,
             h2o_socket_getport((struct sockaddr *)&address));
    return STATUS_OK;
}

static enum status load_certificate(struct http_server *server, struct error *err)
{
    if (server->settings.tls_certificate == NULL)
        return STATUS_OK;
    SSL_CTX *fresh;
    TRY(tls_load(server->settings.tls_certificate, server->settings.tls_key, &fresh, err));
    SSL_CTX_free(server->accept.ssl_ctx); /* open connections hold their own references */
    server->accept.ssl_ctx = fresh;
    return STATUS_OK;
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct http_server *server = handle->loop->data;
    if (number == SIGHUP) {
        struct error err;
        if (load_certificate(server, &err) != STATUS_OK)
            log_line(LOG_LEVEL_ERROR, NULL, "the old certificate stays in force: %s", err.message);
        server->settings.on_reload(server->settings.context);
    } else if (!server->stopping) {
        server->stopping = true;
        uv_close((uv_handle_t *)&server->listener, NULL);
        server->settings.on_stop(server->settings.context);
        connections_drain(server);
    }
}

static void configure_h2o(struct http_server *server)
{
    h2o_globalconf_t *config = &server->config;
    h2o_config_init(config);
    config->server_name = h2o_iovec_init(H2O_STRLIT("lance-commitd/" COMMITD_VERSION));
    config->max_request_entity_size = server->settings.body_bytes_max + body_bytes_tolerated;
    /* This h2o lacks the fix for HTTP/2 rapid resets, and exchange.c relies on HTTP/1.1. */
    config->http1.upgrade_to_http2 = 0;
    /* Only a backstop: connections.c keeps the time. */
    config->handshake_timeout = config->http1.req_timeout = 2 * server->settings.timeout_ms + 1000;
    /* Bodies stay in memory, which we cap, and out of /tmp, which we could not. */
    h2o_socket_buffer_mmap_settings.threshold = SIZE_MAX;

    /* The host's name is what a request without a Host header is taken to ask for. */
    h2o_hostconf_t *host =
        h2o_config_register_host(config, h2o_iovec_init(H2O_STRLIT("localhost")), UINT16_MAX);
    h2o_create_handler(&host->fallback_path, sizeof(h2o_handler_t))->on_req = exchange_begin;

    h2o_context_init(&server->context, &server->loop, config);
    server->accept = (h2o_accept_ctx_t){.ctx = &server->context, .hosts = config->hosts};
}

enum { surplus_wanted = 128 };

/* Those over the limit are connected too, for as long as it takes to tell them. */
static void fit_connections(struct http_server *server)
{
    size_t wanted = server->settings.connections_max;
    size_t room = descriptors_divide(wanted + surplus_wanted);
    server->surplus_max =
        room == wanted + surplus_wanted ? surplus_wanted : MIN(room / 4, surplus_wanted);
    server->settings.connections_max = MIN(wanted, room - server->surplus_max);
    if (server->settings.connections_max < wanted)
        log_line(LOG_LEVEL_WARN, NULL,
                 "the limit on open files leaves room for %zu connections, where --max-connections "
                 "is %zu",
                 server->settings.connections_max, wanted);
}

enum status http_open(const struct http_settings *settings, struct http_server **out,
                      struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    struct http_server *server = heap_alloc(1, sizeof(*server));
    server->settings = *settings;
    fit_connections(server);
    uv_loop_t *loop = &server->loop;
    int failure = uv_loop_init(loop);
    if (failure != 0) {
        free(server);
        return error_set(err, STATUS_INTERNAL, "cannot start: %s", uv_strerror(failure));
    }
    loop->data = server;
    uv_tcp_init(loop, &server->listener);
    uv_timer_init(loop, &server->sweep_timer);
    uv_check_init(loop, &server->sweep_check);
    uv_async_init(loop, &server->wake, exchange_send_answered);
    configure_h2o(server);

    if (load_certificate(server, err) != STATUS_OK || start_listening(server, err) != STATUS_OK) {
        http_close(server);
        return err->status;
    }
    *out = server;
    return STATUS_OK;
}

const char *http_url(const struct http_server *server)
{
    return server->url;
}

void http_run(struct http_server *server)
{
    static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_LEN(signal_numbers); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, signal_numbers[i]);
    }
    server->settings.on_ready(server->settings.context);
    uv_run(&server->loop, UV_RUN_DEFAULT);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void http_close(struct http_server *server)
{
    if (server == NULL)
        return;
    server->stopping = true;
    h2o_context_dispose(&server->context);
    uv_walk(&server->loop, close_handle, NULL);
    /* Closing the handles has put the default actions back, and a second signal must not turn a
     * clean stop into a failure. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    SSL_CTX_free(server->accept.ssl_ctx);
    h2o_config_dispose(&server->config);
    free(server);
}
