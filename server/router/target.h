/* A request's path and query, split first and then decoded once. A plain value in an arena. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

struct parameter {
    const char *name, *value;
};

struct target {
    text_list segments; /* none for "/"; a final slash is ignored */
    LIST(struct parameter) parameters;
};

/* STATUS_INVALID for a bad escape, anything but text, "." or "..", or a repeated parameter. */
MUST_USE enum status target_parse(struct arena *arena, const char *text, struct target *out,
                                  struct error *err);
/* Whether the path fits a pattern such as "/v1/table/{id}/commit". */
bool target_matches(const struct target *target, const char *pattern);
/* The segment at the place of {name} in a pattern that fits; NULL if there is no such place. */
const char *target_segment(const struct target *target, const char *pattern, const char *name);
/* NULL if absent. */
const char *target_parameter(const struct target *target, const char *name);
