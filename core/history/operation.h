/* The kinds of commit. Any thread. */
#pragma once

#include "proto/transaction.pb-c.h"

#include <stdbool.h>

/* One row for each operation: its constant, its name, the Lance operation that stores it, and its
 * rules (see core/commit/operation_type.h). Lance's own come first, and then ours, which are stored
 * as one of those. */
#define OPERATIONS(X)                                                                              \
    X(OPERATION_APPEND, "append", APPEND, operation_type_append)                                   \
    X(OPERATION_DELETE, "delete", DELETION, operation_type_delete)                                 \
    X(OPERATION_UPDATE, "update", UPDATE, operation_type_update)                                   \
    X(OPERATION_OVERWRITE, "overwrite", OVERWRITE, operation_type_overwrite)                       \
    X(OPERATION_CREATE_INDEX, "create_index", CREATE_INDEX, operation_type_create_index)           \
    X(OPERATION_REWRITE, "rewrite", REWRITE, operation_type_rewrite)                               \
    X(OPERATION_MERGE, "merge", MERGE, operation_type_merge)                                       \
    X(OPERATION_PROJECT, "project", PROJECT, operation_type_project)                               \
    X(OPERATION_RESTORE, "restore", RESTORE, operation_type_restore)                               \
    X(OPERATION_RESERVE, "reserve_fragments", RESERVE, operation_type_reserve)                     \
    X(OPERATION_UPDATE_CONFIG, "update_config", UPDATE_CONFIG, operation_type_update_config)       \
    X(OPERATION_REPLACEMENT, "data_replacement", REPLACEMENT, operation_type_replacement)          \
    X(OPERATION_UPDATE_BASES, "update_bases", UPDATE_BASES, operation_type_update_bases)           \
    X(OPERATION_CLONE, "clone", CLONE, operation_type_clone)                                       \
    X(OPERATION_WAL_STATE, "update_mem_wal_state", WAL_STATE, operation_type_wal_state)            \
    X(OPERATION_OVERLAY, "data_overlay", OVERLAY, operation_type_unsupported)                      \
    X(OPERATION_CREATE, "create", OVERWRITE, operation_type_create)                                \
    X(OPERATION_DROP_INDEX, "drop_index", CREATE_INDEX, operation_type_drop_index)                 \
    X(OPERATION_UPGRADE, "upgrade", PROJECT, operation_type_upgrade)                               \
    X(OPERATION_TRACK, "track", UPDATE_CONFIG, operation_type_track)                               \
    X(OPERATION_UNTRACK, "untrack", UPDATE_CONFIG, operation_type_untrack)                         \
    X(OPERATION_INVALIDATE, "invalidate", UPDATE_CONFIG, operation_type_invalidate)                \
    X(OPERATION_UNKNOWN, "unknown", _NOT_SET, operation_type_unsupported)

enum operation {
#define OPERATION_ENUMERATOR(constant, name, stored_as, type) constant,
    OPERATIONS(OPERATION_ENUMERATOR)
#undef OPERATION_ENUMERATOR
};

/* The name in JSON, history and policy. */
const char *operation_name(enum operation operation);
enum operation operation_parse(const char *name);
/* The Lance operation that a transaction holds. */
enum operation operation_of(const Pb__Transaction *transaction);
Pb__Transaction__OperationCase operation_stored_as(enum operation operation);
