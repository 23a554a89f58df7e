#include "core/format/selection.h"

#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    const struct selected_rows *a = left, *b = right;
    return (a->fragment_id > b->fragment_id) - (a->fragment_id < b->fragment_id);
}

const struct selected_rows *selection_find(const row_selection *list, uint32_t fragment_id)
{
    if (list->count == 0)
        return NULL;
    struct selected_rows key = {.fragment_id = fragment_id};
    return bsearch(&key, list->items, list->count, sizeof(key), compare);
}

void selection_settle(struct arena *arena, row_selection *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof(*list->items), compare);
    struct selected_rows *last = list->items;
    for (const struct selected_rows *next = last + 1; next < list->items + list->count; next++) {
        if (next->fragment_id != last->fragment_id)
            *++last = *next;
        else if (last->rows != NULL)
            last->rows = next->rows == NULL ? NULL : rowset_union(arena, last->rows, next->rows);
    }
    list->count = (size_t)(last - list->items) + 1;
}
