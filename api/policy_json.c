#include "api/policy_json.h"

#include "api/keys_json.h"
#include "api/time_text.h"
#include "api/type_spelling.h"

/* The bounds of the default for a retention rule's `readers`. */
enum { readers_ms_min = 30 * 1000, readers_ms_max = 10 * 60 * 1000 };

static struct arena *arena_of(const struct json_at *at)
{
    return at->reader->arena;
}

/* The position of the text at `at` among `count` names; `count` after a mistake. */
static size_t read_choice(struct json_at at, const char *const *names, size_t count)
{
    const char *text = json_read_text(at), *all = "";
    for (size_t i = 0; i < count; i++) {
        if (text != NULL && text_equal(text, names[i]))
            return i;
        all = arena_printf(arena_of(&at), "%s%s%s", all, i == 0 ? "" : ", ", names[i]);
    }
    if (text != NULL)
        json_refuse(&at, "\"%.100s\" is not one of: %s", text, all);
    return count;
}

static const char *read_name(struct json_at at)
{
    const char *name = json_read_text(at);
    if (name != NULL && *name == '\0')
        json_refuse(&at, "expected a name, found an empty string");
    return name;
}

static const char *read_type(struct json_at at)
{
    struct logical_type type;
    return type_from_json(at, &type);
}

static struct field_pattern read_pattern(const struct json_at *at, const char *keys, size_t depth)
{
    json_only(at, keys);
    if (depth > schema_depth_max)
        json_refuse(at, "nested more than %d deep", schema_depth_max);
    struct json_at nullable = json_member(at, "nullable"), children = json_member(at, "children");
    struct field_pattern pattern = {.name = read_name(json_member(at, "name"))};
    pattern.type = read_type(json_member(at, "type"));
    pattern.extension = read_name(json_member(at, "extension"));
    if (nullable.value != NULL)
        pattern.nullable = json_read_bool(nullable, true) ? CHOICE_YES : CHOICE_NO;

    pattern.child_count = json_count(&children);
    struct field_pattern *below =
        NEW_ARRAY(arena_of(at), struct field_pattern, pattern.child_count);
    for (size_t i = 0; i < pattern.child_count; i++) {
        struct json_at child = json_item(&children, i);
        below[i] = read_pattern(&child, "name type nullable extension children", depth + 1);
    }
    pattern.children = below;
    return pattern;
}

/* "any" lifts an inherited list, which an empty one cannot. */
static bool read_is_limit(const struct json_at *at, const char *expected)
{
    if (!json_is_string(at->value))
        return true;
    if (!text_equal(json_string_value(at->value), "any"))
        json_refuse(at, "expected %s or \"any\"", expected);
    return false;
}

static void read_mode(const struct json_at *at, struct policy *policy)
{
    static const char *const names[] = {"enforce", "warn"};
    policy->warn_only = read_choice(*at, names, ARRAY_LEN(names)) == 1;
}

static void read_trial(const struct json_at *at, struct policy *policy)
{
    const char *names[RULE_COUNT];
    rule_set bits[RULE_COUNT + 1] = {0};
    size_t count = 0;
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (rule_kinds[rule].can_warn) {
            bits[count] = RULE_BIT(rule);
            names[count++] = rule_name(rule);
        }
    }
    for (size_t i = 0; i < json_count(at); i++)
        policy->on_trial |= bits[read_choice(json_item(at, i), names, count)];
}

static void read_locked(const struct json_at *at, struct policy *policy)
{
    policy->locked = json_read_bool(*at, false);
    if (policy->locked && policy->owner.is_table)
        json_refuse(at, "only a namespace can be locked, since no policy lies below a table's");
}

static void read_evolution(const struct json_at *at, struct policy *policy)
{
    const char *names[EVOLUTION_COUNT];
    for (enum evolution i = 0; i < EVOLUTION_COUNT; i++)
        names[i] = evolution_name(i);
    policy->evolution = (enum evolution)read_choice(*at, names, EVOLUTION_COUNT);
}

