/* How much of a table's folder its newest version does not need. Blocks on storage; any thread. */
#pragma once

#include "server/table/tables.h"

struct history_size {
    uint64_t versions;
    uint64_t history_bytes; /* older versions, and files that only they need or that nothing does */
    uint64_t head_bytes;    /* the data, deletion, index and assignment files of the head */
    bool is_complete;       /* false if the folder has more files than were looked at */
};

MUST_USE enum status history_size_of(const struct table_state *state, struct history_size *out,
                                     struct error *err);
/* What to do about a history that outweighs the data, in `arena`; NULL if it does not. */
const char *history_size_advice(struct arena *arena, const struct history_size *size,
                                uint64_t data_bytes, const struct policy *policy);
