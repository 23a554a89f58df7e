/* What has become of a table since a definition was last applied to it. Blocks on storage; results
 * live in the arena; any thread. */
#pragma once

#include "api/json.h"
#include "server/store/store.h"

/* `current` is the table's definition, as definition_to_json gives it. */
MUST_USE enum status drift_record(struct store *store, struct arena *arena, const char *uid,
                                  json_t *current, struct error *err);
/* {"schema_changes", "other_changes"}, both empty if it has not drifted; NULL if nothing was ever
 * applied. The arena owns it. */
MUST_USE enum status drift_find(struct store *store, struct arena *arena, const char *uid,
                                json_t *current, json_t **out, struct error *err);
/* Changes whenever the table's identity or its definition does; `current` is NULL without a table.
 */
const char *drift_fingerprint(struct arena *arena, const char *uid, const json_t *current);
