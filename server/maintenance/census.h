/* A warehouse's tables, and the files that they borrow from each other, as shallow clones do.
 * Results live in the arena. Blocks on storage; any thread. */
#pragma once

#include "core/maintenance/reach.h"
#include "server/catalog/catalog.h"

#include <stdatomic.h>

struct census_table {
    struct object_id id;
    struct table_entry entry;
};

/* A base path of a table whose needs are unknown. */
struct unknown_loan {
    const char *base, *borrower, *cause;
};

struct census {
    LIST(struct census_table) tables; /* those that have a version */
    struct reach borrowed;
    LIST(struct unknown_loan) unknown_loans;
};

MUST_USE enum status census_take(struct store *store, struct arena *arena, struct census *out,
                                 struct error *err);
/* Fills in the loans. It reads every table's head, and every version of those that borrow. */
MUST_USE enum status census_find_loans(struct store *store, struct arena *arena,
                                       struct census *census, const atomic_bool *stopping,
                                       struct error *err);
/* STATUS_UNSUPPORTED_FEATURE if another table may need files of this one, and we cannot tell which.
 */
MUST_USE enum status census_check_loans(const struct census *census, const char *location,
                                        struct error *err);
