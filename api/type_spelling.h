/* Types as people write them in JSON. Any thread. */
#pragma once

#include "api/json.h"
#include "core/schema/types.h"

/* Reads a Lance logical type, or one of the usual spellings of one, such as float32, UTF8 or
 * timestamp[us, tz=UTC]. Returns Lance's spelling, in the reader's arena, and fills in `*type`.
 * NULL if the value is absent or refused; a refusal suggests the nearest type. */
const char *type_from_json(struct json_at at, struct logical_type *type);
