/* Routes about the daemon itself. */
#include "server/base/log.h"
#include "server/catalog/layout.h"
#include "server/embedded.h"
#include "server/metrics.h"
#include "server/router/request.h"
#include "server/store/disk/disk_space.h"
#include "server/store/store.h"

enum { commit_bytes = 64 << 10 };

static enum status handle_health(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 200,
                      json_pack("{s:s,s:s}", "status", "ok", "version", COMMITD_VERSION));
}

static enum status handle_ready(struct request *request, struct error *err)
{
    struct store *store = request->service->store;
    struct store_call call = {
        .verb = STORE_STAT,
        .location = layout_readiness(store, request->arena),
    };
    enum status status = store_do(store, request->arena, &call, err);
    if (status != STATUS_OK && status != STATUS_NOT_FOUND) {
        /* The cause names the warehouse, and anyone may call this route. */
        log_line(LOG_LEVEL_WARN, request->request_id, "%s", err->message);
        return error_set(err, STATUS_UNAVAILABLE, "storage does not answer; the log has the cause");
    }
    if (!disk_has_room(store_warehouse(store), commit_bytes))
        return error_set(err, STATUS_UNAVAILABLE,
                         "the warehouse's disk is full; run lance-commitd cleanup");
    if (request_stopping(request))
        return error_set(err, STATUS_UNAVAILABLE, "the daemon is stopping");
    return reply_json(request, 200, json_pack("{s:s}", "status", "ready"));
}

static enum status handle_metrics(struct request *request, struct error *err)
{
    (void)err;
    return reply_bytes(request, 200, "text/plain; version=0.0.4; charset=utf-8",
                       metrics_render(request->arena, request->service->store));
}

static enum status handle_openapi(struct request *request, struct error *err)
{
    (void)err;
    return reply_bytes(request, 200, "application/yaml", embedded_find("api/openapi.yaml"));
}

static enum status handle_whoami(struct request *request, struct error *err)
{
    (void)err;
    const struct token *token = request_token(request);
    json_t *grants =
        token != NULL ? token_grants_json(token)
                      : json_pack("[{s:s,s:s}]", "role", role_name(ROLE_ADMIN), "namespace", "$");
    return reply_json(request, 200,
                      json_pack("{s:s,s:s*,s:b,s:o,s:o*}", "name", request->caller, "display_name",
                                token == NULL ? NULL : token->display_name, "authenticated",
                                token != NULL, "grants", grants, "expires",
                                token == NULL ? NULL : token_expiry_json(token)));
}

const struct route operations_routes[] = {
    {"GET", "/healthz", SCOPE_PUBLIC, ROLE_NONE, handle_health, .on_loop = true},
    {"GET", "/readyz", SCOPE_PUBLIC, ROLE_NONE, handle_ready, .on_loop = false},
    {"GET", "/metrics", SCOPE_PUBLIC, ROLE_NONE, handle_metrics, .on_loop = true},
    {"GET", "/openapi.yaml", SCOPE_PUBLIC, ROLE_NONE, handle_openapi, .on_loop = true},
    {"GET", "/v1/whoami", SCOPE_CALLER, ROLE_NONE, handle_whoami, .query = "", .on_loop = true},
    {0},
};
