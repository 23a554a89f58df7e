#include "core/policy/checks.h"

#include "core/policy/pattern.h"
#include "core/schema/types.h"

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
            verdict_add(verdict, RULE_EVOLUTION, path,
                        "field \"%s\" is moved%s, which frozen forbids", path, against);
            return;
        }
    }
}

void check_evolution(struct verdict *verdict, const struct policy_subject *subject)
{
    enum evolution evolution = verdict->policy->evolution;
    const struct schema *before =
        subject->before != NULL ? subject->before : verdict->former_schema;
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
            verdict_add(verdict, RULE_EVOLUTION, path, "field \"%s\" %s%s, which %s forbids", path,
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

void check_required_fields(struct verdict *verdict, const struct policy_subject *subject)
{
    for (size_t i = 0; i < verdict->policy->required_fields.count; i++) {
        const struct field_pattern *required = &verdict->policy->required_fields.items[i];
        const char *fault = requirement_fault(verdict->arena, required, subject->after);
        if (fault == NULL || (excuses_old_faults(subject) &&
                              requirement_fault(verdict->arena, required, subject->before) != NULL))
            continue;
        verdict_add(verdict, RULE_REQUIRED_FIELDS, required->name, "required field \"%s\" %s",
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
    for (size_t i = 0; i < verdict->policy->extensions.allowed.count; i++) {
        const struct registered_extension *registered =
            &verdict->policy->extensions.allowed.items[i];
        if (!text_equal(registered->name, extension->name))
            continue;
        const char *mismatch = pattern_mismatch(verdict->arena, &registered->storage, field);
        if (mismatch == NULL)
            return NULL;
        fault = arena_printf(verdict->arena, "is not stored as registered: it %s", mismatch);
    }
    return arena_printf(verdict->arena, "extension \"%s\" %s", extension->name, fault);
}

void check_extension_types(struct verdict *verdict, const struct policy_subject *subject)
{
    if (!verdict->policy->extensions.limited)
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
            verdict_add(verdict, RULE_EXTENSION_TYPES, field->path, "field \"%s\": %s", field->path,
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
    for (size_t i = 0; i < policy->conversions.allowed.count; i++) {
        const struct allowed_conversion *allowed = &policy->conversions.allowed.items[i];
        if (is_named(conversion->from, allowed->from) && is_named(conversion->to, allowed->to))
            return true;
    }
    return !policy->conversions.limited;
}

void check_conversions(struct verdict *verdict, const struct policy_subject *subject)
{
    for (size_t i = 0; i < subject->conversion_count; i++) {
        const Pb__Conversion *conversion = subject->conversions[i];
        if (!allows_conversion(verdict->policy, conversion))
            verdict_add(verdict, RULE_ALLOWED_CONVERSIONS, conversion->field,
                        "field \"%s\" may not be converted from %s to %s", conversion->field,
                        extension_describe(verdict->arena, conversion->from),
                        extension_describe(verdict->arena, conversion->to));
    }
}

void check_input_schema(struct verdict *verdict, const struct policy_subject *subject)
{
    /* The other operations either state the schema that they write or only move values. */
    bool takes_input = subject->operation == OPERATION_APPEND ||
                       subject->operation == OPERATION_UPDATE ||
                       subject->operation == OPERATION_REPLACEMENT;
    if (verdict->policy->requires_input_schema && takes_input && subject->writes_values &&
        !subject->declares_input)
        verdict_add(
            verdict, RULE_REQUIRE_INPUT_SCHEMA, NULL,
            "the writer's input schema is not declared; give \"schema\" to the commit route");
}

static const char *key_column_fault(struct arena *arena, const struct schema *schema,
                                    const char *name)
{
    const struct field *field = schema_by_path(schema, schema_child_path(arena, NULL, name));
    if (field == NULL)
        return "is missing; to rename or drop it, lift the rule first";
    struct logical_type type;
    struct error ignored;
    const char *spelled = field->pb->logical_type;
    if (field->child_count > 0 || text_after(spelled, "fixed_size_list:") != NULL ||
        text_equal(spelled, "null") || field_type(arena, field, &type, &ignored) != STATUS_OK ||
        type.family == FAMILY_JSON || type.family == FAMILY_BLOB)
        return "has a type whose values cannot be compared as keys";
    return NULL;
}

void check_unique_key(struct verdict *verdict, const struct policy_subject *subject)
{
    const text_list *columns = &verdict->policy->unique_key;
    for (size_t i = 0; i < columns->count; i++) {
        const char *name = columns->items[i];
        const char *fault = key_column_fault(verdict->arena, subject->after, name);
        if (fault == NULL)
            continue;
        if (!excuses_old_faults(subject) ||
            key_column_fault(verdict->arena, subject->before, name) == NULL)
            verdict_add(verdict, RULE_UNIQUE_KEY, name, "key column \"%s\" %s", name, fault);
        return;
    }
    for (size_t i = 0; i < subject->unique_keys.count; i++) {
        const struct unique_key *key = &subject->unique_keys.items[i];
        if (key->columns == columns && key->fault != NULL)
            verdict_add(verdict, RULE_UNIQUE_KEY, NULL, "%s", key->fault);
    }
}

void check_data_version(struct verdict *verdict, const struct policy_subject *subject)
{
    if (subject->oldest_new_data < verdict->policy->min_data_version)
        verdict_add(verdict, RULE_MIN_DATA_VERSION, NULL, "data version %s is older than %s",
                    data_version_name(subject->oldest_new_data),
                    data_version_name(verdict->policy->min_data_version));
}

/* With these settings each Lance client deletes old versions itself, straight from storage. */
void check_auto_cleanup(struct verdict *verdict, const struct policy_subject *subject)
{
    if (!policy_denies(verdict->policy, ACTION_DELETE_VERSIONS))
        return;
    for (size_t i = 0; i < subject->config_after.count; i++) {
        const Pb__Entry *setting = subject->config_after.items[i];
        if (text_after(setting->key, "lance.auto_cleanup.") == NULL)
            continue;
        const Pb__Entry *old = entries_find(subject->config_before, setting->key);
        if (old == NULL || !bytes_equal(wire_bytes(old->value), wire_bytes(setting->value)))
            verdict_add(
                verdict, RULE_DENY_OPERATIONS, NULL,
                "delete_versions is denied, and the setting %s has Lance clients delete versions",
                setting->key);
    }
}

void check_denied(struct verdict *verdict, const struct policy_subject *subject)
{
    if ((verdict->policy->denied.operations >> subject->operation & 1) != 0)
        verdict_add(verdict, RULE_DENY_OPERATIONS, NULL, "%s is denied",
                    operation_name(subject->operation));
    check_auto_cleanup(verdict, subject);
}
