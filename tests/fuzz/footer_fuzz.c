#include "core/format/footer.h"
#include "core/schema/types.h"
#include "tests/fuzz/fuzz.h"

static void parse(struct arena *arena, struct bytes tail, uint64_t file_size)
{
    struct error err;
    struct map schemas = {0};
    const struct footer *footer;
    uint64_t needed = 0;
    enum status status = footer_parse(arena, &schemas, tail, file_size, &footer, &needed, &err);
    if (status == STATUS_NEEDS_INPUTS)
        assert(needed > tail.len && needed <= file_size);
    for (size_t i = 0; status == STATUS_OK && i < footer->column_count; i++) {
        assert(schema_by_id(footer->schema, footer->columns[i]->id) == footer->columns[i]);
        assert(field_layout(arena, footer->columns[i]) != NULL);
    }
}

/* The input is a whole data file, of which the daemon may have read only the end. */
void fuzz_one(struct arena *arena, struct bytes input)
{
    size_t skipped = input.len / 2;
    parse(arena, input, input.len);
    parse(arena, (struct bytes){input.data + skipped, input.len - skipped}, input.len);
}
