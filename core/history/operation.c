#include "core/history/operation.h"

#include "core/base/bytes.h"

#define STORED_AS(name) PB__TRANSACTION__OPERATION_##name

static const struct {
    const char *name;
    Pb__Transaction__OperationCase stored_as;
    bool alters;
} operations[] = {
    [OPERATION_APPEND] = {"append", STORED_AS(APPEND), false},
    [OPERATION_DELETE] = {"delete", STORED_AS(DELETION), false},
    [OPERATION_UPDATE] = {"update", STORED_AS(UPDATE), false},
    [OPERATION_OVERWRITE] = {"overwrite", STORED_AS(OVERWRITE), false},
    [OPERATION_CREATE_INDEX] = {"create_index", STORED_AS(CREATE_INDEX), false},
    [OPERATION_REWRITE] = {"rewrite", STORED_AS(REWRITE), false},
    [OPERATION_MERGE] = {"merge", STORED_AS(MERGE), true},
    [OPERATION_PROJECT] = {"project", STORED_AS(PROJECT), true},
    [OPERATION_RESTORE] = {"restore", STORED_AS(RESTORE), true},
    [OPERATION_RESERVE] = {"reserve_fragments", STORED_AS(RESERVE), false},
    [OPERATION_UPDATE_CONFIG] = {"update_config", STORED_AS(UPDATE_CONFIG), true},
    [OPERATION_REPLACEMENT] = {"data_replacement", STORED_AS(REPLACEMENT), false},
    [OPERATION_UPDATE_BASES] = {"update_bases", STORED_AS(UPDATE_BASES), true},
    [OPERATION_CLONE] = {"clone", STORED_AS(CLONE), false},
    [OPERATION_WAL_STATE] = {"update_mem_wal_state", STORED_AS(WAL_STATE), false},
    [OPERATION_OVERLAY] = {"data_overlay", STORED_AS(OVERLAY), false},
    [OPERATION_CREATE] = {"create", STORED_AS(OVERWRITE), true},
    [OPERATION_DROP_INDEX] = {"drop_index", STORED_AS(CREATE_INDEX), false},
    [OPERATION_UPGRADE] = {"upgrade", STORED_AS(PROJECT), true},
    [OPERATION_TRACK] = {"track", STORED_AS(UPDATE_CONFIG), true},
    [OPERATION_UNTRACK] = {"untrack", STORED_AS(UPDATE_CONFIG), true},
    [OPERATION_INVALIDATE] = {"invalidate", STORED_AS(UPDATE_CONFIG), false},
    [OPERATION_UNKNOWN] = {"unknown", STORED_AS(_NOT_SET), true},
};

const char *operation_name(enum operation operation)
{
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

bool operation_alters(enum operation operation)
{
    return operations[operation].alters;
}
