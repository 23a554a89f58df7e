/* One JSON object per line on standard error. Any thread. */
#pragma once

#include "core/base/macros.h"

#include <jansson.h>
#include <stdbool.h>

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };

/* Drops what is below the named level; false for an unknown name. Call before threads start. */
MUST_USE bool log_set_level(const char *name);
bool log_wants(enum log_level level);

/* `request_id` may be NULL. */
PRINTF_LIKE(3, 4)
void log_line(enum log_level level, const char *request_id, const char *format, ...);
/* A line with the further members of `members`, which may be NULL; takes that reference. */
void log_members(enum log_level level, const char *request_id, const char *message,
                 json_t *members);
