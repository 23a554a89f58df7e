#include "core/policy/policy.h"

#include "core/format/features.h"
#include "core/policy/pattern.h"
#include "core/schema/types.h"

#include <string.h>

_Static_assert(OPERATION_UNKNOWN < 32, "denied_operations has a bit for each operation");

const char *rule_name(enum rule rule)
{
    static const char *const names[RULE_COUNT] = {
        [RULE_MODE] = "mode",
        [RULE_EVOLUTION] = "evolution",
        [RULE_DENY_OPERATIONS] = "deny_operations",
        [RULE_REQUIRED_FIELDS] = "required_fields",
        [RULE_MIN_DATA_VERSION] = "min_data_version",
        [RULE_EXTENSION_TYPES] = "extension_types",
        [RULE_ALLOWED_CONVERSIONS] = "allowed_conversions",
        [RULE_REQUIRE_INPUT_SCHEMA] = "require_input_schema",
        [RULE_RETENTION] = "retention",
    };
    return names[rule];
}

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

/* The broken rules that have been found so far. */
struct verdict {
    struct arena *arena;
    const struct policy *policy;
    finding_list *findings; /* the violations or the warnings, as the mode says */
    size_t first;           /* those before this one are not ours */
};

static struct verdict verdict_begin(struct arena *arena, const struct policy *policy,
                                    finding_list *violations, finding_list *warnings)
{
    finding_list *findings = policy->warn_only ? warnings : violations;
    return (struct verdict){arena, policy, findings, findings->count};
}

PRINTF_LIKE(4, 5)
static void broken(struct verdict *verdict, enum rule rule, const char *field, const char *format,
                   ...)
{
    struct arena *arena = verdict->arena;
    const struct rule_source *source = &verdict->policy->sources[rule];
    va_list arguments;
    va_start(arguments, format);
    const char *what = arena_vprintf(arena, format, arguments);
    va_end(arguments);

    const char *place =
        text_equal(source->id, "$")
            ? "the root namespace"
            : arena_printf(arena, "%s %s", source->is_table ? "table" : "namespace", source->id);
    struct finding finding = {
        .message = arena_printf(arena, "%s (rule %s, set on %s)", what, rule_name(rule), place),
        .field = field == NULL ? NULL : arena_strdup(arena, field),
        .rule = rule_name(rule),
        .set_at = arena_strdup(arena, source->id),
    };
    LIST_PUSH(arena, verdict->findings, finding);
}

/* Lance clients show only the error's text, so it holds as many findings as fit. */
static enum status verdict_end(const struct verdict *verdict, const char *what, struct error *err)
{
    const struct finding *findings = verdict->findings->items;
    size_t next = verdict->first, count = verdict->findings->count;
    if (next == count || verdict->policy->warn_only)
        return STATUS_OK;

    const char *field = findings[next].field, *text = findings[next++].message;
    while (next < count &&
           strlen(text) + strlen(findings[next].message) < sizeof(err->message) * 3 / 4)
        text = arena_printf(verdict->arena, "%s; %s", text, findings[next++].message);
    if (next < count)
        text = arena_printf(verdict->arena, "%s; and %zu more", text, count - next);
    return error_in_field(err, STATUS_POLICY_VIOLATION, field == NULL ? "" : field,
                          "policy refuses this %s: %s. Change the request, or ask an admin to "
                          "change the policy",
                          what, text);
}

static unsigned forbidden_differences(enum evolution evolution, const struct field_diff *diff)
{
    unsigned breaking = DIFF_DROPPED | DIFF_RENAMED | DIFF_RETYPED | DIFF_EXTENSION;
    bool required = diff->after != NULL && !diff->after->pb->nullable;
    unsigned readers = breaking | DIFF_LOOSENED;
    unsigned writers = breaking | DIFF_TIGHTENED | (required ? DIFF_ADDED : 0);
    const unsigned forbidden[EVOLUTION_COUNT] = {
        [EVOLUTION_KEEP_READERS] = readers,
        [EVOLUTION_KEEP_WRITERS] = writers,
        [EVOLUTION_KEEP_BOTH] = readers | writers,
        [EVOLUTION_FROZEN] = ~0U,
    };
    return diff->differences & forbidden[evolution];
}

static const char *describe(struct arena *arena, const struct field_diff *diff,
                            enum difference difference)
{
    switch (difference) {
    case DIFF_ADDED:
        return diff->after->pb->nullable ? "is added" : "is added and is not nullable";
    case DIFF_DROPPED:
        return "is dropped";
    case DIFF_RENAMED:
        return arena_printf(arena, "is renamed to \"%s\"", diff->after->path);
    case DIFF_RETYPED:
    case DIFF_RESPELLED:
        return arena_printf(arena, "changes from %s to %s", diff->before->pb->logical_type,
                            diff->after->pb->logical_type);
    case DIFF_TIGHTENED:
        return "stops being nullable";
    case DIFF_LOOSENED:
        return "becomes nullable";
    case DIFF_EXTENSION:
        return arena_printf(arena, "changes from %s to %s",
                            extension_describe(arena, field_extension(arena, diff->before)),
                            extension_describe(arena, field_extension(arena, diff->after)));
    case DIFF_METADATA:
        break;
    }
    return "gets other metadata";
}

