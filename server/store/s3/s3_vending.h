/* Keys for one table, from STS, kept for the next caller with the same scope. Any thread. No error
 * holds a secret. */
#pragma once

#include "server/store/s3/s3_state.h"
#include "server/store/store.h"

/* Sets `s3->vending` if the settings name a role. It lives and closes with `arena`. */
MUST_USE enum status s3_vending_open(struct arena *arena, const struct store_settings *settings,
                                     struct s3 *s3, struct error *err);
/* The backend's `issue_keys`. */
MUST_USE enum status s3_issue_keys(void *state, struct arena *arena,
                                   const struct store_scope *scope, struct store_keys *out,
                                   struct error *err);
