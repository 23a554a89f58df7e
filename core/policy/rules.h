/* The rules that a policy is made of, for whoever builds one. Plain values in an arena. */
#pragma once

#include "core/base/choice.h"
#include "core/history/retention.h"
#include "core/policy/policy.h"
#include "core/policy/upkeep.h"

/* A new rule is a member of `struct policy`, a row in rules.c and a reader in api/policy_json.c.
 * Inheritance, locks and trials follow from the row. */
enum rule {
    RULE_MODE,
    RULE_TRIAL,
    RULE_LOCKED,
    RULE_EVOLUTION,
    RULE_DENY_OPERATIONS,
    RULE_REQUIRED_FIELDS,
    RULE_MIN_DATA_VERSION,
    RULE_EXTENSION_TYPES,
    RULE_ALLOWED_CONVERSIONS,
    RULE_REQUIRE_INPUT_SCHEMA,
    RULE_UNIQUE_KEY,
    RULE_RETENTION,
    RULE_KEEP_DROPPED,
    RULE_UPKEEP,
    RULE_COUNT,
};

/* A bit for each `enum rule`. */
typedef uint32_t rule_set;
#define RULE_BIT(rule) ((rule_set)1 << (rule))

enum evolution {
    EVOLUTION_ANY,
    EVOLUTION_KEEP_READERS,
    EVOLUTION_KEEP_WRITERS,
    EVOLUTION_KEEP_BOTH,
    EVOLUTION_FROZEN,
    EVOLUTION_COUNT,
};

/* What a field must look like. A part that is NULL or empty asks for nothing. */
struct field_pattern {
    const char *name; /* a path at the top of a pattern, and a plain name below */
    const char *type; /* any layout of the same semantic type matches */
    const char *extension;
    enum choice nullable;
    const struct field_pattern *children;
    size_t child_count;
};

/* One way to store an extension type; a type may be registered several times. */
struct registered_extension {
    const char *name;
    struct field_pattern storage;
};

/* By extension name; NULL stands for no extension. */
struct allowed_conversion {
    const char *from, *to;
};

struct rule_source {
    const char *id; /* of the namespace or table that set the rule; NULL if none did */
    bool is_table;
};

/* The rules that one namespace or table sets or, after policy_inherit, all those in force there.
 * All zeros allows everything. */
struct policy {
    struct rule_source owner;
    struct rule_source sources[RULE_COUNT];

    bool warn_only;
    rule_set on_trial;
    bool locked;
    enum evolution evolution;
    struct {
        uint32_t operations; /* bit `enum operation` */
        uint32_t actions;    /* bit `enum table_action` */
    } denied;
    LIST(struct field_pattern) required_fields;
    enum data_version min_data_version;
    struct {
        bool limited;
        LIST(struct registered_extension) allowed;
    } extensions;
    struct {
        bool limited;
        LIST(struct allowed_conversion) allowed;
    } conversions;
    bool requires_input_schema;
    text_list unique_key;              /* top-level names; empty for none */
    const struct retention *retention; /* NULL keeps every version */
    uint64_t keep_dropped_ms;
    const struct upkeep *upkeep; /* NULL for the defaults */

    /* policy_inherit works out these four. */
    rule_set warning;          /* the rules that only warn, by the mode or on trial */
    bool is_lock;              /* the owner itself says "locked" */
    const struct policy *lock; /* in force at the nearest locked namespace above, or NULL */
    rule_set lock_adds;        /* the rules in which `lock` refuses something that this allows */

    /* The last schema of the table that had this name before, or NULL. */
    const struct schema *former_schema;
};

struct verdict;

struct rule_kind {
    const char *name;    /* in JSON */
    size_t offset, size; /* of its value in `struct policy` */
    /* Whether the value in `policy` is at least as tight as the one in `bound`. NULL for what only
     * says how other rules apply. */
    bool (*as_tight)(struct arena *arena, const struct policy *policy, const struct policy *bound);
    /* Reports how a commit breaks it. NULL for a rule that tells the daemon what to do instead. */
    void (*check)(struct verdict *verdict, const struct policy_subject *subject);
    bool can_warn;    /* whether "mode" and "trial" apply to it */
    bool about_state; /* it is about what a table is, however the table came to be */
};

extern const struct rule_kind rule_kinds[RULE_COUNT];

static inline const char *rule_name(enum rule rule)
{
    return rule_kinds[rule].name;
}

static inline bool rule_warns(const struct policy *policy, enum rule rule)
{
    return (policy->warning & RULE_BIT(rule)) != 0;
}

const char *evolution_name(enum evolution evolution);
/* These accept NULL. */
bool policy_denies(const struct policy *policy, enum table_action action);
struct upkeep policy_upkeep(const struct policy *policy);
