/* The JSON forms of keys: a policy's, and a commit's claims about its own. */
#pragma once

#include "api/json.h"
#include "core/commit/keys/claim.h"
#include "core/policy/policy.h"

/* These live in the reader's arena, and are empty if there is no value. */
text_list key_columns_from_json(const struct json_at *at);
key_claim_list key_claims_from_json(const struct json_at *at);
/* Gives `reply` the member "unique_keys", if `policy` (or NULL) has any. */
void unique_keys_add_to_json(struct arena *arena, const struct policy *policy, json_t *reply);
