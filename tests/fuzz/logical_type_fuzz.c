#include "core/schema/types.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    struct logical_type type, stored;
    if (type_parse(arena, fuzz_text(arena, input), &type, &err) != STATUS_OK)
        return;
    const char *encoding = type_default_encoding(&type);
    assert(encoding == NULL || type_allows_encoding(&type, encoding));
    enum status status = type_parse(arena, type_layout(arena, &type, NULL, false), &stored, &err);
    assert(status == STATUS_OK && stored.family == type.family);
}
