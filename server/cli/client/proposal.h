/* Asks the daemon what a policy or a schema would do. One thread. */
#pragma once

#include "api/definition_json.h"
#include "server/catalog/object_id.h"
#include "server/cli/client/remote.h"

/* A dry run of setting the policy at `path`, with the `tables` of all its pages. Borrows
 * `document`. */
struct answer proposal_try_policy(struct remote *remote, const char *path, json_t *document);
/* A dry run of PUT .../definition. `branch` may be NULL. Borrows `request`. */
struct answer proposal_try_definition(struct remote *remote, const char *table, const char *branch,
                                      json_t *request);

/* Reads a definition in JSON, or takes the schema of a Lance data file, and checks it. */
MUST_USE enum status proposal_read_definition(struct arena *arena, const char *path,
                                              json_t **document, struct definition *out,
                                              struct error *err);
/* Reads an item of a list of ids. If it is none, reports that and returns false. */
MUST_USE bool proposal_read_id(struct remote *remote, const json_t *name, struct object_id *out);
/* Reports a failure that is no verdict on anything proposed, and returns EXIT_UNANSWERED. */
int proposal_unanswered(struct remote *remote, const struct answer *answer);
