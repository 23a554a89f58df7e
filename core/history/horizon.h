/* How far cleanup may have gone in a table, and what a commit may therefore no longer rely on.
 * A horizon is a plain value that never changes; any thread. NULL stands for no cleanup yet. */
#pragma once

#include "core/format/manifest.h"

struct branch_horizon {
    const char *branch;     /* NULL for main */
    uint64_t first_version; /* those below it are expired, */
    u64_list spared;        /* but for these, ascending */
    int64_t recorded_ns;    /* a later manifest with such a number belongs to a table made anew */
};

struct horizon {
    int64_t files_before_ns; /* older files may be deleted, unless a kept version has them */
    LIST(struct branch_horizon) branches;
};

/* NULL if cleanup has not been at that branch. */
const struct branch_horizon *horizon_of_branch(const struct horizon *horizon, const char *branch);
/* Accepts NULL. */
bool horizon_expires(const struct branch_horizon *horizon, uint64_t version);

/* For what makes an old version last: a restore, a tag or a branch. STATUS_VERSION_NOT_FOUND. */
MUST_USE enum status horizon_check_version(const struct horizon *horizon, const char *branch,
                                           const struct manifest *version, struct error *err);

/* A commit of a file older than this, or than half of the policy's grace period, is marked
 * `reaches_back`. Cleanup has to allow for commits of younger files in other ways. */
#define HORIZON_OLD_FILE_NS ((int64_t)10 * 60 * 1000 * 1000 * 1000)
