/* All that the router knows about a request; a handler sees only the first member. */
#pragma once

#include "server/access/issuer.h"
#include "server/base/budget.h"
#include "server/http/http.h"
#include "server/router/request.h"
#include "server/router/target.h"

/* The memory that parsed and decoded bodies take, which can be eighty times their text. Any thread.
 */
struct parsed_budget {
    struct budget memory;
    size_t decoded_max; /* of one commit */
};

struct call {
    struct request request;
    struct http_request *http;
    struct target target;
    const struct route *route; /* NULL until matched */
    bool guarded;              /* the daemon has tokens */
    bool dry_run;              /* the route takes ?dry_run, and it is true */
    const struct token *token;
    struct router *router;
    const char *jwt;         /* that has yet to be verified, on a worker; or NULL */
    const token_list *rules; /* the token file's content, once a token has been sent */
    struct issuer_waiter waiter;
    int64_t started_ns;
    struct parsed_budget *parsed_budget;
    LIST(struct http_header) reply_headers;
};

/* Records that the caller was kept from a table or a namespace. */
void call_audit_denial(const struct call *call, const struct object_id *id, bool is_table,
                       const struct error *refusal);

static inline const struct call *call_of(const struct request *request)
{
    return (const struct call *)request;
}
