#include "core/policy/verdict.h"

#include <stdio.h>
#include <string.h>

struct verdict verdict_begin(struct arena *arena, const struct policy *policy,
                             finding_list *violations, finding_list *warnings)
{
    return (struct verdict){arena,      policy,   policy->former_schema,
                            violations, warnings, violations->count};
}

struct finding rule_finding(struct arena *arena, const struct policy *policy, enum rule rule,
                            const char *what)
{
    const struct rule_source *source =
        policy->sources[rule].id != NULL ? &policy->sources[rule] : &policy->owner;
    const char *place =
        text_equal(source->id, "$")
            ? "the root namespace"
            : arena_printf(arena, "%s %s", source->is_table ? "table" : "namespace", source->id);
    return (struct finding){
        .message = arena_printf(arena, "%s (rule %s, set on %s)", what, rule_name(rule), place),
        .rule = rule_name(rule),
        .set_at = arena_strdup(arena, source->id),
    };
}

void verdict_add(struct verdict *verdict, enum rule rule, const char *field, const char *format,
                 ...)
{
    struct arena *arena = verdict->arena;
    va_list arguments;
    va_start(arguments, format);
    struct finding finding =
        rule_finding(arena, verdict->policy, rule, arena_vprintf(arena, format, arguments));
    va_end(arguments);
    finding.field = field == NULL ? NULL : arena_strdup(arena, field);
    finding_list *findings =
        rule_warns(verdict->policy, rule) ? verdict->warnings : verdict->violations;
    LIST_PUSH(arena, findings, finding);
}

/* Lance clients show only the error's text, so it holds as many findings as fit. */
enum status verdict_end(const struct verdict *verdict, const char *what, struct error *err)
{
    const struct finding *findings = verdict->violations->items;
    size_t next = verdict->first_violation, count = verdict->violations->count;
    if (next == count)
        return STATUS_OK;

    const char *field = findings[next].field, *text = findings[next++].message;
    while (next < count &&
           strlen(text) + strlen(findings[next].message) < sizeof(err->message) * 3 / 4)
        text = arena_printf(verdict->arena, "%s; %s", text, findings[next++].message);
    if (next < count)
        text = arena_printf(verdict->arena, "%s; and %zu more", text, count - next);
    error_set(
        err, STATUS_POLICY_VIOLATION,
        "policy refuses this %s: %s. Change the request, or ask an admin to change the policy",
        what, text);
    snprintf(err->field, sizeof(err->field), "%s", field == NULL ? "" : field);
    return STATUS_POLICY_VIOLATION;
}
