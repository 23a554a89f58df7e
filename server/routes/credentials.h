/* What a client needs to reach a table's files. Runs on the request's worker. */
#pragma once

#include "core/format/manifest.h"
#include "server/router/request.h"

/* Adds `storage_options` for the route's table to `reply`, unless there are none. With `vend`, and
 * if the daemon vends keys, they include the caller's keys, and that is audited. `manifest` is the
 * version whose base paths count, or NULL. */
MUST_USE enum status credentials_add_options(struct request *request, const char *location,
                                             const struct manifest *manifest, bool vend,
                                             json_t *reply, struct error *err);
