/* How every fallible function reports: a status, with the text in the caller's `struct error`. */
#pragma once

#include "core/base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* The second column is the `reason` that clients see, and never changes. */
#define STATUSES(X)                                                                                \
    X(STATUS_OK, "ok")                                                                             \
    X(STATUS_NEEDS_INPUTS, "needs_inputs") /* see inputs.h; never leaves the server */             \
    X(STATUS_SKIPPED, "skipped") /* a gated store call did not run; never leaves the server */     \
    X(STATUS_INVALID, "invalid_input")                                                             \
    X(STATUS_TOO_LARGE, "too_large")                                                               \
    X(STATUS_TYPE_MISMATCH, "type_mismatch")                                                       \
    X(STATUS_EXTENSION_MISMATCH, "extension_mismatch")                                             \
    X(STATUS_FILE_MISMATCH, "file_mismatch")                                                       \
    X(STATUS_SCHEMA_MISMATCH, "schema_mismatch")                                                   \
    X(STATUS_UPGRADE_BLOCKED, "upgrade_blocked")                                                   \
    X(STATUS_POLICY_VIOLATION, "policy_violation")                                                 \
    X(STATUS_KEY_REUSED, "idempotency_key_reused")                                                 \
    X(STATUS_UNSUPPORTED, "unsupported_operation")                                                 \
    X(STATUS_UNSUPPORTED_FEATURE, "unsupported_feature")                                           \
    X(STATUS_CONFLICT, "conflict")                                                                 \
    X(STATUS_OUTCOME_UNKNOWN, "outcome_unknown")                                                   \
    X(STATUS_DAMAGED, "table_damaged")                                                             \
    X(STATUS_NOT_FOUND, "not_found") /* an object in the store, or a route */                      \
    X(STATUS_EXISTS, "already_exists")                                                             \
    X(STATUS_NAMESPACE_NOT_FOUND, "namespace_not_found")                                           \
    X(STATUS_NAMESPACE_EXISTS, "namespace_exists")                                                 \
    X(STATUS_NAMESPACE_NOT_EMPTY, "namespace_not_empty")                                           \
    X(STATUS_TABLE_NOT_FOUND, "table_not_found")                                                   \
    X(STATUS_TABLE_EXISTS, "table_exists")                                                         \
    X(STATUS_VERSION_NOT_FOUND, "version_not_found")                                               \
    X(STATUS_COLUMN_NOT_FOUND, "column_not_found")                                                 \
    X(STATUS_INDEX_NOT_FOUND, "index_not_found")                                                   \
    X(STATUS_TAG_NOT_FOUND, "tag_not_found")                                                       \
    X(STATUS_TAG_EXISTS, "tag_exists")                                                             \
    X(STATUS_BRANCH_NOT_FOUND, "branch_not_found")                                                 \
    X(STATUS_BRANCH_EXISTS, "branch_exists")                                                       \
    X(STATUS_TRANSACTION_NOT_FOUND, "transaction_not_found")                                       \
    X(STATUS_METHOD_NOT_ALLOWED, "method_not_allowed")                                             \
    X(STATUS_UNAUTHENTICATED, "unauthenticated")                                                   \
    X(STATUS_FORBIDDEN, "permission_denied")                                                       \
    X(STATUS_BUSY, "busy")                                                                         \
    X(STATUS_UNAVAILABLE, "unavailable")                                                           \
    X(STATUS_INTERNAL, "internal")

enum status {
#define STATUS_ENUMERATOR(name, reason) name,
    STATUSES(STATUS_ENUMERATOR)
#undef STATUS_ENUMERATOR
        STATUS_COUNT
};

/* One of several things to say about a request: a violated rule, an obstacle, a warning. */
struct finding {
    const char *message;
    const char *field;  /* or NULL */
    const char *rule;   /* or NULL */
    const char *set_at; /* where the rule was set, or NULL */
};

typedef LIST(struct finding) finding_list;

/* Text is cut to fit, possibly inside a character: pass it through bytes_to_text to show it. */
struct error {
    enum status status;
    bool retryable;         /* whether trying again, on the newest version, can help */
    uint64_t other_version; /* the version in conflict, or 0 */
    char field[256];        /* a field's path, or empty */
    char message[1024];
};

const char *status_reason(enum status status);

/* These fill in `err` and return `status`. Busy and unavailable are always retryable. */
PRINTF_LIKE(3, 4)
enum status error_set(struct error *err, enum status status, const char *format, ...);
PRINTF_LIKE(4, 5)
enum status error_in_field(struct error *err, enum status status, const char *field,
                           const char *format, ...);
PRINTF_LIKE(4, 5)
enum status error_conflict(struct error *err, uint64_t other_version, bool retryable,
                           const char *format, ...);
/* Puts "<prefix>: " before the message and changes the status. */
PRINTF_LIKE(3, 4)
enum status error_wrap(struct error *err, enum status status, const char *format, ...);
/* Copies `source` and returns its status. */
enum status error_copy(struct error *err, const struct error *source);

/* Compilers and analysers cannot see that those functions return the status they are given, and
 * would follow paths on which a failure is a success. */
#define ERROR_RETURNING(function, err, given, ...)                                                 \
    __extension__({                                                                                \
        enum status given_ = (given);                                                              \
        (function)(err, given_, __VA_ARGS__);                                                      \
        given_;                                                                                    \
    })
#define error_set(err, status, ...) ERROR_RETURNING(error_set, err, status, __VA_ARGS__)
#define error_in_field(err, status, ...) ERROR_RETURNING(error_in_field, err, status, __VA_ARGS__)
#define error_wrap(err, status, ...) ERROR_RETURNING(error_wrap, err, status, __VA_ARGS__)
#define error_conflict(...)                                                                        \
    __extension__({                                                                                \
        (error_conflict)(__VA_ARGS__);                                                             \
        STATUS_CONFLICT;                                                                           \
    })
