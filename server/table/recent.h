/* The versions just behind a table's head, kept for commits that arrive with an old read_version.
 * Stays empty until one has. Used by the table's committer only. */
#pragma once

#include "core/history/change.h"

struct recent;

/* All of these take a `struct recent *` that starts as NULL. */
void recent_free(struct recent *recent);
/* From now on, keep what is offered. */
void recent_enable(struct recent **recent);
size_t recent_memory(const struct recent *recent);

/* NULL if not kept. What is found lasts as long as `holder`. */
const struct manifest *recent_manifest(struct recent *recent, struct arena *holder,
                                       uint64_t version);
const struct change *recent_change(struct recent *recent, struct arena *holder, uint64_t version);

/* `head` is the manifest with which it shares fragments. */
void recent_offer_manifest(struct recent *recent, const struct manifest *manifest,
                           const struct manifest *head);
void recent_offer_change(struct recent *recent, const struct manifest *manifest,
                         const Pb__Transaction *transaction);
