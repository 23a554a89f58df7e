/* Asks the daemon what a policy or a schema would do. One thread. */
#pragma once

#include "server/cli/client/remote.h"

/* A dry run of setting the policy at `path`, with the `tables` of all its pages. Borrows
 * `document`. */
struct answer proposal_try_policy(struct remote *remote, const char *path, json_t *document);
