/* The rules that a policy is made of, for whoever builds one. Plain values in an arena. */
#pragma once

#include "core/base/choice.h"
#include "core/history/retention.h"
#include "core/policy/policy.h"

enum rule {
    RULE_MODE,
    RULE_EVOLUTION,
    RULE_DENY_OPERATIONS,
    RULE_REQUIRED_FIELDS,
    RULE_MIN_DATA_VERSION,
    RULE_EXTENSION_TYPES,
    RULE_ALLOWED_CONVERSIONS,
    RULE_REQUIRE_INPUT_SCHEMA,
    RULE_RETENTION,
    RULE_COUNT,
};

enum evolution {
    EVOLUTION_ANY,
    EVOLUTION_KEEP_READERS,
    EVOLUTION_KEEP_WRITERS,
    EVOLUTION_KEEP_BOTH,
    EVOLUTION_FROZEN,
    EVOLUTION_COUNT,
};

/* The names in JSON. */
const char *rule_name(enum rule rule);
const char *evolution_name(enum evolution evolution);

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
    const char *id; /* of the namespace or table that set the rule */
    bool is_table;
};

/* All zeros allows everything. */
struct policy {
    struct rule_source sources[RULE_COUNT];
    bool warn_only;
    enum evolution evolution;
    uint32_t denied_operations; /* bit `enum operation` */
    uint32_t denied_actions;    /* bit `enum table_action` */
    LIST(struct field_pattern) required_fields;
    enum data_version min_data_version;
    bool limits_extensions;
    LIST(struct registered_extension) extensions;
    bool limits_conversions;
    LIST(struct allowed_conversion) conversions;
    bool requires_input_schema;
    bool has_retention;
    struct retention retention;

    /* The last schema of the table that had this name before, or NULL. */
    const struct schema *former_schema;
};
