#include "core/commit/assignment/expression.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    struct expression expression;
    if (expression_parse(arena, fuzz_schema(), fuzz_text(arena, input), &expression, &err) !=
        STATUS_OK)
        return;
    const rowset **assigned = NEW_ARRAY(arena, const rowset *, expression.fields.count);
    for (size_t i = 0; i < expression.fields.count; i++)
        assigned[i] = rowset_full(arena, 3 * (i + 1));
    assert(rowset_below(expression_match(arena, &expression, assigned, rowset_full(arena, 8)), 8));
}
