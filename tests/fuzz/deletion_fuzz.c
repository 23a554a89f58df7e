#include "core/format/deletion.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(struct arena *arena, struct bytes input)
{
    static const uint64_t fragment_rows[] = {0, 100, 100000};
    for (size_t i = 0; i < 2 * ARRAY_LEN(fragment_rows); i++) {
        struct error err;
        rowset *rows;
        uint64_t limit = fragment_rows[i / 2];
        enum deletion_type type = i % 2 == 0 ? DELETION_ARROW : DELETION_BITMAP;
        if (deletion_decode(arena, type, input, limit, &rows, &err) == STATUS_OK)
            assert(limit == 0 || rowset_below(rows, limit));
    }
}
