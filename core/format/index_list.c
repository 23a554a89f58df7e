#include "core/format/index_list.h"

#include "core/wire/wire.h"

bool index_is_system(const Pb__Index *index)
{
    return text_equal(index->name, REUSE_INDEX_NAME) || text_equal(index->name, WAL_INDEX_NAME);
}

enum status index_coverage(struct arena *arena, const Pb__Index *index, rowset **out,
                           struct error *err)
{
    *out = NULL;
    if (index->fragment_bitmap.len > 0 &&
        rowset_decode(arena, wire_bytes(index->fragment_bitmap), out, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the coverage of index \"%.100s\"", index->name);
    return STATUS_OK;
}

struct index_list index_list_of(struct arena *arena, Pb__Index *const *indices, size_t count)
{
    struct index_list list = {0};
    for (size_t i = count; i > 0; i--) {
        Pb__Index *index = indices[i - 1];
        if (index->uuid != NULL)
            map_put(arena, &list.by_uuid, wire_bytes(index->uuid->bytes), index);
        map_put(arena, &list.by_name, bytes_of_text(index->name), index);
    }
    return list;
}

Pb__Index *index_by_uuid(const struct index_list *list, const Pb__Uuid *uuid)
{
    return uuid == NULL ? NULL : map_get(&list->by_uuid, wire_bytes(uuid->bytes));
}

Pb__Index *index_by_name(const struct index_list *list, const char *name)
{
    return map_get(&list->by_name, bytes_of_text(name));
}
