/* The thresholds at which a table is due for upkeep. A plain value; any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct upkeep {
    bool off;
    /* A fragment is full at either of these, and small below half of both. */
    uint64_t target_rows, target_bytes;
    uint64_t small_fragments; /* this many of about one size are joined */
    uint64_t deleted_percent; /* a fragment that has lost more of its rows is rewritten */
    uint64_t unindexed_rows;  /* an index that lacks this many is extended */
    uint64_t idle_ms;         /* after this long without a commit, smaller jobs are due too */
};

#define UPKEEP_DEFAULT                                                                             \
    ((struct upkeep){.target_rows = 1 << 20,                                                       \
                     .target_bytes = 1 << 30,                                                      \
                     .small_fragments = 8,                                                         \
                     .deleted_percent = 10,                                                        \
                     .unindexed_rows = 10000,                                                      \
                     .idle_ms = 15000})
