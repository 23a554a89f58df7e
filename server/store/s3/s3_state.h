/* The S3 backend's state, for the files of this folder. Shared by all threads, and unchanged once
 * it is open but for what is atomic or has a lock of its own. */
#pragma once

#include "server/store/s3/credentials.h"
#include "server/store/s3/s3_dialect.h"

#include <string.h>

enum addressing { ADDRESSING_CHOOSE, ADDRESSING_PATH, ADDRESSING_VIRTUAL };

struct s3 {
    struct aws_profile profile; /* as it was at start-up */
    struct aws_endpoint endpoint;
    enum addressing addressing;
    struct s3_dialect dialect;
    int64_t deadline_ns; /* how long a batch may take */
    struct transport *transport;
    struct credentials *credentials;
    struct s3_vending *vending;              /* NULL unless keys are vended */
    _Atomic int64_t answered_ns, gave_up_ns; /* when each last happened */
};

static inline bool s3_uses_virtual_host(const struct s3 *s3, const char *bucket)
{
    /* Amazon's certificates do not cover a bucket with a dot in its name. */
    return s3->addressing == ADDRESSING_CHOOSE
               ? s3->endpoint.is_amazon && strchr(bucket, '.') == NULL
               : s3->addressing == ADDRESSING_VIRTUAL;
}
