/* The rows that a request names, by fragment. Plain values that never change; any thread. */
#pragma once

#include "core/format/rowset.h"

struct chosen_rows {
    uint32_t fragment_id;
    const rowset *rows; /* NULL for all */
};

/* Ascending by fragment id, each once. */
typedef LIST(struct chosen_rows) chosen_list;

/* NULL if the list does not name that fragment. */
const struct chosen_rows *chosen_find(const chosen_list *list, uint32_t fragment_id);
/* Sorts a list that was built in any order, and joins the entries of one fragment. */
void chosen_settle(struct arena *arena, chosen_list *list);
