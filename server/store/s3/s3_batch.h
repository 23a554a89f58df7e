/* Runs a batch's operations side by side, with pauses between tries and one deadline for all.
 * Any thread. */
#pragma once

#include "server/store/s3/s3_state.h"
#include "server/store/task.h"

/* The backend's `run`. */
void s3_batch_run(void *state, struct arena *arena, const struct store_task *tasks, size_t count);
/* The same, signed with other keys than the daemon's own. */
void s3_batch_run_as(struct s3 *s3, struct arena *arena, const struct aws_keys *keys,
                     const struct store_task *tasks, size_t count);
