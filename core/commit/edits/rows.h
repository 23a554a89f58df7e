/* What a delete and an update do to existing fragments, rebased row by row. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* The transaction's two lists, which end up describing the rebased change. */
struct row_changes {
    Pb__Fragment **updated;
    size_t updated_count;
    uint64_t *removed;
    size_t removed_count;
};

/* Delete and Update name their lists alike. */
#define ROW_CHANGES(message)                                                                       \
    ((struct row_changes){(message)->updated_fragments, (message)->n_updated_fragments,            \
                          (message)->removed_fragment_ids, (message)->n_removed_fragment_ids})

#define STORE_ROW_CHANGES(message, changes)                                                        \
    do {                                                                                           \
        (message)->updated_fragments = (changes).updated;                                          \
        (message)->n_updated_fragments = (changes).updated_count;                                  \
        (message)->removed_fragment_ids = (changes).removed;                                       \
        (message)->n_removed_fragment_ids = (changes).removed_count;                               \
    } while (0)

/* Edits the listed fragments, and replaces the lists with what that did to the head. */
MUST_USE enum status rows_change(struct draft *draft, struct row_changes *changes,
                                 struct error *err);
/* Checks and sorts an update's written offsets. It comes before rows_change. */
MUST_USE enum status rows_check_written(struct draft *draft, Pb__Update *update, struct error *err);
