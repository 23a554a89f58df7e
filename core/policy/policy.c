/* A table is judged by the rules in force for it, and then by each lock above it in those rules in
 * which the lock refuses more. */
#include "core/policy/policy.h"

#include "core/format/features.h"
#include "core/policy/checks.h"

/* The next policy that has something to add on `rule`, or NULL. */
static const struct policy *next_judge(const struct policy *policy, enum rule rule)
{
    return (policy->lock_adds & RULE_BIT(rule)) != 0 ? policy->lock : NULL;
}

static void run_check(const struct verdict *verdict, enum rule rule, rule_check *check,
                      const struct policy_subject *subject)
{
    for (struct verdict each = *verdict; each.policy != NULL;
         each.policy = next_judge(each.policy, rule))
        check(&each, subject);
}

unique_key_list policy_unique_keys(struct arena *arena, const struct policy *policy)
{
    unique_key_list keys = {0};
    for (; policy != NULL; policy = next_judge(policy, RULE_UNIQUE_KEY)) {
        if (policy->unique_key.count > 0)
            LIST_PUSH(arena, &keys,
                      (struct unique_key){.columns = &policy->unique_key,
                                          .is_enforced = !rule_warns(policy, RULE_UNIQUE_KEY)});
    }
    return keys;
}

enum status policy_check(struct arena *arena, const struct policy *policy,
                         const struct policy_subject *subject, finding_list *violations,
                         finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    /* A denied operation comes first, because no change to the request can mend it. */
    run_check(&verdict, RULE_DENY_OPERATIONS, check_denied, subject);
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (rule != RULE_DENY_OPERATIONS && rule_kinds[rule].check != NULL)
            run_check(&verdict, rule, rule_kinds[rule].check, subject);
    }
    return verdict_end(&verdict, operation_name(subject->operation), err);
}

static bool denies_drop(const struct policy *policy, bool warning_will_do)
{
    for (; policy != NULL; policy = next_judge(policy, RULE_DENY_OPERATIONS)) {
        if (policy_denies(policy, ACTION_DROP) &&
            (warning_will_do || !rule_warns(policy, RULE_DENY_OPERATIONS)))
            return true;
    }
    return false;
}

enum status policy_check_action(struct arena *arena, const struct policy *policy,
                                enum table_action action, const struct policy *next,
                                finding_list *violations, finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    const enum rule rule = RULE_DENY_OPERATIONS;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    for (; policy != NULL; policy = next_judge(policy, rule)) {
        verdict.policy = policy;
        if (policy_denies(policy, action))
            verdict_add(&verdict, rule, NULL, "%s is denied", table_action_name(action));
        else if (policy_denies(policy, ACTION_DROP) && action == ACTION_DEREGISTER)
            verdict_add(&verdict, rule, NULL, "drop is denied, and deregister with it");
        else if (policy_denies(policy, ACTION_DROP) && action == ACTION_RENAME &&
                 !denies_drop(next, rule_warns(policy, rule)))
            verdict_add(&verdict, rule, NULL,
                        "drop is denied, and would not be under the new name");
    }
    return verdict_end(&verdict, table_action_name(action), err);
}

/* The table as if one commit had made it. */
static struct policy_subject subject_of(const struct manifest *head)
{
    return (struct policy_subject){
        .operation = OPERATION_CREATE,
        .after = head->schema,
        .semantic = (features_of(head->header) & FEATURE_SEMANTIC_TYPES) != 0,
        .oldest_new_data = head->data_version,
        .config_after = ENTRIES(head->header, config),
    };
}

static void check_state(const struct verdict *verdict, const struct policy_subject *subject)
{
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (rule_kinds[rule].about_state)
            run_check(verdict, rule, rule_kinds[rule].check, subject);
    }
}

enum status policy_check_arrival(struct arena *arena, const struct policy *policy,
                                 const struct manifest *head, finding_list *violations,
                                 finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    struct policy_subject subject = subject_of(head);
    check_state(&verdict, &subject);
    return verdict_end(&verdict, "table under that name", err);
}

finding_list policy_faults(struct arena *arena, const struct policy *policy,
                           const struct manifest *head)
{
    finding_list faults = {0};
    if (policy == NULL)
        return faults;
    struct verdict verdict = verdict_begin(arena, policy, &faults, &faults);
    verdict.former_schema = NULL;
    struct policy_subject subject = subject_of(head);
    check_state(&verdict, &subject);
    run_check(&verdict, RULE_DENY_OPERATIONS, check_auto_cleanup, &subject);
    return faults;
}

finding_list policy_judge_version(struct arena *arena, const struct policy *policy,
                                  const struct manifest *before, const struct manifest *after,
                                  const Pb__Transaction *transaction)
{
    struct policy_subject subject = subject_of(after);
    enum operation operation = subject.operation =
        transaction == NULL ? OPERATION_UNKNOWN : operation_of(transaction);
    diff_list changes = schema_diff(arena, before->schema, after->schema,
                                    operation != OPERATION_OVERWRITE, subject.semantic);
    subject.before = before->schema;
    subject.schema_changes = &changes;
    subject.config_before = ENTRIES(before->header, config);
    /* The files themselves are not read. Lance writes them in the table's own format. */
    subject.writes_values = operation == OPERATION_APPEND || operation == OPERATION_UPDATE ||
                            operation == OPERATION_REPLACEMENT ||
                            operation == OPERATION_OVERWRITE || operation == OPERATION_REWRITE;
    if (!subject.writes_values)
        subject.oldest_new_data = DATA_UNKNOWN;
    bool adds_rows = operation == OPERATION_APPEND || operation == OPERATION_OVERWRITE ||
                     operation == OPERATION_RESTORE ||
                     (operation == OPERATION_UPDATE && transaction->update->n_new_fragments > 0);
    subject.unique_keys = policy_unique_keys(arena, policy);
    for (size_t i = 0; adds_rows && i < subject.unique_keys.count; i++)
        subject.unique_keys.items[i].fault = "the keys of its rows were not checked";
    finding_list broken = {0};
    struct error ignored;
    (void)!policy_check(arena, policy, &subject, &broken, &broken, &ignored);
    return broken;
}
