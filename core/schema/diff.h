/* How two schemas differ, field by field. Any thread. */
#pragma once

#include "core/schema/schema.h"

enum difference {
    DIFF_ADDED = 1 << 0,
    DIFF_DROPPED = 1 << 1,
    DIFF_RENAMED = 1 << 2,
    DIFF_RETYPED = 1 << 3,
    DIFF_TIGHTENED = 1 << 4, /* nullable no longer */
    DIFF_LOOSENED = 1 << 5,
    DIFF_EXTENSION = 1 << 6,
    DIFF_METADATA = 1 << 7,
    DIFF_RESPELLED = 1 << 8, /* another name or layout of the same semantic type */
};

struct field_diff {
    unsigned differences;
    const struct field *before; /* NULL if added */
    const struct field *after;  /* NULL if dropped */
};

typedef LIST(struct field_diff) diff_list;

/* With `ids_hold`, fields pair up by id and the rest, such as a cast column, by path. Without,
 * as across an overwrite, by path alone. An added or dropped field stands for its descendants.
 * With `semantic`, another layout is no new type. `before` may be NULL. Borrows both. */
diff_list schema_diff(struct arena *arena, const struct schema *before, const struct schema *after,
                      bool ids_hold, bool semantic);
/* Such as "renamed", for a single bit. */
const char *difference_name(enum difference difference);
