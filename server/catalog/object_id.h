/* The name of a table or a namespace, such as team$events. A plain value in an arena. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

struct object_id {
    const char **parts;
    size_t count;     /* 0 for the root namespace */
    const char *text; /* the parts joined by "$"; "$" for the root */
};

/* Splits decoded text at `delimiter` (NULL for "$"). STATUS_INVALID for a part that could leave
 * the warehouse or collide with its own folders. No part holds "$" or "@". */
MUST_USE enum status object_id_parse(struct arena *arena, const char *text, const char *delimiter,
                                     struct object_id *out, struct error *err);
/* The id of `name` in the namespace `parent`, checked in the same way. */
MUST_USE enum status object_id_child(struct arena *arena, const struct object_id *parent,
                                     const char *name, struct object_id *out, struct error *err);
/* The id made of the first `count` parts. */
struct object_id object_id_prefix(struct arena *arena, const struct object_id *id, size_t count);
/* The parts with `separator` between them; "" for the root. */
char *object_id_join(struct arena *arena, const struct object_id *id, const char *separator);
/* `folder` with each part as a folder below it. */
const char *object_id_under(struct arena *arena, const char *folder, const struct object_id *id);
