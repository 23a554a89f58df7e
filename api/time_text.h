/* Times and durations as people write them in policies, token files and queries. Any thread. */
#pragma once

#include "core/base/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* A date (midnight, UTC) or an RFC 3339 time. One beyond the year 2262 gives INT64_MAX. */
MUST_USE bool time_parse(const char *text, int64_t *unix_ns);
/* Such as 30s, 5m, 24h or 7d, up to 36500d. */
MUST_USE bool duration_parse(const char *text, uint64_t *milliseconds);
