/* The blocks of the audit log, as bytes and back. Results live in the arena; any thread. */
#pragma once

#include "core/wire/wire.h"
#include "proto/audit.pb-c.h"

enum {
    AUDIT_FORMAT = 1,
    audit_fanout = 64,
    /* Hashes this short bound an index, however many names a flood of refusals invents. */
    audit_term_count = 1 << 18,
    audit_segment_events_max = 1 << 20,
};

#define OUTCOME_ACCEPTED "accepted"
#define OUTCOME_REFUSED "refused"
#define OUTCOME_WARNED "warned"
#define OUTCOME_OUTSIDE "outside"

typedef LIST(Pb__AuditEvent *) audit_event_list;

/* Stored, so never renumbered. */
enum audit_term_kind {
    TERM_OBJECT = 1,
    TERM_UNDER = 2, /* a namespace, for itself and all below it */
    TERM_OUTCOME = 3,
    TERM_CALLER = 4,
    TERM_ACTION = 5,
    TERM_OBJECT_REFUSED = 6,
    TERM_CORRECTION = 7, /* names the authors of a version that an earlier segment calls outside */
};

uint32_t audit_term(enum audit_term_kind kind, struct bytes value);
/* Tells a version from every other; odd unless the event says that it came from outside. */
uint64_t audit_version_key(const Pb__AuditEvent *event);

/* `events` is not empty. */
struct bytes audit_segment_encode(struct arena *arena, const audit_event_list *events,
                                  bool has_correction);
MUST_USE enum status audit_segment_events(struct arena *arena, const Pb__AuditBlock *segment,
                                          Pb__AuditEvents **out, struct error *err);
/* Checks the format and the sizes of the arrays. */
MUST_USE enum status audit_block_parse(struct arena *arena, struct bytes bytes, bool is_index,
                                       Pb__AuditBlock **out, struct error *err);

/* An index while it is being built. */
struct audit_index {
    uint64_t masks[audit_term_count];
    uint8_t spans[audit_fanout * 16];
    int64_t written_ns;
};

void audit_index_add(struct audit_index *index, unsigned position, const Pb__AuditBlock *child);
struct bytes audit_index_encode(struct arena *arena, const struct audit_index *index);

/* What a search needs of a segment. */
struct audit_sieve {
    LIST(uint32_t) terms; /* all of them */
    int64_t since_ns, until_ns;
    u64_list times_ns; /* ascending; unless empty, its events span one of these */
};

/* A bit for each child that may hold a match; for a segment, just bit 0. */
uint64_t audit_block_sift(const Pb__AuditBlock *block, const struct audit_sieve *sieve);
