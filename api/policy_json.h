/* Policies in JSON. Results live in the reader's arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/policy/rules.h"

/* What the daemon's replies add to a policy. They are allowed in one that is sent, so that a reply
 * can be edited and sent back. */
#define POLICY_REPLY_KEYS "version updated_at updated_by effective warnings"

/* The rules that `at` sets, as set by `owner`. `other_keys`, separated by spaces, are allowed
 * beside the rules and not read. */
const struct policy *policy_from_json(const struct json_at *at, const char *other_keys,
                                      struct rule_source owner);
/* A new object with just the rules that `document` sets. */
json_t *policy_json_rules(const json_t *document);
