/* A plan as text, as Markdown and as JSON. */
#include "api/policy_json.h"
#include "server/cli/client/plan.h"
#include "server/cli/client/print.h"

#include <stdio.h>
#include <string.h>

/* GitHub takes a comment of 65,536 characters. */
enum { markdown_bytes_max = 60000 };

static const struct wording {
    const char *name, *title;
    char sign;
} wordings[] = {
    [PLAN_CREATE_NAMESPACE] = {"create_namespace", "create", '+'},
    [PLAN_SET_POLICY] = {"set_policy", "set the policy of", '~'},
    [PLAN_CREATE_TABLE] = {"create_table", "create", '+'},
    [PLAN_CHANGE_TABLE] = {"change_table", "change", '~'},
    [PLAN_DROP_TABLE] = {"drop_table", "drop", '-'},
    [PLAN_EXTRA_TABLE] = {"extra_table", "drift: no file for", '?'},
    [PLAN_EXTRA_POLICY] = {"extra_policy", "drift: no file for the policy of", '?'},
    [PLAN_SAME_TABLE] = {"same_table", "no change to", '='},
};

const char *plan_item_title(struct arena *arena, const struct plan_item *item)
{
    return arena_printf(arena, "%s %s %s", wordings[item->action].title,
                        item->is_table ? "table" : "namespace", item->id.text);
}

static bool is_left_alone(const struct plan_item *item)
{
    return item->action == PLAN_EXTRA_TABLE || item->action == PLAN_EXTRA_POLICY;
}

static const char *verdict_name(const struct plan_item *item)
{
    static const char *const names[] = {"ok", "refused", "unknown"};
    return is_left_alone(item) ? "left alone" : names[item->verdict];
}

static void add_all(struct arena *arena, text_list *lines, const char *prefix,
                    const text_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        LIST_PUSH(arena, lines, arena_printf(arena, "%s%s", prefix, more->items[i]));
}

static const char *rule_text(struct arena *arena, const json_t *rules, const char *rule)
{
    struct bytes text = json_render(arena, json_pack("[O]", json_object_get(rules, rule)));
    return arena_strndup(arena, (const char *)text.data + 1, text.len - strlen("[]\n"));
}

static void add_rule_changes(struct arena *arena, text_list *lines, const struct plan_item *item)
{
    json_t *live = json_give(arena, policy_json_rules(item->live)), *value;
    const char *rule;
    json_object_foreach (live, rule, value) {
        const json_t *wanted = json_object_get(item->wanted, rule);
        if (wanted == NULL)
            LIST_PUSH(arena, lines,
                      arena_printf(arena, "%c %s: %s", item->wanted == NULL ? '?' : '-', rule,
                                   rule_text(arena, live, rule)));
        else if (!json_equal(value, wanted))
            LIST_PUSH(arena, lines,
                      arena_printf(arena, "~ %s: %s -> %s", rule, rule_text(arena, live, rule),
                                   rule_text(arena, item->wanted, rule)));
    }
    json_object_foreach (item->wanted, rule, value) {
        if (json_object_get(live, rule) == NULL)
            LIST_PUSH(arena, lines,
                      arena_printf(arena, "+ %s: %s", rule, rule_text(arena, item->wanted, rule)));
    }
    if (json_object_get(item->live, "updated_at") != NULL)
        LIST_PUSH(arena, lines,
                  arena_printf(arena, "last set at %s by %s",
                               terminal_time(arena, item->live, "updated_at"),
                               terminal_member(arena, item->live, "updated_by")));
    const json_t *tables = json_object_get(item->reply, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        text_list causes = list_causes(arena, json_array_get(tables, i));
        add_all(arena, lines,
                arena_printf(arena, "warning: %s: ",
                             terminal_member(arena, json_array_get(tables, i), "table")),
                &causes);
    }
}

