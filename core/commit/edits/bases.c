#include "core/commit/edits/bases.h"

#include <inttypes.h>

enum status bases_add(struct draft *draft, Pb__BasePath **bases, size_t count, struct error *err)
{
    Pb__Manifest *header = &draft->header;
    if (header->n_base_paths + count > entries_max)
        return error_set(err, STATUS_INVALID, "a table has at most %d base paths", entries_max);
    LIST(Pb__BasePath *) all = {header->base_paths, header->n_base_paths, 0};
    for (size_t i = 0; i < count; i++) {
        Pb__BasePath *base = bases[i];
        uint32_t next_id = 1;
        for (size_t j = 0; j < all.count; j++) {
            const Pb__BasePath *other = all.items[j];
            bool same_name = base->named_case != 0 && other->named_case != 0 &&
                             text_equal(base->name, other->name);
            if (same_name || text_equal(base->path, other->path) ||
                (base->id != 0 && base->id == other->id))
                return error_conflict(err, draft->version - 1, false,
                                      "base path %" PRIu32
                                      " (%.200s) has the same id, name or path",
                                      other->id, other->path);
            next_id = MAX(next_id, other->id + 1);
        }
        base->id = base->id != 0 ? base->id : next_id;
        LIST_PUSH(draft->arena, &all, base);
    }
    header->base_paths = all.items;
    header->n_base_paths = all.count;
    return STATUS_OK;
}
