/* The process's Prometheus metrics. Any thread. */
#pragma once

#include "core/base/error.h"
#include "core/commit/operation.h"

/* A commit request was answered; dry runs do not count. */
void metrics_commit(enum operation operation, enum status status, bool replayed,
                    int64_t duration_ns);
/* A version was published for `group_size` requests. */
void metrics_version(size_t group_size, uint64_t manifest_bytes);
/* Requests joined or left the tables' queues. */
void metrics_queue_moved(int64_t by);
