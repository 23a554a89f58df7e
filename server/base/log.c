#include "server/base/log.h"

#include "api/json.h"
#include "server/base/system.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level threshold = LOG_LEVEL_INFO;

bool log_set_level(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(level_names); i++) {
        if (text_equal(name, level_names[i])) {
            threshold = (enum log_level)i;
            return true;
        }
    }
    return false;
}

bool log_wants(enum log_level level)
{
    return level >= threshold;
}

void log_members(enum log_level level, const char *request_id, const char *message, json_t *members)
{
    if (!log_wants(level)) {
        json_decref(members);
        return;
    }
    json_t *line =
        json_pack("{s:o,s:s,s:o,s:s*}", "time", json_time(system_now_ns()), "level",
                  level_names[level], "message", json_text(message), "request_id", request_id);
    json_object_update_new(line, members);
    /* In ASCII, so that nothing a client sent can steer the terminal that shows the log. */
    char *text = json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    json_decref(line);
    if (text != NULL)
        fprintf(stderr, "%s\n", text);
    free(text);
}

void log_line(enum log_level level, const char *request_id, const char *format, ...)
{
    if (!log_wants(level))
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    log_members(level, request_id, message, NULL);
}
