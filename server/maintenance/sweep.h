/* Looks for what was done to the warehouse around the daemon. */
#pragma once

#include "server/service.h"

/* Serves the tables that LanceDB has made in its own namespaces. A failure is logged. Any thread.
 */
void sweep_adopt_lancedb(const struct service *service);