/* A difference does not show a field's position, but a frozen schema keeps that too. */
static void check_order(struct verdict *verdict, const struct schema *before,
                        const struct schema *after, const char *against)
{
    for (size_t i = 0; i < MIN(before->count, after->count); i++) {
        const char *path = after->fields[i]->path;
        if (!text_equal(before->fields[i]->path, path)) {
            broken(verdict, RULE_EVOLUTION, path, "field \"%s\" is moved%s, which frozen forbids",
                   path, against);
            return;
        }
    }
}

static void check_evolution(struct verdict *verdict, const struct policy_subject *subject)
{
    enum evolution evolution = verdict->policy->evolution;
    const struct schema *before =
        subject->before != NULL ? subject->before : verdict->policy->former_schema;
    if (evolution == EVOLUTION_ANY || before == NULL || before == subject->after)
        return;
    diff_list diffs = subject->before != NULL ? *subject->schema_changes
                                              : schema_diff(verdict->arena, before, subject->after,
                                                            false, subject->semantic);
    const char *against = subject->before != NULL ? "" : " since the last table of this name";

    for (size_t i = 0; i < diffs.count; i++) {
        const struct field_diff *diff = &diffs.items[i];
        const char *path = (diff->before != NULL ? diff->before : diff->after)->path;
        for (unsigned left = forbidden_differences(evolution, diff); left != 0; left &= left - 1)
            broken(verdict, RULE_EVOLUTION, path, "field \"%s\" %s%s, which %s forbids", path,
                   describe(verdict->arena, diff, (enum difference)(left & -left)), against,
                   evolution_name(evolution));
    }
    if (evolution == EVOLUTION_FROZEN && diffs.count == 0)
        check_order(verdict, before, subject->after, against);
}

/* A table that broke a rule before the rule was set takes no new rows, but can still be
 * maintained, and mended one step at a time. */
static bool excuses_old_faults(const struct policy_subject *subject)
{
    return subject->before != NULL && subject->operation != OPERATION_APPEND &&
           subject->operation != OPERATION_UPDATE && subject->operation != OPERATION_OVERWRITE;
}

static const char *requirement_fault(struct arena *arena, const struct field_pattern *required,
                                     const struct schema *schema)
{
    const struct field *field = NULL;
    struct error ignored;
    if (schema_lookup(arena, schema, required->name, &field, &ignored) != STATUS_OK)
        return "is missing";
    return pattern_mismatch(arena, required, field);
}

static void check_required_fields(struct verdict *verdict, const struct policy_subject *subject)
{
    for (size_t i = 0; i < verdict->policy->required_fields.count; i++) {
        const struct field_pattern *required = &verdict->policy->required_fields.items[i];
        const char *fault = requirement_fault(verdict->arena, required, subject->after);
        if (fault == NULL || (excuses_old_faults(subject) &&
                              requirement_fault(verdict->arena, required, subject->before) != NULL))
            continue;
        broken(verdict, RULE_REQUIRED_FIELDS, required->name, "required field \"%s\" %s",
               required->name, fault);
    }
}

static const char *registry_fault(const struct verdict *verdict, const struct field *field)
{
    const Pb__Extension *extension = field_extension(verdict->arena, field);
    if (extension == NULL || text_after(extension->name, "lance.") != NULL ||
        text_equal(extension->name, "arrow.json"))
        return NULL;

    const char *fault = "is not registered";
    for (size_t i = 0; i < verdict->policy->extensions.count; i++) {
        const struct registered_extension *registered = &verdict->policy->extensions.items[i];
        if (!text_equal(registered->name, extension->name))
            continue;
        const char *mismatch = pattern_mismatch(verdict->arena, &registered->storage, field);
        if (mismatch == NULL)
            return NULL;
        fault = arena_printf(verdict->arena, "is not stored as registered: it %s", mismatch);
    }
    return arena_printf(verdict->arena, "extension \"%s\" %s", extension->name, fault);
}

static void check_extension_types(struct verdict *verdict, const struct policy_subject *subject)
{
    if (!verdict->policy->limits_extensions)
        return;
    for (size_t i = 0; i < subject->after->count; i++) {
        const struct field *field = subject->after->fields[i];
        const char *fault = registry_fault(verdict, field);
        if (fault == NULL)
            continue;
        const struct field *old =
            excuses_old_faults(subject) ? schema_by_path(subject->before, field->path) : NULL;
        const char *old_fault = old == NULL ? NULL : registry_fault(verdict, old);
        if (old_fault == NULL || !text_equal(fault, old_fault))
            broken(verdict, RULE_EXTENSION_TYPES, field->path, "field \"%s\": %s", field->path,
                   fault);
    }
}

