/* A version's index segments, by uuid and by name. A table may have thousands, so nothing searches
 * the list once for each of them. It borrows the segments and lives in its arena. One thread. */
#pragma once

#include "core/base/map.h"
#include "core/format/rowset.h"
#include "proto/table.pb-c.h"

/* Lance's own bookkeeping, which is listed among the indices. */
#define REUSE_INDEX_NAME "__lance_frag_reuse"
#define WAL_INDEX_NAME "__lance_mem_wal"
bool index_is_system(const Pb__Index *index);
/* A private copy of the fragments that it covers; NULL if that is unknown. */
MUST_USE enum status index_coverage(struct arena *arena, const Pb__Index *index, rowset **out,
                                    struct error *err);

struct index_list {
    struct map by_uuid, by_name;
};

struct index_list index_list_of(struct arena *arena, Pb__Index *const *indices, size_t count);
#define INDEX_LIST(arena, section) index_list_of(arena, (section)->indices, (section)->n_indices)
/* These return the first such segment, or NULL. `uuid` may be NULL. */
Pb__Index *index_by_uuid(const struct index_list *list, const Pb__Uuid *uuid);
Pb__Index *index_by_name(const struct index_list *list, const char *name);
