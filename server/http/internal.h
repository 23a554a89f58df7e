/* What the files of server/http/ share. All of it belongs to the loop's thread, but for the
 * atomic members. */
#pragma once

#include "server/http/http.h"

#include <h2o.h>
#include <stdatomic.h>

/* IDLE -> READING -> SERVING -> WRITING -> IDLE. A request that arrives between two sweeps skips
 * READING. We drop a connection, and h2o closes it, from any state but SERVING. */
enum connection_state {
    CONNECTION_IDLE,    /* or in the TLS handshake */
    CONNECTION_READING, /* part of the way through a request */
    CONNECTION_SERVING,
    CONNECTION_WRITING,
    CONNECTION_DROPPED, /* shut down by us; h2o has yet to notice */
};

/* Connections that hold less than this are bounded well enough by their number. */
enum { held_bytes_small = 16 * 1024 };

struct connection {
    uv_tcp_t tcp; /* first, for the close callback */
    struct http_server *server;
    struct connection *prev, *next;
    h2o_socket_t *socket;
    enum connection_state state;
    uint64_t since_ms; /* in this state */
    size_t reply_bytes;
    bool surplus; /* over the limit, and open only to be told so */
};

struct http_server {
    struct http_settings settings;
    char url[320];
    uv_loop_t loop;
    uv_tcp_t listener;
    uv_signal_t signals[3];
    uv_timer_t sweep_timer;
    uv_check_t sweep_check;
    uv_async_t wake;
    h2o_globalconf_t config;
    h2o_context_t context;
    h2o_accept_ctx_t accept;

    struct connection *connections;
    size_t admitted, surplus, surplus_max;
    size_t buffered_bytes; /* at the last sweep, beside the largest holder's */
    uint64_t swept_ms, stopped_ms;
    _Atomic bool stopping;
    _Atomic(struct exchange *) answered; /* newest first */
};

/* A listener's callback. */
void connections_accept(uv_stream_t *listener, int status);
void connection_enter(struct connection *connection, enum connection_state state);
/* Hangs up on idle clients, and stops the loop once the others have been served. */
void connections_drain(struct http_server *server);

/* h2o's handler for every path. */
int exchange_begin(h2o_handler_t *handler, h2o_req_t *req);
/* Sends the replies that other threads have left. */
void exchange_send_answered(uv_async_t *wake);

/* The caller frees the result with SSL_CTX_free. */
MUST_USE enum status tls_load(const char *certificate, const char *key, SSL_CTX **out,
                              struct error *err);
