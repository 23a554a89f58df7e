/* Sets of 32-bit row offsets or fragment ids, on CRoaring. Each set is freed with its arena, and
 * is used by that arena's thread. Use CRoaring's own queries and in-place operations on them. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* Otherwise CRoaring's header brings in every x86 intrinsic, which doubles the time to compile. The
 * library itself is built with them either way. */
#define DISABLE_X64
#include <roaring/roaring.h>

typedef roaring_bitmap_t rowset;

rowset *rowset_new(struct arena *arena);
/* Every value below `count`. */
rowset *rowset_full(struct arena *arena, uint64_t count);
rowset *rowset_copy(struct arena *arena, const rowset *set);
rowset *rowset_union(struct arena *arena, const rowset *a, const rowset *b);
rowset *rowset_minus(struct arena *arena, const rowset *a, const rowset *b);
rowset *rowset_common(struct arena *arena, const rowset *a, const rowset *b);
uint64_t rowset_count(const rowset *set);
/* Whether every value is below `limit`. */
bool rowset_below(const rowset *set, uint64_t limit);
/* The values in ascending order. Bound rowset_count first. */
uint32_t *rowset_values(struct arena *arena, const rowset *set);

/* Reads the portable format, after checking all that CRoaring trusts. STATUS_INVALID if bad. */
MUST_USE enum status rowset_decode(struct arena *arena, struct bytes bytes, rowset **out,
                                   struct error *err);
/* The portable format, in a form that every Lance release reads. */
struct bytes rowset_encode(struct arena *arena, const rowset *set);
