/* Whether the audit log already has a version. Any thread. */
#pragma once

#include "server/audit/audit_log.h"

/* A version to look for in the log. */
struct audit_probe {
    const Pb__AuditEvent *event;
    bool logged, logged_with_authors; /* the answer */
};

/* Searches the segments before `end`, or of those only the ones that hold corrections. */
MUST_USE enum status audit_probe_log(struct audit_log *log, uint64_t end, bool corrections_only,
                                     struct audit_probe *probes, size_t count, struct error *err);
