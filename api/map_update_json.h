/* Changes to metadata and configuration, from JSON. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "proto/transaction.pb-c.h"

/* Reads {"key": "value"}, where null deletes a key. NULL if absent. */
Pb__MapUpdate *map_update_from_json(const struct json_at *at, bool replace);
