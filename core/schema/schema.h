/* A schema as a tree over Lance's flat list of fields. It borrows the fields, lives in its arena
 * and never changes, so any thread may read it. */
#pragma once

#include "core/wire/entries.h"

enum { schema_fields_max = 100000, schema_depth_max = 64 };

struct field {
    const Pb__Field *pb;
    int32_t id;
    const char *path;           /* dotted; a name with a dot or a quote is in backticks */
    const struct field *parent; /* NULL at the top level */
    const struct field **children;
    size_t child_count;
    size_t position; /* in schema->fields */
    size_t end;      /* the position after its last descendant */
};

struct schema {
    const struct field **fields; /* depth first */
    size_t count;
    const struct field **top;
    size_t top_count;
    const struct field **by_id;
    const struct field **by_path;
};

/* STATUS_INVALID for a repeated id, a missing parent, or a schema over the limits. */
MUST_USE enum status schema_build(struct arena *arena, Pb__Field *const *fields, size_t count,
                                  const struct schema **out, struct error *err);
/* Shallow copies of the fields, depth first, for the caller to change. */
Pb__Field **schema_copy_fields(struct arena *arena, const struct schema *schema);

/* These return NULL where there is no such field. */
const struct field *schema_by_id(const struct schema *schema, int64_t id);
/* `path` is spelled as in `struct field`. */
const struct field *schema_by_path(const struct schema *schema, const char *path);
/* The path of a field called `name` under `parent` (or NULL). */
char *schema_child_path(struct arena *arena, const struct field *parent, const char *name);
/* Finds a field as a user names it: dotted, any part in backticks or double quotes, or a whole
 * top-level name as it is. STATUS_INVALID, naming the field, if there is none. */
MUST_USE enum status schema_lookup(struct arena *arena, const struct schema *schema,
                                   const char *text, const struct field **out, struct error *err);

/* Whether `field` is `ancestor` or lies below it, in the same schema. */
bool field_within(const struct field *field, const struct field *ancestor);
/* Whether both say the same of every field. */
bool schema_equal(const struct schema *a, const struct schema *b);
