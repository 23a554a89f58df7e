/* Recognises requests that have been carried out already. Each call takes the jobs that it has
 * answered out of the group. Runs on the table's committer, once the follower is at the head. */
#pragma once

#include "server/commit/group.h"

/* Gives a repeat its first answer, and refuses a job that was meant for another table. */
void repeats_answer(struct group *group);
/* After planning: answers the jobs that may have landed in versions which vanished before their
 * keys were recorded. Returns whether there were any, in which case the plan is void. */
bool repeats_answer_doubted(struct group *group);
