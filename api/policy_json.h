/* Policies in JSON. Results live in the reader's arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/policy/rules.h"

/* Reads the rules that `at` sets into `policy`, in place of those that it held, as set by
 * `source`. `other_keys`, separated by spaces, are allowed beside the rules and not read. */
void policy_overlay_json(const struct json_at *at, const char *other_keys,
                         struct rule_source source, struct policy *policy);
/* A new object with just the rules that `document` sets. */
json_t *policy_json_rules(const json_t *document);
