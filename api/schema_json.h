/* Schemas in JSON. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/schema/diff.h"

struct declared_schema {
    const struct schema *schema;
    const bool *id_given;           /* by position; the other ids are placeholders */
    const struct entries *metadata; /* NULL if not given */
};

/* Reads {"fields": [...], "metadata": {...}}; all zeros if absent or mistaken. */
struct declared_schema schema_from_json(const struct json_at *at);
/* An object of text values. */
struct entries entries_from_json(const struct json_at *at);

json_t *entries_to_json(struct entries entries);
/* In the form that schema_from_json reads. With `encodings`, one per position, each field also
 * reports its output encoding, unless that is NULL. */
json_t *schema_to_json(const struct schema *schema, struct entries metadata,
                       const char *const *encodings);
/* [{"field", "changes": ["renamed", ...], "before", "after"}] */
json_t *schema_diff_to_json(const diff_list *diffs);
/* Removes a key, such as "id", from every field of a schema in JSON, well formed or not. */
void schema_json_forget(json_t *schema, const char *key);
