/* What cleanup may take from a table: which versions, and which kinds of file. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct retention {
    uint64_t older_than_ms; /* a version expires this long after the next one replaced it */
    uint64_t keep_versions; /* the newest ones never do; at least 1 */
    uint64_t grace_ms;      /* no younger file is deleted */
};

#define RETENTION_DEFAULT ((struct retention){7 * 86400000ULL, 1, 7 * 86400000ULL})
/* A hundred years, which keeps times within 64 bits. */
#define RETENTION_MS_MAX (36500 * 86400000ULL)

/* How many of a branch's oldest versions expire, given when each was written, oldest first. */
size_t retention_expired_count(const struct retention *retention, int64_t now_ns,
                               const int64_t *written_ns, size_t count);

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
