/* The version that a reading route is asked about. Runs on the request's worker. */
#pragma once

#include "server/router/request.h"
#include "server/table/tables.h"

/* Follows the request's `branch`, `version`, `tag` and `table_uid` parameters; `version`, unless 0,
 * stands in for the parameter. Refuses a missing table and features that the client has not named.
 * The results live in the request's arena. */
MUST_USE enum status lookup_snapshot(struct request *request, uint64_t version,
                                     struct table_state *state, const struct manifest **out,
                                     struct error *err);

/* Has retention spare a version that the caller is about to read. lookup_snapshot does this. */
void lookup_note_reader(const struct request *request, const struct table_state *state,
                        uint64_t version);

/* Its parts, which look at no feature flag. `*branch` is NULL for main. */
MUST_USE enum status lookup_branch(const struct request *request, const char **branch,
                                   struct error *err);
MUST_USE enum status lookup_table(struct request *request, struct table_state *state,
                                  struct error *err);
MUST_USE enum status lookup_version(struct request *request, const struct table_state *state,
                                    uint64_t version, const struct manifest **out,
                                    struct error *err);
