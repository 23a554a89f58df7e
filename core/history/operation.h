/* The kinds of commit. Any thread. */
#pragma once

#include "proto/transaction.pb-c.h"

#include <stdbool.h>

enum operation {
    OPERATION_APPEND,
    OPERATION_DELETE,
    OPERATION_UPDATE,
    OPERATION_OVERWRITE,
    OPERATION_CREATE_INDEX,
    OPERATION_REWRITE,
    OPERATION_MERGE,
    OPERATION_PROJECT,
    OPERATION_RESTORE,
    OPERATION_RESERVE,
    OPERATION_UPDATE_CONFIG,
    OPERATION_REPLACEMENT,
    OPERATION_UPDATE_BASES,
    OPERATION_CLONE,
    OPERATION_WAL_STATE,
    OPERATION_OVERLAY,
    /* Each of these is stored as the Lance operation after it. */
    OPERATION_CREATE,     /* overwrite */
    OPERATION_DROP_INDEX, /* create_index */
    OPERATION_UPGRADE,    /* project */
    OPERATION_TRACK,      /* update_config */
    OPERATION_UNTRACK,    /* update_config */
    OPERATION_INVALIDATE, /* update_config */
    OPERATION_UNKNOWN,
};

/* The name in JSON, history and policy. */
const char *operation_name(enum operation operation);
enum operation operation_parse(const char *name);
/* The Lance operation that a transaction holds. */
enum operation operation_of(const Pb__Transaction *transaction);
Pb__Transaction__OperationCase operation_stored_as(enum operation operation);
/* Whether it needs the right to alter a table rather than to write it. Any commit that changes
 * the schema needs that right too. */
bool operation_alters(enum operation operation);
