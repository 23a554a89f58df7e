/* Takes a group of requests from the queue to storage. Runs on the table's committer. */
#pragma once

#include "server/table/table.h"

/* Gives every job its outcome, without calling `done`. */
void committer_run(struct table *table, struct commit_job **jobs, size_t count);
