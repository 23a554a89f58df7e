/* A daemon's thread that cleans up: the tables whose policy has a retention rule, what drops
 * have left, and the audit log. A table that is changing under a short retention gets turns between
 * the intervals. */
#pragma once

#include "server/service.h"

#include <stdint.h>

struct schedule;

/* Uses the service's store, tables and audit. NULL, for no thread, if the interval is 0. An audit
 * retention of 0 keeps every event. */
struct schedule *schedule_start(const struct service *service, uint64_t interval_ms,
                                uint64_t audit_retention_ms);
/* Cuts a cleanup short, and ends the thread. Accepts NULL. */
void schedule_stop(struct schedule *schedule);
