#include "core/history/operation.h"

#include "core/base/bytes.h"

#include <assert.h>

static const struct {
    const char *name;
    Pb__Transaction__OperationCase stored_as;
} operations[] = {
#define ROW(constant, name, stored_as, type) {name, PB__TRANSACTION__OPERATION_##stored_as},
    OPERATIONS(ROW)
#undef ROW
};

const char *operation_name(enum operation operation)
{
    assert(operation <= OPERATION_UNKNOWN);
    return operations[operation].name;
}

enum operation operation_parse(const char *name)
{
    enum operation operation = 0;
    while (operation < OPERATION_UNKNOWN && !text_equal(name, operations[operation].name))
        operation++;
    return operation;
}

enum operation operation_of(const Pb__Transaction *transaction)
{
    enum operation operation = 0;
    while (operation < OPERATION_UNKNOWN &&
           transaction->operation_case != operations[operation].stored_as)
        operation++;
    return operation;
}

Pb__Transaction__OperationCase operation_stored_as(enum operation operation)
{
    return operations[operation].stored_as;
}
