/* A table's health as JSON. The caller owns the results. Any thread. */
#pragma once

#include "api/json.h"
#include "core/maintenance/health.h"

/* An object with the counts, and with what is due. */
json_t *health_summary_to_json(const struct health_counts *counts, struct due due);
/* The same, and the indices, the thresholds in force and the jobs that are due at `now_ns`. */
json_t *health_to_json(const struct health *health, const struct policy *policy, int64_t now_ns);
