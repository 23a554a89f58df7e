/* Whether a stored version is what a commit would have left. The check comes in parts, so that the
 * caller can fetch for many at once, and pass over those that an earlier version had too.
 *
 * Each call returns STATUS_OK, STATUS_NEEDS_INPUTS, a status for which soundness_is_fault holds, or
 * why it could not tell. One thread. */
#pragma once

#include "core/commit/assignment/state.h"
#include "core/format/index_list.h"

struct inspection {
    struct inputs *inputs; /* its arena is worked in */
    const char *location;
    const struct manifest *version;
    /* Which fragment each data file was last seen in, across versions. */
    struct arena *lasting;
    struct map *holders;
};

bool soundness_is_fault(enum status status);
/* A hash of all in a version, outside the fragment itself, that decides if a fragment is sound. */
uint64_t soundness_context(struct arena *arena, const struct manifest *version);

/* Flags, schema and counters. Reads nothing. The other parts mean nothing unless this passes. */
MUST_USE enum status soundness_of_header(struct arena *arena, const struct manifest *version,
                                         struct error *err);
/* Its data files' footers, its deletion file and its row ids. */
MUST_USE enum status soundness_of_fragment(const struct inspection *inspection,
                                           const struct fragment_entry *entry, struct error *err);

/* The indices of one version, while they are checked one after another. */
struct coverage_check {
    struct arena *arena;
    const struct manifest *version;
    struct index_list indices;
    struct map covered; /* by name: the fragments of the segments so far */
};

struct coverage_check soundness_coverage_begin(struct arena *arena, const struct manifest *version);
/* An index's fields and coverage. Reads nothing. */
MUST_USE enum status soundness_of_coverage(struct coverage_check *check, const Pb__Index *index,
                                           struct error *err);
MUST_USE enum status soundness_of_index_files(const struct inspection *inspection,
                                              const Pb__Index *index, struct error *err);
/* Loads a tracked field's root, whose entries are then checked one by one. */
MUST_USE enum status soundness_of_root(const struct inspection *inspection,
                                       const Pb__AssignmentState *tracked, struct state *out,
                                       struct error *err);
MUST_USE enum status soundness_of_entry(const struct inspection *inspection,
                                        const struct state *state, const struct state_entry *entry,
                                        struct error *err);
