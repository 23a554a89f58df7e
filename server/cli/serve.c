/* Puts the daemon together, runs it, and takes it apart. */
#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/catalog/readers.h"
#include "server/cli/commands.h"
#include "server/cli/ephemeral.h"
#include "server/cli/options.h"
#include "server/cli/serve_options.h"
#include "server/commit/held_replies.h"
#include "server/maintenance/schedule.h"
#include "server/maintenance/sweep.h"
#include "server/routes/areas.h"
#include "server/store/disk/disk_sync.h"
#include "server/table/object_cache.h"
#include "server/table/tables.h"
#include "server/table_metrics.h"
#include "server/upkeep/board.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

struct daemon {
    struct service service;
    struct router *router;
    struct http_server *http;
};

static enum status open_service(const struct serve_settings *settings, struct service *service,
                                struct error *err)
{
    versions_set_budget(settings->http.buffer_bytes_max);
    TRY(store_open(&settings->store, &service->store, err));
    service->pool = pool_new(settings->workers_max);
    service->audit = audit_open(service->store);
    service->tables = tables_open(service->store, settings->cache_bytes);
    service->queues = queues_open(service, &settings->queues);
    service->held_replies = held_replies_open();
    service->objects = object_cache_new(object_cache_bytes_default);
    service->summaries = object_cache_new(object_cache_bytes_default);
    service->readers = readers_new();
    service->board = board_open(service);
    return STATUS_OK;
}

/* Every request has been answered by now. */
static void close_service(struct service *service)
{
    pool_free(service->pool);
    held_replies_close(service->held_replies);
    board_close(service->board);
    readers_free(service->readers);
    queues_close(service->queues);
    tables_close(service->tables);
    object_cache_free(service->objects);
    object_cache_free(service->summaries);
    audit_close(service->audit);
    store_close(service->store);
}

static void on_ready(void *context)
{
    const struct daemon *daemon = context;
    log_line(LOG_LEVEL_INFO, NULL, "lance-commitd %s serves %s on %s", COMMITD_VERSION,
             store_warehouse(daemon->service.store), http_url(daemon->http));
    printf("listening on %s\n", http_url(daemon->http));
    fflush(stdout);
}

static void on_request(void *context, struct http_request *request)
{
    router_dispatch(((struct daemon *)context)->router, request);
}

static void on_reload(void *context)
{
    router_reload(((struct daemon *)context)->router);
}

static void on_stop(void *context)
{
    log_line(LOG_LEVEL_INFO, NULL, "stopping once the requests under way are answered");
    const struct service *service = &((struct daemon *)context)->service;
    audit_end_waits(service->audit);
    board_end_waits(service->board);
}

static enum status open_http(struct http_settings *settings, struct daemon *daemon,
                             struct error *err)
{
    settings->on_ready = on_ready;
    settings->on_request = on_request;
    settings->on_reload = on_reload;
    settings->on_stop = on_stop;
    settings->context = daemon;
    enum status status = http_open(settings, &daemon->http, err);
    if (status == STATUS_FORBIDDEN)
        return error_set(
            err, status,
            "%s, so anyone who reaches it could change every table; give --token-file, "
            "or --allow-anonymous to accept that",
            err->message);
    return status;
}

static enum status serve(struct serve_settings *settings, struct error *err)
{
    struct daemon daemon = {0};
    settings->router.areas = route_areas;
    enum status status = router_open(&daemon.service, &settings->router, &daemon.router, err);
    if (status == STATUS_OK)
        status = open_http(&settings->http, &daemon, err);
    if (status == STATUS_OK)
        status = open_service(settings, &daemon.service, err);
    if (status == STATUS_OK) {
        router_start(daemon.router);
        table_metrics_open(settings->table_metrics_max);
        struct sweep *sweep = sweep_start(&daemon.service, settings->sweep_interval_ms);
        if (settings->load != NULL)
            status = ephemeral_load(&daemon.service, settings->load, err);
        struct schedule *schedule = schedule_start(&daemon.service, settings->cleanup_interval_ms,
                                                   settings->audit_retention_ms);
        if (status == STATUS_OK)
            http_run(daemon.http);
        schedule_stop(schedule);
        sweep_stop(sweep);
        close_service(&daemon.service);
        table_metrics_close();
        log_line(LOG_LEVEL_INFO, NULL, "stopped");
    }
    http_close(daemon.http);
    router_close(daemon.router);
    return status;
}

int serve_main(struct arena *arena, int argc, char **argv)
{
    struct serve_settings settings;
    int exit_code;
    if (!serve_options_parse(arena, argc, argv, &settings, &exit_code))
        return exit_code;
    /* Work moves among many threads, and each of malloc's heaps would keep its own peak. */
    mallopt(M_ARENA_MAX, get_nprocs());
    struct error err;
    if (settings.ephemeral && ephemeral_make(arena, &settings.store.warehouse, &err) != STATUS_OK)
        return cli_fail(EXIT_FAILURE, "%s", err.message);
    /* Tables under a further root outlive the daemon. */
    if (settings.ephemeral && settings.store.root_count == 0)
        disk_skip_syncs();
    return serve(&settings, &err) == STATUS_OK ? 0 : cli_fail(EXIT_FAILURE, "%s", err.message);
}
