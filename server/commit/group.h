/* A group of requests that are to share a version, while the committer works on it. For the files
 * of server/commit/ only; it belongs to the table's committer. */
#pragma once

#include "core/commit/plan.h"
#include "server/commit/job.h"
#include "server/table/follower.h"

struct group {
    /* The table. These outlast the group. */
    struct table *table;
    struct follower *follower;
    const struct follower_context *context;

    struct arena *arena; /* the jobs own it too, for their results */
    /* The jobs that still lack a final answer, in their order of arrival. */
    struct commit_job **jobs;
    size_t count;
    struct snapshot snapshot;
    const struct manifest *stand_in; /* for a damaged head (see repair.h), or NULL */
    int64_t seen_ns;  /* when, by the monotonic clock, we last set out to test the snapshot */
    int64_t probe_ns; /* how long that took, if the group has waited since; or INT64_MAX */
    struct inputs *inputs;
    struct commit_plan plan;
};

/* How one step of the committer ended. */
enum outcome {
    OUTCOME_DONE,         /* it did its work */
    OUTCOME_NEEDS_INPUTS, /* core/ has named objects that it must see */
    OUTCOME_NO_VERSION,   /* every job was refused, was a repeat or was a dry run */
    OUTCOME_STALE,        /* the plan rested on an early reading or on an old cleanup horizon */
    OUTCOME_CHECK_CLOCK,  /* a refusal may be due to a cleanup horizon that lies in the future */
    OUTCOME_DEFERRED,     /* another daemon has the lease and goes first */
    OUTCOME_UNSYNCED,     /* a client's file could not be synced, and its input now says so */
    OUTCOME_LOST_RACE,    /* another writer took the version's number */
    OUTCOME_FAILED,       /* the error says why, and whether a write may have landed */
    OUTCOME_COUNT,
};