static void read_denied(const struct json_at *at, struct policy *policy)
{
    const char *names[OPERATION_UNKNOWN + ACTION_COUNT];
    for (enum operation i = 0; i < OPERATION_UNKNOWN; i++)
        names[i] = operation_name(i);
    for (enum table_action i = 0; i < ACTION_COUNT; i++)
        names[OPERATION_UNKNOWN + i] = table_action_name(i);

    for (size_t i = 0; i < json_count(at); i++) {
        size_t choice = read_choice(json_item(at, i), names, ARRAY_LEN(names));
        if (choice < OPERATION_UNKNOWN)
            policy->denied.operations |= 1U << choice;
        else
            policy->denied.actions |= 1U << (choice - OPERATION_UNKNOWN);
    }
}

static void read_required_fields(const struct json_at *at, struct policy *policy)
{
    for (size_t i = 0; i < json_count(at); i++) {
        struct json_at item = json_item(at, i);
        struct field_pattern pattern = {0};
        if (json_is_string(item.value)) {
            pattern.name = read_name(item);
        } else {
            pattern = read_pattern(&item, "name type nullable extension children", 0);
            json_need(&item, "name");
        }
        LIST_PUSH(arena_of(at), &policy->required_fields, pattern);
    }
}

static void read_min_data_version(const struct json_at *at, struct policy *policy)
{
    const char *names[DATA_UNKNOWN];
    for (enum data_version i = 0; i < DATA_UNKNOWN; i++)
        names[i] = data_version_name(i);
    policy->min_data_version = (enum data_version)read_choice(*at, names, DATA_UNKNOWN);
}

static void read_storage(struct json_at at, const char *extension, struct policy *policy)
{
    struct registered_extension registered = {.name = arena_strdup(arena_of(&at), extension)};
    if (json_is_string(at.value)) {
        registered.storage.type = read_type(at);
    } else {
        registered.storage = read_pattern(&at, "type children", 0);
        json_need(&at, "type");
    }
    LIST_PUSH(arena_of(&at), &policy->extensions.allowed, registered);
}

static void read_extension_types(const struct json_at *at, struct policy *policy)
{
    policy->extensions.limited = read_is_limit(at, "an object from name to storage type");
    json_t *registry = policy->extensions.limited ? json_members(at) : NULL, *value;
    const char *name;
    json_object_foreach (registry, name, value) {
        struct json_at storage = json_need(at, name);
        if (!json_is_array(value))
            read_storage(storage, name, policy);
        else if (json_array_size(value) == 0)
            json_refuse(&storage, "expected at least one storage type");
        for (size_t i = 0; i < json_array_size(value); i++)
            read_storage(json_item(&storage, i), name, policy);
    }
}

static void read_conversions(const struct json_at *at, struct policy *policy)
{
    policy->conversions.limited = read_is_limit(at, "an array");
    for (size_t i = 0; policy->conversions.limited && i < json_count(at); i++) {
        struct json_at item = json_item(at, i);
        json_only(&item, "from to");
        if (json_object_size(item.value) != 2)
            json_refuse(&item, "expected \"from\" and \"to\", each an extension's name or null");
        struct allowed_conversion allowed = {.from = read_name(json_member(&item, "from"))};
        allowed.to = read_name(json_member(&item, "to"));
        LIST_PUSH(arena_of(at), &policy->conversions.allowed, allowed);
    }
}

static void read_require_input_schema(const struct json_at *at, struct policy *policy)
{
    policy->requires_input_schema = json_read_bool(*at, false);
}

static void read_unique_key(const struct json_at *at, struct policy *policy)
{
    policy->unique_key = key_columns_from_json(at);
}

static uint64_t read_duration_ms(struct json_at at, uint64_t fallback)
{
    const char *text = json_read_text(at);
    uint64_t milliseconds = fallback;
    if (text != NULL && !duration_parse(text, &milliseconds))
        json_refuse(&at, "expected a time such as 30s, 5m, 24h or 7d, up to 36500d");
    return milliseconds;
}

static void read_keep_dropped(const struct json_at *at, struct policy *policy)
{
    policy->keep_dropped_ms = read_duration_ms(*at, 0);
}