static text_list details_of(struct arena *arena, const struct plan_item *item)
{
    text_list lines = {0};
    if (item->live != NULL)
        add_rule_changes(arena, &lines, item);
    text_list changes = list_changes(arena, item->reply), causes = list_causes(arena, item->reply);
    text_list drift = list_changes(arena, json_object_get(item->reply, "drift"));
    add_all(arena, &lines, "", &changes);
    if (item->action != PLAN_SAME_TABLE)
        add_all(arena, &lines, "drift since the last apply: ", &drift);
    add_all(arena, &lines, "", &causes);
    const json_t *faults = json_object_get(item->reply, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        LIST_PUSH(arena, &lines,
                  arena_printf(arena, "warning: the table breaks a rule: %s",
                               terminal_member(arena, json_array_get(faults, i), "message")));
    if (item->verdict == PLAN_OK && json_array_size(json_object_get(item->reply, "drops")) > 0)
        LIST_PUSH(arena, &lines, "this loses data, so apply needs --drop-columns");
    if (item->action == PLAN_EXTRA_TABLE)
        LIST_PUSH(arena, &lines, "export it, or drop it with --drop-tables");
    if (item->action == PLAN_EXTRA_POLICY)
        LIST_PUSH(arena, &lines, "export it, or remove its rules with a file that holds {}");
    return lines;
}

static const char *summary_of(const struct plan *plan)
{
    size_t verdicts[PLAN_UNKNOWN + 1] = {0}, extras = 0;
    for (size_t i = 0; i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        if (is_left_alone(item))
            extras++;
        else if (item->action != PLAN_SAME_TABLE)
            verdicts[item->verdict]++;
    }
    struct arena *arena = plan->remote->arena;
    if (plan_exit_code(plan) == 0)
        return arena_printf(arena, "No difference; tables in the files: %zu.", plan->tables);
    return arena_printf(arena,
                        "Plan: %zu to apply, %zu refused, %zu unknown, %zu not in the files.",
                        verdicts[PLAN_OK], verdicts[PLAN_REFUSED], verdicts[PLAN_UNKNOWN], extras);
}

/* With `as_diff`, a detail's sign moves to the first column, where Markdown colours by it. */
static text_list lines_of(const struct plan *plan, bool as_diff)
{
    struct arena *arena = plan->remote->arena;
    text_list lines = {0};
    for (size_t i = 0; i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        text_list details = details_of(arena, item);
        if (item->action == PLAN_SAME_TABLE && details.count == 0)
            continue;
        LIST_PUSH(
            arena, &lines,
            arena_printf(arena, "%c %s: %s",
                         as_diff && item->verdict != PLAN_OK ? '!' : wordings[item->action].sign,
                         plan_item_title(arena, item), verdict_name(item)));
        for (size_t j = 0; j < details.count; j++) {
            const char *detail = details.items[j];
            bool moves =
                as_diff && (text_after(detail, "+ ") != NULL || text_after(detail, "- ") != NULL);
            LIST_PUSH(arena, &lines,
                      moves ? arena_printf(arena, "%c    %s", *detail, detail + 1)
                            : arena_printf(arena, "    %s", detail));
        }
    }
    return lines;
}

void plan_print(const struct plan *plan)
{
    text_list lines = lines_of(plan, false);
    for (size_t i = 0; i < lines.count; i++)
        terminal_line(plan->remote->arena, "%s", lines.items[i]);
    puts(summary_of(plan));
}

/* Every name is inside one code block. No line of it can end the block, since each starts with a
 * sign or with four spaces, and holds no line break. */
void plan_print_markdown(const struct plan *plan)
{
    text_list lines = lines_of(plan, true);
    printf("### %s\n", summary_of(plan));
    if (lines.count == 0)
        return;
    puts("\n```diff");
    size_t shown = 0;
    for (size_t bytes = 0; shown < lines.count; shown++) {
        const char *line = terminal_text(plan->remote->arena, lines.items[shown]);
        bytes += strlen(line) + 1;
        if (bytes > markdown_bytes_max)
            break;
        puts(line);
    }
    puts("```");
    if (shown < lines.count)
        printf("\n%zu more lines are left out. `lance-commitd plan` prints them all.\n",
               lines.count - shown);
}

json_t *plan_to_json(const struct plan *plan)
{
    struct arena *arena = plan->remote->arena;
    json_t *changes = json_array();
    for (size_t i = 0; i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        if (item->action == PLAN_SAME_TABLE)
            continue;
        text_list lines = details_of(arena, item);
        json_t *details = json_array();
        for (size_t j = 0; j < lines.count; j++)
            json_array_append_new(details, json_text(lines.items[j]));
        json_array_append_new(
            changes,
            json_pack("{s:s, s:o, s:s, s:s, s:s, s:o, s:O*}", "action", wordings[item->action].name,
                      "object", json_text(item->id.text), "kind",
                      item->is_table ? "table" : "namespace", "verdict", verdict_name(item),
                      "fingerprint", item->fingerprint, "details", details, "reply", item->reply));
    }
    return json_give(arena,
                     json_pack("{s:s, s:o}", "summary", summary_of(plan), "changes", changes));
}
