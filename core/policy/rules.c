/* The table of rules, and what "tighter" means for each. */
#include "core/policy/rules.h"

#include "core/base/map.h"
#include "core/policy/checks.h"
#include "core/policy/pattern.h"

_Static_assert(OPERATION_UNKNOWN < 32, "denied.operations has a bit for each operation");
_Static_assert(RULE_COUNT < 32, "a rule_set has a bit for each rule");

const char *evolution_name(enum evolution evolution)
{
    static const char *const names[EVOLUTION_COUNT] = {"any", "keep_readers", "keep_writers",
                                                       "keep_both", "frozen"};
    return names[evolution];
}

const char *table_action_name(enum table_action action)
{
    static const char *const names[ACTION_COUNT] = {"drop", "deregister", "rename", "register",
                                                    "delete_versions"};
    return names[action];
}

bool policy_denies(const struct policy *policy, enum table_action action)
{
    return policy != NULL && (policy->denied.actions >> action & 1) != 0;
}

struct upkeep policy_upkeep(const struct policy *policy)
{
    return policy == NULL || policy->upkeep == NULL ? UPKEEP_DEFAULT : *policy->upkeep;
}

static bool locked_as_tight(struct arena *arena, const struct policy *policy,
                            const struct policy *bound)
{
    (void)arena;
    return policy->locked || !bound->locked;
}

static bool evolution_as_tight(struct arena *arena, const struct policy *policy,
                               const struct policy *bound)
{
    (void)arena;
    /* The order of the enum, but neither keep_readers nor keep_writers includes the other. */
    return policy->evolution >= bound->evolution && (policy->evolution != EVOLUTION_KEEP_WRITERS ||
                                                     bound->evolution != EVOLUTION_KEEP_READERS);
}

static bool denied_as_tight(struct arena *arena, const struct policy *policy,
                            const struct policy *bound)
{
    (void)arena;
    uint32_t implied = policy_denies(policy, ACTION_DROP) ? 1U << ACTION_DEREGISTER : 0;
    return (bound->denied.operations & ~policy->denied.operations) == 0 &&
           (bound->denied.actions & ~(policy->denied.actions | implied)) == 0;
}

/* The patterns that share a name, so that comparing two long lists takes linear time. */
struct namesake {
    const struct field_pattern *pattern;
    const struct namesake *next;
};

static void add_namesake(struct arena *arena, struct map *by_name, const char *name,
                         const struct field_pattern *pattern)
{
    struct namesake namesake = {pattern, map_get(by_name, bytes_of_text(name))};
    map_put(arena, by_name, bytes_of_text(name), CLONE(arena, &namesake));
}

static bool required_as_tight(struct arena *arena, const struct policy *policy,
                              const struct policy *bound)
{
    struct map ours = {0};
    for (size_t i = 0; i < policy->required_fields.count; i++)
        add_namesake(arena, &ours, policy->required_fields.items[i].name,
                     &policy->required_fields.items[i]);
    for (size_t i = 0; i < bound->required_fields.count; i++) {
        const struct field_pattern *wanted = &bound->required_fields.items[i];
        const struct namesake *own = map_get(&ours, bytes_of_text(wanted->name));
        while (own != NULL && !pattern_implies(arena, own->pattern, wanted))
            own = own->next;
        if (own == NULL)
            return false;
    }
    return true;
}

static bool data_version_as_tight(struct arena *arena, const struct policy *policy,
                                  const struct policy *bound)
{
    (void)arena;
    return policy->min_data_version >= bound->min_data_version;
}

static bool extensions_as_tight(struct arena *arena, const struct policy *policy,
                                const struct policy *bound)
{
    if (!bound->extensions.limited || !policy->extensions.limited)
        return !bound->extensions.limited;
    struct map theirs = {0};
    for (size_t i = 0; i < bound->extensions.allowed.count; i++)
        add_namesake(arena, &theirs, bound->extensions.allowed.items[i].name,
                     &bound->extensions.allowed.items[i].storage);
    for (size_t i = 0; i < policy->extensions.allowed.count; i++) {
        const struct registered_extension *own = &policy->extensions.allowed.items[i];
        const struct namesake *allowed = map_get(&theirs, bytes_of_text(own->name));
        while (allowed != NULL && !pattern_implies(arena, &own->storage, allowed->pattern))
            allowed = allowed->next;
        if (allowed == NULL)
            return false;
    }
    return true;
}

/* A name is neither empty nor holds a NUL. */
static struct bytes conversion_key(struct arena *arena, const struct allowed_conversion *conversion)
{
    const struct bytes parts[] = {bytes_of_text(conversion->from == NULL ? "" : conversion->from),
                                  {(const uint8_t *)"", 1},
                                  bytes_of_text(conversion->to == NULL ? "" : conversion->to)};
    return bytes_join(arena, parts, ARRAY_LEN(parts));
}

static bool conversions_as_tight(struct arena *arena, const struct policy *policy,
                                 const struct policy *bound)
{
    if (!bound->conversions.limited || !policy->conversions.limited)
        return !bound->conversions.limited;
    struct map theirs = {0};
    for (size_t i = 0; i < bound->conversions.allowed.count; i++)
        map_put(arena, &theirs, conversion_key(arena, &bound->conversions.allowed.items[i]),
                &bound->conversions.allowed.items[i]);
    for (size_t i = 0; i < policy->conversions.allowed.count; i++) {
        if (map_get(&theirs, conversion_key(arena, &policy->conversions.allowed.items[i])) == NULL)
            return false;
    }
    return true;
}