static void read_retention(const struct json_at *at, struct policy *policy)
{
    if (json_is_string(at->value)) {
        if (!text_equal(json_string_value(at->value), "forever"))
            json_refuse(at, "expected an object or \"forever\"");
        return;
    }
    struct retention *retention = CLONE(arena_of(at), &RETENTION_DEFAULT);
    policy->retention = retention;
    json_only(at, "older_than keep_versions grace readers");
    retention->older_than_ms =
        read_duration_ms(json_member(at, "older_than"), retention->older_than_ms);
    retention->grace_ms = read_duration_ms(json_member(at, "grace"), retention->grace_ms);
    /* A reader of an old version gets as long as one of the head does, within reason. */
    retention->readers_ms =
        read_duration_ms(json_member(at, "readers"),
                         MIN(MAX(retention->older_than_ms, readers_ms_min), readers_ms_max));
    struct json_at keep = json_member(at, "keep_versions");
    if (keep.value != NULL)
        retention->keep_versions = (uint64_t)json_read_i64(keep, 1, INT64_MAX);
}

static void read_threshold(struct json_at at, int64_t min, int64_t max, uint64_t *value)
{
    if (at.value != NULL)
        *value = (uint64_t)json_read_i64(at, min, max);
}

static void read_upkeep(const struct json_at *at, struct policy *policy)
{
    struct upkeep *upkeep = CLONE(arena_of(at), &UPKEEP_DEFAULT);
    policy->upkeep = upkeep;
    if (!json_is_object(at->value)) {
        upkeep->off = true;
        if (!json_is_string(at->value) || !text_equal(json_string_value(at->value), "off"))
            json_refuse(at,
                        "expected \"off\" or an object of thresholds, such as {} for the defaults");
        return;
    }
    json_only(at, "target_rows target_bytes small_fragments deleted_percent unindexed_rows idle");
    read_threshold(json_member(at, "target_rows"), 1, INT32_MAX, &upkeep->target_rows);
    read_threshold(json_member(at, "target_bytes"), 1 << 20, INT64_MAX, &upkeep->target_bytes);
    read_threshold(json_member(at, "small_fragments"), 2, 1000, &upkeep->small_fragments);
    read_threshold(json_member(at, "deleted_percent"), 0, 100, &upkeep->deleted_percent);
    read_threshold(json_member(at, "unindexed_rows"), 1, INT64_MAX, &upkeep->unindexed_rows);
    upkeep->idle_ms = read_duration_ms(json_member(at, "idle"), upkeep->idle_ms);
}

static void (*const readers[RULE_COUNT])(const struct json_at *, struct policy *) = {
    [RULE_MODE] = read_mode,
    [RULE_TRIAL] = read_trial,
    [RULE_LOCKED] = read_locked,
    [RULE_EVOLUTION] = read_evolution,
    [RULE_DENY_OPERATIONS] = read_denied,
    [RULE_REQUIRED_FIELDS] = read_required_fields,
    [RULE_MIN_DATA_VERSION] = read_min_data_version,
    [RULE_EXTENSION_TYPES] = read_extension_types,
    [RULE_ALLOWED_CONVERSIONS] = read_conversions,
    [RULE_REQUIRE_INPUT_SCHEMA] = read_require_input_schema,
    [RULE_UNIQUE_KEY] = read_unique_key,
    [RULE_RETENTION] = read_retention,
    [RULE_KEEP_DROPPED] = read_keep_dropped,
    [RULE_UPKEEP] = read_upkeep,
};

const struct policy *policy_from_json(const struct json_at *at, const char *other_keys,
                                      struct rule_source owner)
{
    struct policy *policy = NEW(arena_of(at), struct policy);
    policy->owner = owner;
    const char *keys = other_keys;
    for (enum rule rule = RULE_COUNT; rule > 0; rule--)
        keys = arena_printf(arena_of(at), "%s %s", rule_name(rule - 1), keys);
    json_only(at, keys);

    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        struct json_at value = json_member(at, rule_name(rule));
        if (value.value != NULL) {
            readers[rule](&value, policy);
            policy->sources[rule] = owner;
        }
    }
    return policy;
}

json_t *policy_json_rules(const json_t *document)
{
    json_t *rules = json_object();
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        json_t *value = json_object_get(document, rule_name(rule));
        if (value != NULL && !json_is_null(value))
            json_object_set(rules, rule_name(rule), value);
    }
    return rules;
}
