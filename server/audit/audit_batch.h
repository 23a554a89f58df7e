/* Audit events on their way to the log. A batch belongs to one thread at a time. */
#pragma once

#include "server/audit/audit.h"
#include "server/audit/audit_log.h"

struct audit_batch;

struct audit_batch *audit_batch_new(void);
/* Accepts NULL. */
void audit_batch_free(struct audit_batch *batch);
size_t audit_batch_bytes(const struct audit_batch *batch);

/* These copy what they keep, cutting long text short. */
void audit_batch_add_event(struct audit_batch *batch, const struct audit_event *event);
void audit_batch_add_version(struct audit_batch *batch, const char *table, const char *uid,
                             const char *branch, const struct change *change,
                             const struct version_origin *origin);

/* Appends the batch, less the versions that the log has already. Add nothing afterwards. After a
 * failure, another call goes on where this one stopped. */
MUST_USE enum status audit_batch_store(struct audit_batch *batch, struct audit_log *log,
                                       struct error *err);
