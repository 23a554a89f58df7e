#include "core/format/rowset.h"
#include "tests/fuzz/fuzz.h"

enum { values_max = 1 << 16 };

/* What the validator lets through must behave as a set in CRoaring, which checks nothing. */
void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    rowset *set, *again;
    if (rowset_decode(arena, input, &set, &err) != STATUS_OK)
        return;
    enum status status = rowset_decode(arena, rowset_encode(arena, set), &again, &err);
    assert(status == STATUS_OK && roaring_bitmap_equals(set, again));
    const rowset *some = rowset_full(arena, 70000);
    uint64_t count = rowset_count(set);
    assert(rowset_count(rowset_minus(arena, set, some)) +
               rowset_count(rowset_common(arena, set, some)) ==
           count);
    if (count > values_max)
        return;
    const uint32_t *values = rowset_values(arena, set);
    for (uint64_t i = 1; i < count; i++)
        assert(values[i - 1] < values[i]);
}
