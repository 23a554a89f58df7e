/* The words in which each operation states its row of the conflict matrix. A rule such as
 *
 *     {AFTER(MERGE) | AFTER(PROJECT), RETRY, if_it_made_a_column_required}
 *
 * reads: after a merge or a project that this commit did not see, its author must retry if that
 * version made a column required. The draft's thread. */
#pragma once

#include "core/format/rowset.h"
#include "core/history/change.h"

/* What is known of a merge or a project once its schema has been worked out. */
struct schema_effect {
    bool tightens; /* some field may not be null that could be before */
    bool rewrites; /* it does more than add nullable columns */
};

/* The incoming commit, and one version that its author did not see. */
struct race {
    struct arena *arena;         /* freed after the condition */
    const struct schema *schema; /* the head's */
    const Pb__Transaction *mine, *theirs;
    const struct change *change;
    const rowset *touched; /* by mine */
    struct schema_effect effect;
};

/* Returns what the other version did that is in the way, to end a sentence; or NULL. */
typedef const char *conflict_condition(const struct race *race);

enum conflict_verdict {
    RETRY,   /* redoing the work on the newest version resolves it */
    GIVE_UP, /* it does not */
};

#define AFTER(operation) (1U << OPERATION_##operation)
_Static_assert(OPERATION_UNKNOWN < 32, "a rule has a bit for each operation");

struct conflict_rule {
    uint32_t after; /* the Lance operations of the other version that it applies to */
    enum conflict_verdict verdict;
    conflict_condition *condition;
};

/* The conditions that several operations use. "It" is the other version. */
conflict_condition always;
conflict_condition if_it_touched_the_same_fragment;
/* They share a fragment, and one of them rewrites its columns or the other version removed it. */
conflict_condition if_rows_cannot_be_rebased;
/* They share a fragment, unless the other is a rewrite that keeps order and this only removes rows
 * from it. */
conflict_condition if_rows_cannot_be_followed;
conflict_condition if_it_made_a_column_required;
conflict_condition if_it_set_the_same_config_key;
/* In these, either of the two may be the update_config, or the create_index. */
conflict_condition if_schema_metadata_is_edited;
conflict_condition if_one_replaces_metadata_the_other_edits;
conflict_condition if_the_index_covers_rewritten_fragments;
conflict_condition if_the_index_is_on_replaced_values;

/* For an operation that is worked out on the head, and minds only its being replaced. */
extern const struct conflict_rule conflicts_with_replaced_table[];

/* For conditions: whether the file may hold one of those fields. One that binds by name may hold
 * any. */
bool race_file_may_hold(const Pb__DataFile *file, const int32_t *ids, size_t count);
/* For conditions: the obstacle if two updates of one map (or NULL) have a key in common. */
const char *race_common_key(const struct race *race, const Pb__MapUpdate *a,
                            const Pb__MapUpdate *b);
