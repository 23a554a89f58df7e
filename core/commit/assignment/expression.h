/* Conditions on assignment, such as `is_assigned(a) AND NOT is_assigned(b.c)`. An expression
 * lives in its arena, borrows the schema and never changes. Any thread. */
#pragma once

#include "core/format/rowset.h"
#include "core/schema/schema.h"

enum { expression_terms_max = 256, expression_depth_max = 64 };

struct expression {
    LIST(const struct field *) fields; /* each once */
    const struct expression_node *root;
};

/* STATUS_INVALID, with the position or the field, for anything but a well-formed condition. */
MUST_USE enum status expression_parse(struct arena *arena, const struct schema *schema,
                                      const char *text, struct expression *out, struct error *err);
/* The rows of `among` that match, given the assigned rows of each of `fields`. */
const rowset *expression_match(struct arena *arena, const struct expression *expression,
                               const rowset *const *assigned, const rowset *among);
