/* The metrics that name tables. Unlike /metrics they need a token, and show what it may read. */
#include "server/table_metrics.h"
#include "server/router/request.h"

static bool may_read(void *context, const char *table)
{
    struct request *request = context;
    struct object_id id;
    struct error ignored;
    return object_id_parse(request->arena, table == NULL ? "$" : table, NULL, &id, &ignored) ==
               STATUS_OK &&
           request_may(request, ROLE_READ, &id, table != NULL);
}

static enum status handle_table_metrics(struct request *request, struct error *err)
{
    if (!table_metrics_are_on())
        return error_set(err, STATUS_NOT_FOUND,
                         "metrics for each table are off; start the daemon with --table-metrics");
    return reply_bytes(request, 200, "text/plain; version=0.0.4; charset=utf-8",
                       table_metrics_render(request->arena, may_read, request));
}

const struct route table_metrics_routes[] = {
    {"GET", "/v1/metrics/tables", SCOPE_CALLER, ROLE_READ, handle_table_metrics, .query = ""},
    {0},
};
