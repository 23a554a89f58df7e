/* The commits that make a table match its definition. Each is judged by the code that judges a real
 * commit, on the version that the one before it would make, and nothing is written. Blocks on
 * storage; results live in the arena; one thread. */
#pragma once

#include "api/definition_json.h"
#include "server/table/tables.h"

struct step {
    struct commit_request request; /* its read_version is the one that was planned on */
    const struct schema *after;
};

struct steps {
    /* The caller fills in this paragraph. */
    const struct definition *definition;
    const struct table_state *table;
    const struct policy *policy; /* or NULL */
    const char *branch;          /* NULL for main */
    unsigned features;           /* that the client named */

    LIST(struct step) commits;
    const struct manifest *result; /* the table after them */
    diff_list schema_changes;
    text_list other_changes; /* in words */
    text_list losses;        /* the fields whose values or assignment state would be lost */
    finding_list warnings, violations;
};

/* After a refusal, the changes that were found by then are filled in all the same. */
MUST_USE enum status steps_plan(struct arena *arena, struct steps *steps, struct error *err);
