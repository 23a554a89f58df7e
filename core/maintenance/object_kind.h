/* What a file in a table's folder is, judging by its path. Any thread. */
#pragma once

#include "core/base/bytes.h"

enum object_kind {
    OBJECT_STAGED, /* a manifest that was never published, or a writer's temporary file */
    OBJECT_DATA,
    OBJECT_BLOB,
    OBJECT_DELETION,
    OBJECT_INDEX,
    OBJECT_ASSIGNMENT,
    OBJECT_TRANSACTION,
    OBJECT_DETACHED, /* a version outside the history */
    OBJECT_OTHER,    /* a published manifest, or nothing that we know */
};

/* Such as "data_files". */
const char *object_kind_name(enum object_kind kind);
/* What the object at `path`, relative to its branch, is. `*owner` is the path that stands for it
 * in a manifest: a sidecar's data file, an index file's folder, and otherwise its own. */
enum object_kind object_classify(struct arena *arena, const char *path, const char **owner);
