/* The process's Prometheus metrics. Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/maintenance/health.h"

struct store;

/* A commit request was answered; dry runs do not count. */
void metrics_commit(enum operation operation, enum status status, bool replayed,
                    int64_t duration_ns);
/* A version was published for `group_size` requests. */
void metrics_version(size_t group_size, uint64_t manifest_bytes);
/* A version was found that had been written around the daemon. */
void metrics_outside_version(bool breaks_policy);
/* How many of the tables that the daemon knows are due for each kind of upkeep. */
void metrics_due_tables(const uint64_t counts[WORK_COUNT]);
/* Requests joined or left the tables' queues. */
void metrics_queue_moved(int64_t by);
/* An HTTP request of any kind was answered. */
void metrics_request(enum status status, int64_t duration_ns);
void metrics_connections_moved(int64_t by);

enum drop_cause { DROP_TIMEOUT, DROP_CONNECTIONS, DROP_MEMORY, DROP_CAUSE_COUNT };

/* The daemon hung up on a client. */
void metrics_connection_dropped(enum drop_cause cause);

/* All metrics in Prometheus's text format, in `arena`. */
struct bytes metrics_render(struct arena *arena, const struct store *store);
