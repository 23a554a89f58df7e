/* Reads what core/history/landing.h needs in order to tell whether the head was built on a version.
 * Every such question in the daemon comes here. Blocks on storage; one thread for each reader. */
#pragma once

#include "core/history/landing.h"
#include "server/table/versions.h"

/* It serves a series of questions about one branch. Set the first paragraph, and zero the rest. */
struct landing_reader {
    struct arena *arena;
    struct version_log log;
    const char *table, *branch; /* the table's location; NULL for main */

    bool knows_spared;
    u64_list spared; /* the versions that a tag names or a branch starts from */
};

/* `ours` was in storage before the call. `next` is the outcome of reading the version after it,
 * or NULL to have that read here. */
MUST_USE enum status landing_read(struct landing_reader *reader, const struct version *ours,
                                  const struct version *next, enum landing *out, struct error *err);
