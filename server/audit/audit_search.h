/* Pages of the audit log. Any thread; the call blocks on storage. */
#pragma once

#include "server/audit/audit_log.h"

/* An event's position is its segment's number times audit_segment_events_max, plus its index. */
struct audit_search {
    /* Each of these may be NULL. A namespace stands for itself and all below it. */
    const char *table, *namespace_id, *outcome, *caller, *action;
    const char *table_name; /* the last part of a table's id */
    int64_t since_ns, until_ns;
    bool (*visible)(void *context, struct arena *scratch, const Pb__AuditEvent *event);
    void *context;

    bool oldest_first;
    uint64_t position; /* start here, or newest first just before here */
    size_t limit;
};

struct audit_hit {
    uint64_t position;
    const Pb__AuditEvent *event;
};

struct audit_page {
    LIST(struct audit_hit) hits;
    bool more;     /* the search stopped early; a page can be short even so */
    uint64_t next; /* the `position` that goes on from here */
    uint64_t end;  /* the number of the log's next segment */
};

MUST_USE enum status audit_search(struct audit_log *log, struct arena *arena,
                                  const struct audit_search *search, struct audit_page *out,
                                  struct error *err);
