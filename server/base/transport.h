/* HTTP requests in parallel, over connections that outlive the threads that use them.
 * A transport is shared by all threads; a session belongs to the one that took it. */
#pragma once

#include "core/base/bytes.h"

struct transport;
struct session;

enum { SESSION_WIDTH_MAX = 256 }; /* exchanges under way at once */

struct exchange {
    struct arena *arena;      /* holds the results */
    struct arena *body_arena; /* if set, holds the body of a 2xx reply instead */
    const char *method, *url;
    text_list headers;
    const struct bytes *parts; /* sent with PUT and POST */
    size_t part_count;
    uint64_t bytes_max; /* for the body of a 2xx reply */
    bool direct;        /* ignore the proxy that the environment names */
    void *context;

    long status;         /* 0 if no whole reply came */
    const char *failure; /* and then why not */
    bool too_large;
    bool hopeless;     /* trying again cannot help */
    unsigned sendings; /* how often the request may have reached the server */
    struct bytes body;
    text_list reply_headers;
};

/* An exchange that makes no progress for `stall_ms` fails. `ca_file` may be NULL. */
struct transport *transport_open(const char *ca_file, unsigned stall_ms);
void transport_close(struct transport *transport);

/* `width` is about how many exchanges will run at once. */
struct session *session_take(struct transport *transport, size_t width);
/* No exchange may be under way. */
void session_return(struct session *session);
/* The exchange ends by `deadline_ns`, on the monotonic clock. */
void session_start(struct session *session, struct exchange *exchange, int64_t deadline_ns);
/* The next exchange to end, or NULL once `until_ns` has come. */
struct exchange *session_wait(struct session *session, int64_t until_ns);

/* Runs one exchange to its end. */
void transport_run(struct transport *transport, struct exchange *exchange, int64_t deadline_ns);
/* The value of a header of the reply, or NULL. */
const char *exchange_header(const struct exchange *exchange, const char *name);
