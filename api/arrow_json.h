/* Schemas in the JSON form of the Lance Namespace protocol. One thread. */
#pragma once

#include "api/json.h"
#include "core/schema/schema.h"

/* The form has no place for dictionary keys or the unit of a time of day, so those are lost. */
json_t *arrow_schema_to_json(struct arena *arena, const struct schema *schema,
                             struct entries metadata);
