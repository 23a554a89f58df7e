/* One JSON object per line on standard error. Any thread. */
#pragma once

#include "core/base/macros.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };

/* `request_id` may be NULL. */
PRINTF_LIKE(3, 4)
void log_line(enum log_level level, const char *request_id, const char *format, ...);
