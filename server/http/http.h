/* An HTTP/1.1 server on one event loop. It knows nothing of routes, and nothing outside this folder
 * knows h2o. Calls and callbacks are on the loop's thread unless they say otherwise. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

struct http_server;

struct http_header {
    const char *name, *value;
};

/* A whole request. It and all that it points to last until http_reply. */
struct http_request {
    const char *method;
    const char *target; /* the path and the query, as sent */
    const char *host;
    const struct http_header *headers; /* names are in lower case */
    size_t header_count;
    struct bytes body;
    const struct error *refusal; /* if not NULL, the request must be answered with this */
    bool only_crowded; /* the refusal is for lack of room, so an immediate answer may replace it */
};

struct http_response {
    int status;
    const char *phrase;
    const struct http_header *headers; /* names are in lower case */
    size_t header_count;
    struct bytes body;
};

struct http_settings {
    const char *listen; /* HOST:PORT */
    bool loopback_only;
    const char *tls_certificate, *tls_key; /* both NULL for plain HTTP */
    size_t connections_max;
    size_t body_bytes_max; /* somewhat larger bodies are still passed on, to be refused politely */
    size_t buffer_bytes_max; /* of all requests and replies in memory, beside the largest */
    uint64_t timeout_ms;     /* to send a request, or to take a reply */

    void (*on_ready)(void *context); /* signals are handled from now on */
    void (*on_request)(void *context, struct http_request *request); /* must not wait */
    void (*on_reload)(void *context);                                /* SIGHUP */
    void (*on_stop)(void *context); /* SIGTERM: time to answer the requests that wait for news */
    void *context;
};

/* Binds and listens. STATUS_FORBIDDEN for an address that `loopback_only` rules out. */
MUST_USE enum status http_open(const struct http_settings *settings, struct http_server **out,
                               struct error *err);
/* Such as http://127.0.0.1:2333, with the port that was bound. */
const char *http_url(const struct http_server *server);
/* Serves until SIGTERM or SIGINT, and then until every request has been answered. */
void http_run(struct http_server *server);
/* Call once the threads that reply have ended. Accepts NULL. */
void http_close(struct http_server *server);

/* Answers once, with a copy of `response`. Any thread. */
void http_reply(struct http_request *request, const struct http_response *response);
/* Whether the request's server has been told to stop. Any thread. */
bool http_stopping(const struct http_request *request);
