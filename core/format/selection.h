/* The rows that a request names, by fragment. Plain values that never change; any thread. */
#pragma once

#include "core/format/rowset.h"

struct selected_rows {
    uint32_t fragment_id;
    const rowset *rows; /* NULL for all */
};

/* Ascending by fragment id, each once. */
typedef LIST(struct selected_rows) row_selection;

/* NULL if the list does not name that fragment. */
const struct selected_rows *selection_find(const row_selection *list, uint32_t fragment_id);
/* Sorts a list that was built in any order, and joins the entries of one fragment. */
void selection_settle(struct arena *arena, row_selection *list);
