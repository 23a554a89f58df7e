#include "core/format/chosen.h"

#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    const struct chosen_rows *a = left, *b = right;
    return (a->fragment_id > b->fragment_id) - (a->fragment_id < b->fragment_id);
}

const struct chosen_rows *chosen_find(const chosen_list *list, uint32_t fragment_id)
{
    if (list->count == 0)
        return NULL;
    struct chosen_rows key = {.fragment_id = fragment_id};
    return bsearch(&key, list->items, list->count, sizeof(key), compare);
}

void chosen_settle(struct arena *arena, chosen_list *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof(*list->items), compare);
    struct chosen_rows *last = list->items;
    for (const struct chosen_rows *next = last + 1; next < list->items + list->count; next++) {
        if (next->fragment_id != last->fragment_id)
            *++last = *next;
        else if (last->rows != NULL)
            last->rows = next->rows == NULL ? NULL : rowset_union(arena, last->rows, next->rows);
    }
    list->count = (size_t)(last - list->items) + 1;
}
