/* What `serve` was asked to do. */
#pragma once

#include "server/commit/queue.h"
#include "server/router/router.h"
#include "server/store/store.h"

struct serve_settings {
    struct store_settings store;
    struct queue_settings queues;
    size_t cache_bytes;
    struct router_settings router;
    struct http_settings http; /* without the callbacks */
    size_t workers_max;
    uint64_t cleanup_interval_ms, audit_retention_ms, sweep_interval_ms;
    uint64_t table_metrics_max;
    bool ephemeral;   /* the store has no warehouse yet */
    const char *load; /* a folder of schemas and policies, or NULL */
};

/* As options_parse. Also sets the log level. */
MUST_USE bool serve_options_parse(struct arena *arena, int argc, char **argv,
                                  struct serve_settings *out, int *exit_code);
