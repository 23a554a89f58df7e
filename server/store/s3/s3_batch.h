/* Runs a batch's operations side by side, with pauses between tries and one deadline for all.
 * Any thread. */
#pragma once

#include "server/store/task.h"

/* The backend's `run`. */
void s3_batch_run(void *state, struct arena *arena, const struct store_task *tasks, size_t count);
