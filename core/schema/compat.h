/* Whether a writer's data may go into a table's fields. Any thread. */
#pragma once

#include "core/schema/types.h"

struct comparison {
    struct arena *arena;
    bool semantic;      /* whether layouts may differ */
    const char *source; /* for messages: "the input", or a file */
    const struct schema *table;
    Pb__Conversion *const *conversions;
    size_t conversion_count;
    bool *conversions_used; /* set for each one that was needed */
};

/* The table's field for `input`, under `table_parent` (NULL at the top), or NULL. Fields bind by
 * name, but the parts of a list or a map by position. */
const struct field *compat_counterpart(struct arena *arena, const struct schema *table,
                                       const struct field *table_parent, const struct field *input);
/* Whether the field's name is its writer's choice, like that of a list's item. */
bool compat_name_is_free(const struct field *field);

/* Compares the type and the extension identity of two fields, not their children. */
MUST_USE enum status compat_field(const struct comparison *comparison, const struct field *table,
                                  const struct field *input, struct error *err);
/* Whether the request declares this change of identity for the table's field. */
bool compat_converts(const struct comparison *comparison, const struct field *table,
                     const Pb__Extension *from, const Pb__Extension *to);
/* Compares a whole input schema. With `whole_rows` it must have every required field. */
MUST_USE enum status compat_input(const struct comparison *comparison, const struct schema *input,
                                  bool whole_rows, struct error *err);
/* For a packed struct, or a field inside one: whether the file's has as many children. */
MUST_USE enum status compat_part_count(const struct field *table, const struct field *stored,
                                       const char *source, struct error *err);
