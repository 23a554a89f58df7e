/* Writes a planned version. Runs on the table's committer. */
#pragma once

#include "server/commit/group.h"

/* OUTCOME_DONE: the manifest is durable, and is the head of the group's snapshot and follower.
 * OUTCOME_LOST_RACE, OUTCOME_STALE: no version was made; find the head and plan again.
 * OUTCOME_UNSYNCED: no version was made, and some inputs have failed; plan again.
 * OUTCOME_FAILED: it may have landed if `err` is STATUS_OUTCOME_UNKNOWN, and otherwise has not. */
enum outcome publish_group(struct group *group, struct error *err);
