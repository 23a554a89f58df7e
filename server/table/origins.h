/* Where versions came from, for the audit log and the history: the commit route, a Lance client
 * that went through the daemon, or a writer that went around it. Blocks on storage; results live in
 * the arena; any thread. */
#pragma once

#include "core/policy/policy.h"
#include "server/audit/audit.h"
#include "server/catalog/authors.h"
#include "server/table/versions.h"

/* One origin for each of `versions`, which ascend if there is a `policy` to judge by. Those that
 * could not be read get all zeros. */
MUST_USE enum status origins_read(const struct authors *authors, const struct version_log *log,
                                  struct arena *arena, const struct policy *policy,
                                  const struct version *versions, size_t count,
                                  struct version_origin **out, struct error *err);
