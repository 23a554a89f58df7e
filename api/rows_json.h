/* Sets of rows in a request. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/format/selection.h"

/* Reads a list of offsets or {"roaring": "<base64>"}; NULL for "all". */
const rowset *rows_from_json(const struct json_at *at);
/* Reads an object with such rows for each fragment id. Empty if there is none at `at`. */
row_selection selection_from_json(const struct json_at *at);
/* Reads `key`, one of the keys of `object`, as a fragment id. */
uint32_t fragment_id_from_key(const struct json_at *object, const char *key);
