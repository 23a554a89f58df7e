/* Whether a field looks as a policy wants it to. Any thread. */
#pragma once

#include "core/policy/rules.h"

/* NULL if it does, and otherwise the first difference, such as `has type int32, not int64`. The
 * pattern's own name is not compared. */
const char *pattern_mismatch(struct arena *arena, const struct field_pattern *pattern,
                             const struct field *field);
/* Whether every field that matches `pattern` matches `wanted`. Their own names are not compared. */
bool pattern_implies(struct arena *arena, const struct field_pattern *pattern,
                     const struct field_pattern *wanted);
