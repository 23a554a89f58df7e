/* How quick a version is to read, and which upkeep would make it quicker, judging by its manifest
 * alone. Results live in the arena. Any thread. */
#pragma once

#include "core/format/manifest.h"
#include "core/maintenance/tiers.h"
#include "core/policy/policy.h"

enum work { WORK_COMPACT, WORK_REMOVE_DELETED, WORK_INDEX, WORK_COUNT };

/* Such as "remove_deleted". */
const char *work_name(enum work work);
#define WORK_BIT(work) (1U << (work))

/* One new segment for an index. It has either fragments or segments. */
struct index_job {
    const char *name;
    u64_list fragment_ids; /* that the index lacks */
    text_list segments;    /* the uuids of those that it replaces */
    bool is_large;
};

struct due {
    unsigned work; /* of WORK_BIT */
    bool has_small_jobs, has_large_jobs;
};

struct upkeep_plan {
    struct due due;
    compaction_job_list compactions;
    LIST(struct index_job) index_jobs;
};

struct index_health {
    const char *name;
    uint64_t segments, unindexed_rows;
};

struct health_counts {
    uint64_t fragments, small_fragments, rows, deleted_rows, data_bytes;
    uint64_t unindexed_rows; /* of the index that lacks the most */
};

struct health {
    struct health_counts counts;
    LIST(struct index_health) indices; /* their names borrow from the manifest */
    struct upkeep_plan busy, idle;     /* before `idle_ns`, and from then on */
    int64_t idle_ns;
    const char *obstacle; /* why no worker could do anything; or NULL */
};

/* `policy` may be NULL. */
MUST_USE enum status health_of(struct arena *arena, const struct manifest *version,
                               const struct policy *policy, struct health *out, struct error *err);
