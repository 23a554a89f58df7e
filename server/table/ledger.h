/* What a committer knows of its table beyond the head: the files in use, the recent versions and
 * the journal. It follows the table version by version, whoever wrote them. Used by the table's
 * committer only; all zeros is a ledger that knows nothing. */
#pragma once

#include "core/commit/file_index.h"
#include "server/table/checkpointer.h"
#include "server/table/recent.h"
#include "server/table/sight.h"

struct ledger {
    struct sight tip; /* where it stands */
    struct file_index *files;
    struct recent *recent;
    struct journal *journal;
    uint64_t resets; /* counts the times that it found another table and started over */
};

/* The daemon around a ledger, and its table's name. */
struct ledger_context {
    struct store *store;
    struct audit *audit;
    struct checkpointer *checkpointer;
    int64_t window_ns;
    const struct object_id *id;
    const char *branch;
};

void ledger_release(struct ledger *ledger);
size_t ledger_memory(const struct ledger *ledger);
/* Whether it stands at the sight's head. */
bool ledger_is_at(const struct ledger *ledger, const struct sight *sight);

/* Reads the versions between its tip and the sight's head. */
MUST_USE enum status ledger_follow(struct ledger *ledger, const struct ledger_context *context,
                                   const struct sight *sight, struct error *err);
/* Takes the version that we have just published on its tip, which is the sight's head. */
void ledger_record(struct ledger *ledger, const struct ledger_context *context,
                   const struct sight *sight, const Pb__Transaction *transaction);
