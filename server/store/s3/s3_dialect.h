/* What this store needs beyond plain S3 requests: the headers that the operator asked for, and what
 * the daemon has found out about it. One is shared by all threads. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <stdatomic.h>

/* The order in which a store lists. Reading as for a later one is right for the earlier ones too.
 */
enum listing_order {
    ORDER_OF_KEYS,  /* Amazon's: a folder sorts as "name/" */
    ORDER_OF_NAMES, /* a file system's, as on SeaweedFS: the folder "a" comes before "a.lance" */
    ORDER_NONE,
};

struct s3_dialect {
    /* "name:value", for every request, and in addition for reads and for writes of objects. */
    text_list common_headers, read_headers, write_headers;
    text_list client_options; /* the same settings for Lance: keys and values in turn; no secret */

    atomic_bool needs_checksum;
    _Atomic enum listing_order order;
};

/* Reads the variables that Lance's own store reads, into `arena`. */
MUST_USE enum status s3_dialect_read(struct arena *arena, struct s3_dialect *out,
                                     struct error *err);
