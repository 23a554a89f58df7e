/* Removes a table's expired versions, and the files that nothing needs. It is safe beside writers
 * and other cleanups, and may be cut off at any point. Blocks on storage; any thread. */
#pragma once

#include "server/maintenance/cleanup_plan.h"
#include "server/maintenance/table_list.h"

struct cleanup {
    struct store *store;
    struct audit *audit;             /* NULL to report only */
    const struct table_list *tables; /* with its loans */
    const atomic_bool *stopping;     /* or NULL */
    const char *caller;              /* for the audit log */
};

/* What was removed, or without an audit what would be. */
struct cleanup_report {
    doomed_list versions, files;
    uint64_t kept_versions, bytes;
};

/* The report lives in `arena`. STATUS_BUSY means that it is worth trying later. */
MUST_USE enum status cleanup_table(const struct cleanup *cleanup, struct arena *arena,
                                   const struct listed_table *table,
                                   const struct retention *retention, struct cleanup_report *out,
                                   struct error *err);