static bool is_named(const Pb__Extension *extension, const char *name)
{
    if (extension == NULL || name == NULL)
        return extension == NULL && name == NULL;
    return text_equal(extension->name, name);
}

static bool allows_conversion(const struct policy *policy, const Pb__Conversion *conversion)
{
    for (size_t i = 0; i < policy->conversions.count; i++) {
        const struct allowed_conversion *allowed = &policy->conversions.items[i];
        if (is_named(conversion->from, allowed->from) && is_named(conversion->to, allowed->to))
            return true;
    }
    return !policy->limits_conversions;
}

static void check_conversions(struct verdict *verdict, const struct policy_subject *subject)
{
    for (size_t i = 0; i < subject->conversion_count; i++) {
        const Pb__Conversion *conversion = subject->conversions[i];
        if (!allows_conversion(verdict->policy, conversion))
            broken(verdict, RULE_ALLOWED_CONVERSIONS, conversion->field,
                   "field \"%s\" may not be converted from %s to %s", conversion->field,
                   extension_describe(verdict->arena, conversion->from),
                   extension_describe(verdict->arena, conversion->to));
    }
}

static void check_input_schema(struct verdict *verdict, const struct policy_subject *subject)
{
    /* The other operations either state the schema that they write or only move values. */
    bool takes_input = subject->operation == OPERATION_APPEND ||
                       subject->operation == OPERATION_UPDATE ||
                       subject->operation == OPERATION_REPLACEMENT;
    if (verdict->policy->requires_input_schema && takes_input && subject->writes_values &&
        !subject->declares_input)
        broken(verdict, RULE_REQUIRE_INPUT_SCHEMA, NULL,
               "the writer's input schema is not declared; give \"schema\" to the commit route");
}

/* The rules about what a table is, however it came to be. */
static void check_result(struct verdict *verdict, const struct policy_subject *subject)
{
    check_evolution(verdict, subject);
    check_required_fields(verdict, subject);
    check_extension_types(verdict, subject);
    if (subject->oldest_new_data < verdict->policy->min_data_version)
        broken(verdict, RULE_MIN_DATA_VERSION, NULL, "data version %s is older than %s",
               data_version_name(subject->oldest_new_data),
               data_version_name(verdict->policy->min_data_version));
}

enum status policy_check(struct arena *arena, const struct policy *policy,
                         const struct policy_subject *subject, finding_list *violations,
                         finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    const char *operation = operation_name(subject->operation);
    if ((policy->denied_operations >> subject->operation & 1) != 0)
        broken(&verdict, RULE_DENY_OPERATIONS, NULL, "%s is denied", operation);
    check_result(&verdict, subject);
    check_conversions(&verdict, subject);
    check_input_schema(&verdict, subject);
    return verdict_end(&verdict, operation, err);
}

static bool denies(const struct policy *policy, enum table_action action)
{
    return policy != NULL && (policy->denied_actions >> action & 1) != 0;
}

enum status policy_check_action(struct arena *arena, const struct policy *policy,
                                enum table_action action, const struct policy *next,
                                finding_list *violations, finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    bool droppable_next = !denies(next, ACTION_DROP) || (next->warn_only && !policy->warn_only);
    if (denies(policy, action))
        broken(&verdict, RULE_DENY_OPERATIONS, NULL, "%s is denied", table_action_name(action));
    else if (denies(policy, ACTION_DROP) && action == ACTION_DEREGISTER)
        broken(&verdict, RULE_DENY_OPERATIONS, NULL, "drop is denied, and deregister with it");
    else if (denies(policy, ACTION_DROP) && action == ACTION_RENAME && droppable_next)
        broken(&verdict, RULE_DENY_OPERATIONS, NULL,
               "drop is denied, and would not be under the new name");
    return verdict_end(&verdict, table_action_name(action), err);
}

enum status policy_check_arrival(struct arena *arena, const struct policy *policy,
                                 const struct manifest *head, finding_list *violations,
                                 finding_list *warnings, struct error *err)
{
    if (policy == NULL)
        return STATUS_OK;
    struct verdict verdict = verdict_begin(arena, policy, violations, warnings);
    struct policy_subject subject = {
        .operation = OPERATION_CREATE,
        .after = head->schema,
        .semantic = (features_of(head->header) & FEATURE_SEMANTIC_TYPES) != 0,
        .oldest_new_data = head->data_version,
    };
    check_result(&verdict, &subject);
    return verdict_end(&verdict, "table under that name", err);
}
