/* A lock binds at two moments. policy_check_setting refuses a policy that would loosen it. But a
 * looser policy can be there all the same: it may be older than the lock, or have raced with it, or
 * have come along in a rename. So policy_inherit also lets the lock overrule it. */
#include "core/policy/inherit.h"

#include "core/policy/verdict.h"

#include <assert.h>
#include <string.h>

static const struct policy no_rules;
/* The loosest setting of each rule. */
static const struct retention keep_nothing;
static const struct upkeep no_upkeep = {.off = true};
static const struct policy loosest = {.retention = &keep_nothing, .upkeep = &no_upkeep};

static bool sets(const struct policy *policy, enum rule rule)
{
    return policy->sources[rule].id != NULL;
}

static void take_rule(struct policy *policy, const struct policy *from, enum rule rule)
{
    const struct rule_kind *kind = &rule_kinds[rule];
    memcpy((char *)policy + kind->offset, (const char *)from + kind->offset, kind->size);
    policy->sources[rule] = from->sources[rule];
}

static bool value_as_tight(struct arena *arena, const struct policy *first,
                           const struct policy *second, enum rule rule)
{
    return rule_kinds[rule].as_tight == NULL || rule_kinds[rule].as_tight(arena, first, second);
}

/* Not so of a rule that is unset, or of a setting such as "evolution": "any". */
static bool asks_anything(struct arena *arena, const struct policy *policy, enum rule rule)
{
    return !value_as_tight(arena, &loosest, policy, rule);
}

static bool stops_enforcing(struct arena *arena, const struct policy *policy,
                            const struct policy *bound, enum rule rule)
{
    return rule_warns(policy, rule) && !rule_warns(bound, rule) && sets(bound, rule) &&
           asks_anything(arena, bound, rule);
}

static bool as_tight(struct arena *arena, const struct policy *policy, const struct policy *bound,
                     enum rule rule)
{
    return value_as_tight(arena, policy, bound, rule) &&
           !stops_enforcing(arena, policy, bound, rule);
}

static const struct policy *lock_below(const struct policy *above)
{
    return above->is_lock ? above : above->lock;
}

static struct policy nearest_wins(const struct policy *above, const struct policy *own)
{
    assert(own->owner.id != NULL && own->lock == NULL);
    struct policy policy = *above;
    rule_set inherited_trials = above->on_trial, can_warn = 0;
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        can_warn |= rule_kinds[rule].can_warn ? RULE_BIT(rule) : 0;
        if (sets(own, rule)) {
            take_rule(&policy, own, rule);
            inherited_trials &= ~RULE_BIT(rule); /* it was the setting above that was on trial */
        }
    }
    policy.on_trial = inherited_trials | own->on_trial;
    policy.warning = policy.warn_only ? can_warn : policy.on_trial;
    policy.owner = own->owner;
    policy.is_lock = own->locked;
    policy.lock = lock_below(above);
    policy.lock_adds = 0;
    return policy;
}

struct policy *policy_inherit(struct arena *arena, const struct policy *above,
                              const struct policy *own)
{
    struct policy policy = nearest_wins(above != NULL ? above : &no_rules, own);
    const struct policy *lock = policy.lock;
    for (enum rule rule = 0; lock != NULL && rule < RULE_COUNT; rule++) {
        rule_set bit = RULE_BIT(rule);
        /* A lock that was itself below a lock may lean on that one for this rule. */
        if (as_tight(arena, &policy, lock, rule)) {
            policy.lock_adds |= lock->lock_adds & bit;
        } else if (rule_kinds[rule].check == NULL || as_tight(arena, lock, &policy, rule)) {
            take_rule(&policy, lock, rule);
            policy.warning = (policy.warning & ~bit) | (lock->warning & bit);
            policy.on_trial = (policy.on_trial & ~bit) | (lock->on_trial & bit);
            policy.lock_adds |= lock->lock_adds & bit;
        } else {
            policy.lock_adds |= bit; /* each refuses something that the other allows */
        }
    }
    return CLONE(arena, &policy);
}

/* What `own` does to the rule as `bound` has it, or NULL if it does not loosen it. `policy` is the
 * result of the nearest settings. */
static const char *loosening(struct arena *arena, const struct policy *own,
                             const struct policy *policy, const struct policy *bound,
                             enum rule rule)
{
    if (sets(own, rule) && !value_as_tight(arena, policy, bound, rule))
        return "loosens";
    bool tried = (own->on_trial & RULE_BIT(rule)) != 0;
    if ((!own->warn_only && !tried) || !stops_enforcing(arena, policy, bound, rule))
        return NULL;
    /* Trying out a tighter setting is no loosening where a lock goes on enforcing its own. */
    bool tries_tighter = tried && !own->warn_only && bound->is_lock && sets(own, rule) &&
                         !value_as_tight(arena, bound, policy, rule);
    return tries_tighter    ? NULL
           : own->warn_only ? "stops enforcing, by its mode,"
                            : "stops enforcing, by its trial,";
}

enum status policy_check_setting(struct arena *arena, const struct policy *above,
                                 const struct policy *own, finding_list *violations,
                                 finding_list *warnings, struct error *err)
{
    if (above == NULL)
        return STATUS_OK;
    struct policy policy = nearest_wins(above, own);
    struct verdict verdict = verdict_begin(arena, &policy, violations, warnings);
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        const struct policy *lock = policy.lock;
        const char *how = NULL;
        while (lock != NULL && (how = loosening(arena, own, &policy, lock, rule)) == NULL)
            lock = lock->lock;
        if (lock != NULL)
            LIST_PUSH(arena, violations,
                      rule_finding(arena, lock, rule,
                                   arena_printf(arena, "it %s a rule that namespace %s has locked",
                                                how, lock->owner.id)));
        else if ((how = loosening(arena, own, &policy, above, rule)) != NULL)
            LIST_PUSH(arena, warnings,
                      rule_finding(arena, above, rule,
                                   arena_printf(arena, "this policy %s an inherited rule", how)));
    }
    return verdict_end(&verdict, "policy", err);
}

static bool some_lock_as_tight(struct arena *arena, const struct policy *lock,
                               const struct policy *bound, enum rule rule)
{
    for (; lock != NULL; lock = lock->lock) {
        /* A lock that is silent on a rule leaves the table free to set it as it likes. */
        if (asks_anything(arena, lock, rule) && as_tight(arena, lock, bound, rule))
            return true;
    }
    return false;
}

enum status policy_check_move(struct arena *arena, const struct policy *policy,
                              const struct policy *next, finding_list *violations,
                              struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, NULL);
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (rule == RULE_LOCKED)
            continue;
        for (const struct policy *lock = policy->lock; lock != NULL; lock = lock->lock) {
            if (!asks_anything(arena, lock, rule) ||
                some_lock_as_tight(arena, next == NULL ? NULL : next->lock, lock, rule))
                continue;
            LIST_PUSH(
                arena, violations,
                rule_finding(
                    arena, lock, rule,
                    arena_printf(arena, "the table would leave a rule that namespace %s has locked",
                                 lock->owner.id)));
            break;
        }
    }
    return verdict_end(&verdict, "new name", err);
}
