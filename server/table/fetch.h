/* Supplies what core/ wants, for a committer. Blocks on storage; the inputs' thread. */
#pragma once

#include "server/table/recent.h"
#include "server/table/versions.h"

/* Supplies the wanted versions that `recent`, which may be NULL, or `head` has. */
void fetch_from_memory(const struct manifest *head, struct recent *recent, struct inputs *inputs);
/* As versions_fetch, but looks in `*recent` first and adds to it; `recent` may be NULL. The
 * `extra` calls ride in the first batch, with their results in the inputs' arena. */
void fetch_inputs(const struct version_log *log, const struct manifest *head,
                  struct recent **recent, struct inputs *inputs, struct store_call *extra,
                  size_t extra_count);
