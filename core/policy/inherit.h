/* How the policies of nested namespaces and a table combine. Any thread; results live in the arena,
 * and borrow the arguments. */
#pragma once

#include "core/policy/rules.h"

/* The rules in force where `own` is set, given those in force just above (NULL at the root).
 * The nearest setting of a rule wins, except that whatever a lock above refuses stays refused. */
struct policy *policy_inherit(struct arena *arena, const struct policy *above,
                              const struct policy *own);

/* For `own` as it is about to be set. To loosen a locked rule is a violation, and to loosen any
 * other inherited rule is a warning. Reports as policy_check does. */
MUST_USE enum status policy_check_setting(struct arena *arena, const struct policy *above,
                                          const struct policy *own, finding_list *violations,
                                          finding_list *warnings, struct error *err);

/* Whether a table may move from under `policy` to under `next`; either may be NULL. It may if the
 * new name is locked at least as tightly as the old. */
MUST_USE enum status policy_check_move(struct arena *arena, const struct policy *policy,
                                       const struct policy *next, finding_list *violations,
                                       struct error *err);
