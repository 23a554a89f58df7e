/* A warehouse's tables, and the files that they borrow from each other, as shallow clones do.
 * Results live in the arena. Blocks on storage; any thread. */
#pragma once

#include "core/maintenance/references.h"
#include "server/catalog/catalog.h"

#include <stdatomic.h>

struct listed_table {
    struct object_id id;
    struct table_entry entry;
};

/* A base path of a table whose needs are unknown. */
struct unknown_loan {
    const char *base, *borrower, *cause;
};

struct table_list {
    LIST(struct listed_table) tables; /* those that have a version */
    struct references borrowed;       /* without `any_blob`; see table_list_loans_of */
    text_list blob_bases;             /* the base paths of the borrowers that have managed blobs */
    /* One of those is in no table that we know, so it may be any table by another spelling. */
    bool lends_blobs_anywhere;
    LIST(struct unknown_loan) unknown_loans;
};

MUST_USE enum status table_list_read(struct store *store, struct arena *arena,
                                     struct table_list *out, struct error *err);
/* Fills in the loans. It reads every table's head, and every version of those that borrow. */
MUST_USE enum status table_list_find_loans(struct store *store, struct arena *arena,
                                           struct table_list *tables, const atomic_bool *stopping,
                                           struct error *err);
/* What other tables may need of the table at `location`. It borrows from `tables`. */
struct references table_list_loans_of(const struct table_list *tables, const char *location);
/* STATUS_UNSUPPORTED_FEATURE if another table may need files of this one, and we cannot tell which.
 */
MUST_USE enum status table_list_check_loans(const struct table_list *tables, const char *location,
                                            struct error *err);
