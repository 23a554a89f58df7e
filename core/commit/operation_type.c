#include "core/commit/operation_type.h"

#include <assert.h>

#define DECLARE(constant, name, stored_as, type) extern const struct operation_type type;
OPERATIONS(DECLARE)
#undef DECLARE

const struct operation_type operation_type_unsupported = {.needs_alter = true};

const struct operation_type *operation_type_of(enum operation operation)
{
    static const struct operation_type *const types[] = {
#define ROW(constant, name, stored_as, type) &(type),
        OPERATIONS(ROW)
#undef ROW
    };
    assert(operation < ARRAY_LEN(types));
    return types[operation];
}
