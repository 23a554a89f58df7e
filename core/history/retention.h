/* Which versions of a table cleanup may remove. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct retention {
    uint64_t older_than_ms; /* a version expires this long after the next one replaced it */
    uint64_t keep_versions; /* the newest ones never do; at least 1 */
    uint64_t grace_ms;      /* no younger file is deleted */
    uint64_t readers_ms;    /* a version stays this long after a reader asked for it */
};

#define RETENTION_DEFAULT ((struct retention){7 * 86400000ULL, 1, 7 * 86400000ULL, 0})
/* A hundred years, which keeps times within 64 bits. */
#define RETENTION_MS_MAX (36500 * 86400000ULL)

/* How many of a branch's oldest versions expire, given when each was written, oldest first. */
size_t retention_expired_count(const struct retention *retention, int64_t now_ns,
                               const int64_t *written_ns, size_t count);
