#include "core/base/error.h"

#include <stdio.h>
#include <string.h>

#undef error_set
#undef error_in_field
#undef error_wrap
#undef error_conflict

const char *status_reason(enum status status)
{
#define STATUS_REASON(name, reason) [name] = (reason),
    static const char *const reasons[] = {STATUSES(STATUS_REASON)};
#undef STATUS_REASON
    return reasons[status];
}

static bool is_passing(enum status status)
{
    return status == STATUS_BUSY || status == STATUS_UNAVAILABLE;
}

PRINTF_LIKE(3, 0)
static void fill(struct error *err, enum status status, const char *format, va_list arguments)
{
    /* The arguments may point into the message that is being replaced. */
    char message[sizeof(err->message)];
    vsnprintf(message, sizeof(message), format, arguments);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->retryable = is_passing(status);
    err->other_version = 0;
    err->field[0] = '\0';
}

enum status error_set(struct error *err, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(err, status, format, arguments);
    va_end(arguments);
    return status;
}

enum status error_in_field(struct error *err, enum status status, const char *field,
                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(err, status, format, arguments);
    va_end(arguments);
    snprintf(err->field, sizeof(err->field), "%s", field);
    return error_wrap(err, status, "field \"%s\"", field);
}

enum status error_conflict(struct error *err, uint64_t other_version, bool retryable,
                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(err, STATUS_CONFLICT, format, arguments);
    va_end(arguments);
    error_set(err, STATUS_CONFLICT, "%s; %s", err->message,
              retryable ? "redo the work on the newest version and commit again"
                        : "a retry cannot help");
    err->other_version = other_version;
    err->retryable = retryable;
    return STATUS_CONFLICT;
}

enum status error_wrap(struct error *err, enum status status, const char *format, ...)
{
    char prefix[sizeof(err->message) / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof(prefix), format, arguments);
    va_end(arguments);

    size_t length = strlen(prefix);
    size_t kept = MIN(strlen(err->message), sizeof(err->message) - length - 3);
    memmove(err->message + length + 2, err->message, kept);
    memcpy(mempcpy(err->message, prefix, length), (char[]){':', ' '}, 2);
    err->message[length + 2 + kept] = '\0';
    err->status = status;
    err->retryable |= is_passing(status);
    return status;
}

enum status error_copy(struct error *err, const struct error *source)
{
    *err = *source;
    return err->status;
}
