/* Shows and replaces policies. */
#include "server/cli/client/print.h"
#include "server/cli/client/proposal.h"
#include "server/cli/commands.h"
#include "server/cli/json_file.h"

static void print_survey(struct arena *arena, const json_t *tables)
{
    terminal_line(arena, "Nothing was changed. %s",
                  json_array_size(tables) == 0 ? "No table breaks these rules."
                                               : "These tables break the rules:");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        terminal_line(arena, "%s", terminal_member(arena, json_array_get(tables, i), "table"));
        print_changes(arena, json_array_get(tables, i), "  ");
    }
}

static void print_policy(struct arena *arena, const json_t *body)
{
    json_t *effective = json_object_get(body, "effective"), *setting;
    const char *rule;
    struct grid grid = {.arena = arena};
    grid_row(&grid, "RULE", "SET ON", "VALUE", NULL);
    json_object_foreach (effective, rule, setting) {
        for (const json_t *each = setting; each != NULL; each = json_object_get(each, "also"))
            grid_row(&grid, rule, terminal_member(arena, each, "set_at"),
                     terminal_member(arena, each, "value"), NULL);
    }
    if (json_object_size(effective) > 0)
        grid_print(&grid);
    else
        terminal_line(arena, "No rule is in force.");
    print_changes(arena, body, "");
    const char *by = json_string_value(json_object_get(body, "updated_by"));
    bool has_author = by != NULL && *by != '\0';
    if (json_is_true(json_object_get(body, "dry_run")))
        print_survey(arena, json_object_get(body, "tables"));
    else if (json_object_get(body, "updated_at") != NULL)
        terminal_line(arena, "Its own rules are at version %s, set at %s%s%s.",
                      terminal_member(arena, body, "version"),
                      terminal_time(arena, body, "updated_at"), has_author ? " by " : "",
                      has_author ? terminal_text(arena, by) : "");
}

int policy_main(struct arena *arena, int argc, char **argv)
{
    const char *namespace_id = NULL, *version = NULL;
    bool dry_run = false;
    const struct cli_option options[] = {
        {"namespace", "ID", "A namespace in place of TABLE; '$' is the root",
         .text = &namespace_id},
        {"if-version", "N", "With set: refuse unless the policy is at this version",
         .text = &version},
        {"dry-run", NULL,
         "With set: change nothing, and list the tables that would break the rules",
         .flag = &dry_run},
    };
    const struct cli_usage usage = {
        .synopsis = "policy [get] TABLE | set TABLE FILE [OPTIONS]",
        .description =
            "Prints the rules in force and where each was set. `set` replaces the table's or the\n"
            "namespace's own rules with those in FILE (JSON; - for standard input).\n",
        .examples = "  lance-commitd policy 'team$events'\n"
                    "  lance-commitd policy set --namespace team policy.json\n"
                    "  echo '{}' | lance-commitd policy set 'team$events' - --if-version 2\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_max = 3,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;

    const text_list *words = &remote.operands;
    size_t tables = namespace_id == NULL ? 1 : 0;
    bool setting = words->count == tables + 2 && text_equal(words->items[0], "set");
    bool getting = words->count == tables ||
                   (words->count == tables + 1 && text_equal(words->items[0], "get"));
    if (!setting && (!getting || version != NULL || dry_run))
        return cli_fail(EXIT_USAGE, "expected: lance-commitd %s", usage.synopsis);
    const char *path = namespace_id != NULL
                           ? remote_path(&remote, "namespace", namespace_id, "policy")
                           : remote_path(&remote, "table",
                                         words->items[words->count - (setting ? 2 : 1)], "policy");

    json_t *document = NULL;
    struct error err;
    if (setting &&
        json_file_read(arena, words->items[words->count - 1], &document, &err) != STATUS_OK)
        return cli_fail(EXIT_USAGE, "%s", terminal_text(arena, err.message));
    if (version != NULL)
        json_object_set_new(document, "version", json_text(version));
    struct answer answer =
        dry_run ? proposal_try_policy(&remote, path, document)
                : remote_call(&remote, setting ? "PUT" : "GET", path, json_incref(document));
    return remote_show(&remote, &answer, print_policy);
}
