/* A table's definition: what a TABLE.schema.json file holds. It is a schema, or the keys of a
 * create, in which a field may also say "renamed_from". Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/commit/request.h"

struct definition {
    json_t *body;                 /* of the create that makes the table */
    struct commit_request create; /* that body, decoded */
    const char **renamed_from;    /* by position in the schema; NULL where it says nothing */
};

MUST_USE enum status definition_from_json(struct arena *arena, json_t *document,
                                          struct definition *out, struct error *err);
/* The definition that would create an empty table like this one. It has no field ids. */
json_t *definition_to_json(const struct manifest *manifest, enum manifest_naming naming);
