/* Takes a request from the HTTP server through the checks that all routes share, and on to its
 * handler. On the loop's thread, unless a function says otherwise. */
#pragma once

#include "server/access/oidc.h"
#include "server/http/http.h"
#include "server/router/request.h"

struct router;

struct router_settings {
    /* The routes: an array for each area, ended by a NULL method, and NULL after the last array. */
    const struct route *const *areas;
    const char *token_file; /* with neither this nor an issuer, everyone may do everything */
    struct oidc_settings oidc;
    text_list allowed_hosts;
    size_t body_bytes_max, large_body_bytes_max;
    size_t parsed_bytes_max; /* once the JSON under way takes more, large bodies wait */
};

/* Borrows both arguments. Uses the service only once requests arrive. */
MUST_USE enum status router_open(const struct service *service,
                                 const struct router_settings *settings, struct router **out,
                                 struct error *err);
/* Call once the service is open, before the first request. Audits changes to the tokens. */
void router_start(struct router *router);
/* Call once every request has been answered. Accepts NULL. */
void router_close(struct router *router);

/* Sees to it that the request is answered, without waiting for that. */
void router_dispatch(struct router *router, struct http_request *http);
/* Reads the token file again. If it has a mistake, the old tokens stay. */
void router_reload(struct router *router);
