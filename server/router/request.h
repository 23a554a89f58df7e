/* An HTTP request as a route's handler sees it. The handler runs after the caller's role has been
 * checked, and on a worker unless its route says otherwise. The request and its arena last until
 * the one reply, which any thread may send; one thread uses them at a time. */
#pragma once

#include "api/json.h"
#include "server/access/tokens.h"
#include "server/catalog/object_id.h"
#include "server/service.h"

struct request {
    struct arena *arena;
    const struct service *service;
    const char *request_id;
    const char *caller;  /* the token's name; "" when the daemon has no tokens */
    struct object_id id; /* the route's {id}, split at `?delimiter=` */
    struct bytes body;
    unsigned features; /* named in Lance-Features */
    bool is_on_loop;   /* the handler runs on the event loop, and so must not wait */
};

/* A handler that returns STATUS_OK has replied, or has arranged to. For any other status the
 * router replies with `err`. */
typedef enum status route_handler(struct request *request, struct error *err);

enum route_scope {
    SCOPE_PUBLIC,    /* needs no token */
    SCOPE_CALLER,    /* needs a valid token; the handler filters with request_may */
    SCOPE_NAMESPACE, /* needs `role` on the namespace {id} */
    SCOPE_TABLE,     /* needs `role` on the table {id} */
};

struct route {
    const char *method;
    const char *pattern; /* such as "/v1/table/{id}/commit" */
    enum route_scope scope;
    enum role role;
    route_handler *handler;
    /* The parameters that it takes, separated by spaces; NULL for any. To name dry_run promises
     * that the handler changes nothing when that is true. */
    const char *query;
    bool large_body; /* up to the commit body limit, in place of the small one */
    bool on_loop;    /* the handler never waits, and runs even when every worker is busy */
    /* NULL, or whether this body is less work than a hand-over to a worker. If so, the handler may
     * run on the loop, and heeds `is_on_loop`. */
    bool (*is_quick)(struct bytes body);
};

/* NULL if absent. Header names are in lower case; parameters are decoded. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);
/* The decoded path segment that stands for {name} in the route's pattern. */
const char *request_segment(const struct request *request, const char *name);
/* These leave `*value` alone if the parameter is absent. */
MUST_USE enum status request_query_u64(const struct request *request, const char *name,
                                       uint64_t max, uint64_t *value, struct error *err);
MUST_USE enum status request_query_bool(const struct request *request, const char *name,
                                        bool *value, struct error *err);
/* Counts `bytes`, unless they are few, against the daemon's memory until `arena` is freed. Waits
 * briefly for room: STATUS_BUSY if there is none. On the loop it does nothing. */
MUST_USE enum status request_reserve(const struct request *request, struct arena *arena,
                                     size_t bytes, struct error *err);
/* The same for memory that is taken already, until the reply. It never waits. */
void request_charge(struct request *request, size_t bytes);
/* The most that a commit may take once it is decoded. */
size_t request_decoded_bytes_max(const struct request *request);
/* The body as JSON that `arena` owns, and that is reserved for as long. */
MUST_USE enum status request_parse_body(const struct request *request, struct arena *arena,
                                        json_t **out, struct error *err);
/* The same by json_parse_read_only. */
MUST_USE enum status request_parse_read_only(const struct request *request, struct arena *arena,
                                             json_t **out, struct error *err);
/* The body as an object that the arena owns; an empty body and `null` give an empty one. */
MUST_USE enum status request_json(struct request *request, json_t **out, struct error *err);

/* Whether the caller has `role` on a table or, with `is_table` false, a namespace. */
bool request_may(const struct request *request, enum role role, const struct object_id *id,
                 bool is_table);
/* The same for what this request asks to do: in a dry run, the role dry_run stands in for any. */
bool request_may_ask(const struct request *request, enum role role, const struct object_id *id,
                     bool is_table);
/* As request_may, with the usual refusal for an answer, which it audits unless this is a dry run.
 */
MUST_USE enum status request_require(const struct request *request, enum role role,
                                     const struct object_id *id, bool is_table, struct error *err);
/* Whether the caller may read the namespace or anything below it, and so may learn its name. */
bool request_may_see(const struct request *request, const struct object_id *namespace_id);
/* The caller's token; NULL when the daemon has none, and on a public route. */
const struct token *request_token(const struct request *request);
/* Every token and rule of the token file; NULL in the same cases. */
const token_list *request_all_tokens(const struct request *request);
/* NULL without single sign-on. */
struct oidc *request_oidc(const struct request *request);
/* Whether the daemon is shutting down, which a handler that waits for news should not delay. */
bool request_stopping(const struct request *request);

/* The replies free the request and return STATUS_OK. reply_json takes the caller's reference. */
enum status reply_json(struct request *request, int http_status, json_t *body);
enum status reply_bytes(struct request *request, int http_status, const char *content_type,
                        struct bytes body);
/* The error body. `extra`, or NULL, holds further members; takes the caller's reference. */
enum status reply_error(struct request *request, const struct error *err, json_t *extra);
/* Adds a header to the coming reply. */
void reply_header(struct request *request, const char *name, const char *value);
