/* The broken rules that one judgement has found so far. For core/policy/ alone; one thread. */
#pragma once

#include "core/policy/rules.h"

struct verdict {
    struct arena *arena;
    const struct policy *policy; /* whose rules are being checked: the table's, or a lock's */
    const struct schema *former_schema;
    finding_list *violations, *warnings;
    size_t first_violation; /* those before this one are not ours */
};

struct verdict verdict_begin(struct arena *arena, const struct policy *policy,
                             finding_list *violations, finding_list *warnings);
/* Adds a violation, or a warning if the rule only warns. `field` may be NULL. */
PRINTF_LIKE(4, 5)
void verdict_add(struct verdict *verdict, enum rule rule, const char *field, const char *format,
                 ...);
/* Says `what` of a rule of `policy`, and adds where that rule was set. */
struct finding rule_finding(struct arena *arena, const struct policy *policy, enum rule rule,
                            const char *what);
/* STATUS_POLICY_VIOLATION if there are violations. `what` is the thing refused, such as "append".
 */
MUST_USE enum status verdict_end(const struct verdict *verdict, const char *what,
                                 struct error *err);
