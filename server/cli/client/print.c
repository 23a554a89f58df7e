#include "server/cli/client/print.h"

static const char *describe_field(struct arena *arena, const json_t *field)
{
    const char *extension = json_string_value(
        json_object_get(json_object_get(field, "metadata"), "ARROW:extension:name"));
    return arena_printf(arena, "%s %s%s%s%s", terminal_member(arena, field, "name"),
                        terminal_member(arena, field, "type"), extension == NULL ? "" : " as ",
                        extension == NULL ? "" : extension,
                        json_is_false(json_object_get(field, "nullable")) ? " not null" : "");
}

const char *describe_change(struct arena *arena, const json_t *change)
{
    const json_t *before = json_object_get(change, "before");
    const json_t *after = json_object_get(change, "after");
    const char *path = terminal_member(arena, change, "field");
    const char *kinds = terminal_member(arena, change, "changes");
    if (json_is_object(before) && json_is_object(after)) {
        const char *from = describe_field(arena, before), *to = describe_field(arena, after);
        return text_equal(from, to)
                   ? arena_printf(arena, "~ %s: %s", path, kinds)
                   : arena_printf(arena, "~ %s: %s (%s -> %s)", path, kinds, from, to);
    }
    bool added = json_is_object(after);
    return arena_printf(arena, "%c %s: %s (%s)", added ? '+' : '-', path, kinds,
                        describe_field(arena, added ? after : before));
}

static void add_findings(struct arena *arena, text_list *lines, const json_t *findings,
                         const char *label)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        LIST_PUSH(arena, lines,
                  arena_printf(arena, "%s%s", label,
                               terminal_member(arena, json_array_get(findings, i), "message")));
}

text_list list_causes(struct arena *arena, const json_t *body)
{
    text_list lines = {0};
    add_findings(arena, &lines, json_object_get(body, "violations"), "");
    if (lines.count == 0 && json_object_get(body, "error") != NULL)
        LIST_PUSH(arena, &lines, terminal_member(arena, body, "error"));
    add_findings(arena, &lines, json_object_get(body, "warnings"), "warning: ");
    return lines;
}

text_list list_changes(struct arena *arena, const json_t *body)
{
    text_list lines = {0};
    const json_t *changes = json_object_get(body, "schema_changes"),
                 *others = json_object_get(body, "other_changes");
    for (size_t i = 0; i < json_array_size(changes); i++)
        LIST_PUSH(arena, &lines, describe_change(arena, json_array_get(changes, i)));
    for (size_t i = 0; i < json_array_size(others); i++)
        LIST_PUSH(arena, &lines,
                  arena_printf(arena, "~ %s", json_string_value(json_array_get(others, i))));
    return lines;
}

void print_changes(struct arena *arena, const json_t *body, const char *indent)
{
    text_list changes = list_changes(arena, body);
    for (size_t i = 0; i < changes.count; i++)
        terminal_line(arena, "%s%s", indent, changes.items[i]);
    text_list causes = list_causes(arena, body);
    for (size_t i = 0; i < causes.count; i++)
        terminal_line(arena, "%s%s", indent, causes.items[i]);
}
