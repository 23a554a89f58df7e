/* Looks for what was done to the warehouse around the daemon: in each table that a read finds
 * changed, and now and then in all of them. */
#pragma once

#include "server/service.h"

#include <stdint.h>

struct sweep;

/* Call before the first request. It first serves the tables that LanceDB has made in its own
 * namespaces. With an interval of 0, only tables that are read are looked at. */
struct sweep *sweep_start(const struct service *service, uint64_t interval_ms);
/* Call after the last request, while the service is still open. */
void sweep_stop(struct sweep *sweep);
