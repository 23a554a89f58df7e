/* Two states in which a table would refuse commits for ever, and the ways out. Runs on the table's
 * committer. */
#pragma once

#include "server/commit/group.h"

/* The newest manifest cannot be read, and `err` says so. If the group is a restore of an earlier
 * version, this gives it a head to build on: the last readable version under the damaged one's
 * number. That stand-in is for this group alone, and the follower stays at the readable version.
 * The restore undoes the damaged versions, so it does no harm that their keys cannot be read. */
MUST_USE enum status repair_stand_in_for_head(struct group *group, struct error *err);

/* After a clock has been put back, cleanup's horizon can lie in the future, so that every new file
 * seems old enough to be deleted. Whether that may be why the plan refused a job. */
bool repair_suspects_horizon(const struct group *group);
/* The first step back: if the store's own clock is behind the horizon, records the horizon again,
 * which stops any cleanup that is acting on it. Returns whether it did. */
bool repair_stop_cleanups(struct group *group, struct stored_horizon *lowered);
/* The second step, once those cleanups have had this long to finish their last deletes. */
enum { repair_settle_ms = 2000 };
void repair_lower_horizon(struct group *group, struct stored_horizon *lowered);