static bool input_schema_as_tight(struct arena *arena, const struct policy *policy,
                                  const struct policy *bound)
{
    (void)arena;
    return policy->requires_input_schema || !bound->requires_input_schema;
}

/* Rows that differ in some of the bound's columns differ in all of them taken together. */
static bool unique_key_as_tight(struct arena *arena, const struct policy *policy,
                                const struct policy *bound)
{
    (void)arena;
    const text_list *own = &policy->unique_key, *wider = &bound->unique_key;
    size_t shared = 0;
    for (size_t i = 0; i < own->count; i++) {
        for (size_t j = 0; j < wider->count; j++)
            shared += text_equal(own->items[i], wider->items[j]);
    }
    return wider->count == 0 || (own->count > 0 && shared == own->count);
}

/* Its own setting may leave that to a lock above it. */
static bool denies_deleting_versions(const struct policy *policy)
{
    while (!policy_denies(policy, ACTION_DELETE_VERSIONS) &&
           (policy->lock_adds & RULE_BIT(RULE_DENY_OPERATIONS)) != 0)
        policy = policy->lock;
    return policy_denies(policy, ACTION_DELETE_VERSIONS);
}

/* Tighter keeps more. A policy that is silent on retention leaves the choice to those below it,
 * unless it denies deleting versions, which a retention rule would have the daemon do. */
static bool retention_as_tight(struct arena *arena, const struct policy *policy,
                               const struct policy *bound)
{
    (void)arena;
    const struct retention *own = policy->retention, *least = bound->retention;
    if (own == NULL)
        return true;
    if (least == NULL)
        return bound->sources[RULE_RETENTION].id == NULL && !denies_deleting_versions(bound);
    return own->older_than_ms >= least->older_than_ms &&
           own->keep_versions >= least->keep_versions && own->grace_ms >= least->grace_ms &&
           own->readers_ms >= least->readers_ms;
}

static bool keep_dropped_as_tight(struct arena *arena, const struct policy *policy,
                                  const struct policy *bound)
{
    (void)arena;
    return policy->keep_dropped_ms >= bound->keep_dropped_ms;
}

/* Tighter does more. A policy that is silent on upkeep leaves the choice to those below it. */
static bool upkeep_as_tight(struct arena *arena, const struct policy *policy,
                            const struct policy *bound)
{
    (void)arena;
    const struct upkeep own = policy_upkeep(policy), *least = bound->upkeep;
    if (least == NULL || least->off)
        return true;
    return !own.off && own.target_rows >= least->target_rows &&
           own.target_bytes >= least->target_bytes &&
           own.small_fragments <= least->small_fragments &&
           own.deleted_percent <= least->deleted_percent &&
           own.unindexed_rows <= least->unindexed_rows && own.idle_ms <= least->idle_ms;
}

#define VALUE(member) offsetof(struct policy, member), sizeof(((struct policy *)NULL)->member)

const struct rule_kind rule_kinds[RULE_COUNT] = {
    [RULE_MODE] = {"mode", VALUE(warn_only), .as_tight = NULL},
    [RULE_TRIAL] = {"trial", VALUE(on_trial), .as_tight = NULL},
    [RULE_LOCKED] = {"locked", VALUE(locked), .as_tight = locked_as_tight},
    [RULE_EVOLUTION] = {"evolution", VALUE(evolution), evolution_as_tight, check_evolution,
                        .can_warn = true, .about_state = true},
    [RULE_DENY_OPERATIONS] = {"deny_operations", VALUE(denied), denied_as_tight, check_denied,
                              .can_warn = true},
    [RULE_REQUIRED_FIELDS] = {"required_fields", VALUE(required_fields), required_as_tight,
                              check_required_fields, .can_warn = true, .about_state = true},
    [RULE_MIN_DATA_VERSION] = {"min_data_version", VALUE(min_data_version), data_version_as_tight,
                               check_data_version, .can_warn = true, .about_state = true},
    [RULE_EXTENSION_TYPES] = {"extension_types", VALUE(extensions), extensions_as_tight,
                              check_extension_types, .can_warn = true, .about_state = true},
    [RULE_ALLOWED_CONVERSIONS] = {"allowed_conversions", VALUE(conversions), conversions_as_tight,
                                  check_conversions, .can_warn = true},
    [RULE_REQUIRE_INPUT_SCHEMA] = {"require_input_schema", VALUE(requires_input_schema),
                                   input_schema_as_tight, check_input_schema, .can_warn = true},
    [RULE_UNIQUE_KEY] = {"unique_key", VALUE(unique_key), unique_key_as_tight, check_unique_key,
                         .can_warn = true, .about_state = true},
    [RULE_RETENTION] = {"retention", VALUE(retention), retention_as_tight, .can_warn = true},
    [RULE_KEEP_DROPPED] = {"keep_dropped", VALUE(keep_dropped_ms),
                           .as_tight = keep_dropped_as_tight},
    [RULE_UPKEEP] = {"upkeep", VALUE(upkeep), .as_tight = upkeep_as_tight},
};
