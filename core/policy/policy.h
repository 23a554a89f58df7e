/* What a team allows to happen to a table. A policy is immutable once built; any thread. */
#pragma once

#include "core/format/manifest.h"
#include "core/history/operation.h"
#include "core/schema/diff.h"

/* The rules in force for one table, with where each was set. */
struct policy;

/* Columns in which no two live rows may have the same values. */
struct unique_key {
    const text_list *columns; /* borrowed from the policy */
    bool is_enforced;         /* or else the rule only warns */
    const char *fault;        /* in a subject: why the commit may break the rule, or NULL */
};

typedef LIST(struct unique_key) unique_key_list;

/* The table's own key, and those that locks above it add. Accepts NULL. */
unique_key_list policy_unique_keys(struct arena *arena, const struct policy *policy);

/* A commit as policy sees it, after every other rule has passed. */
struct policy_subject {
    enum operation operation;
    const struct schema *before; /* NULL for a new table */
    const struct schema *after;
    const diff_list *schema_changes;
    bool semantic;                     /* whether types compare semantically */
    enum data_version oldest_new_data; /* of its new files, and of a new default; or DATA_UNKNOWN */
    bool writes_values;                /* it brings data files */
    bool declares_input;               /* it says what schema they were written from */
    Pb__Conversion *const *conversions;
    size_t conversion_count;
    struct entries config_before, config_after; /* the table's configuration */
    unique_key_list unique_keys;
};

/* Adds every broken rule to `violations`, or if it only warns to `warnings`, and returns
 * STATUS_POLICY_VIOLATION, with a message that stands alone, if there are violations. A NULL
 * policy allows everything. */
MUST_USE enum status policy_check(struct arena *arena, const struct policy *policy,
                                  const struct policy_subject *subject, finding_list *violations,
                                  finding_list *warnings, struct error *err);

/* What can happen to a table without a commit. */
enum table_action {
    ACTION_DROP,
    ACTION_DEREGISTER,
    ACTION_RENAME,
    ACTION_REGISTER,
    ACTION_DELETE_VERSIONS,
    ACTION_COUNT,
};

/* The name in a policy. */
const char *table_action_name(enum table_action action);

/* These report as policy_check does. The first is for the table that `action` is done to, and
 * `next` is the policy that a renamed table will be under. The second is for the name that a
 * table is registered or renamed to, with `head` as its newest version. */
MUST_USE enum status policy_check_action(struct arena *arena, const struct policy *policy,
                                         enum table_action action, const struct policy *next,
                                         finding_list *violations, finding_list *warnings,
                                         struct error *err);
MUST_USE enum status policy_check_arrival(struct arena *arena, const struct policy *policy,
                                          const struct manifest *head, finding_list *violations,
                                          finding_list *warnings, struct error *err);
/* The rules that the table breaks as it stands, whether they refuse or only warn. */
finding_list policy_faults(struct arena *arena, const struct policy *policy,
                           const struct manifest *head);
/* The same for the commit that made `after` from `before`. `transaction` may be NULL. */
finding_list policy_judge_version(struct arena *arena, const struct policy *policy,
                                  const struct manifest *before, const struct manifest *after,
                                  const Pb__Transaction *transaction);
