#include "core/history/retention.h"

size_t retention_expired_count(const struct retention *retention, int64_t now_ns,
                               const int64_t *written_ns, size_t count)
{
    int64_t cutoff_ns = now_ns - (int64_t)retention->older_than_ms * 1000000;
    size_t expired = 0;
    while (count - expired > MAX(retention->keep_versions, 1) &&
           written_ns[expired + 1] <= cutoff_ns)
        expired++;
    return expired;
}
