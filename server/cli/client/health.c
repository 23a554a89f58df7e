/* The subcommand health. */
#include "server/cli/client/remote.h"
#include "server/cli/client/terminal.h"
#include "server/cli/commands.h"

#include <stdio.h>

static void print_due_tables(struct arena *arena, const json_t *body)
{
    const json_t *tables = json_object_get(body, "tables");
    struct grid grid = {.arena = arena};
    grid_row(&grid, "TABLE", "FRAGMENTS", "SMALL", "DELETED ROWS", "UNINDEXED ROWS", "DUE", NULL);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        grid_row(&grid, terminal_member(arena, table, "table"),
                 terminal_member(arena, table, "fragments"),
                 terminal_member(arena, table, "small_fragments"),
                 terminal_member(arena, table, "deleted_rows"),
                 terminal_member(arena, table, "unindexed_rows"),
                 terminal_member(arena, table, "due"), NULL);
    }
    if (json_array_size(tables) > 0)
        grid_print(&grid);
    if (json_is_false(json_object_get(body, "complete")))
        terminal_line(arena, "The daemon has not looked at every table yet, so more may be due.");
    else if (json_array_size(tables) == 0)
        terminal_line(arena, "No table is due for upkeep.");
}

static void print_health(struct arena *arena, const json_t *body)
{
    static const char *const facts[][2] = {
        {"Version", "version"},
        {"Fragments", "fragments"},
        {"Small fragments", "small_fragments"},
        {"Rows", "rows"},
        {"Deleted rows", "deleted_rows"},
        {"Unindexed rows", "unindexed_rows"},
        {"Bytes of data", "data_bytes"},
        {"Bytes of history", "history_bytes"},
        {"Versions", "versions"},
    };
    struct grid grid = {.arena = arena};
    for (size_t i = 0; i < ARRAY_LEN(facts); i++)
        grid_row(&grid, facts[i][0], terminal_member(arena, body, facts[i][1]), NULL);
    const char *due = terminal_member(arena, body, "due");
    if (json_is_string(json_object_get(body, "upkeep")))
        due = "nothing, because the policy turns upkeep off";
    else if (json_array_size(json_object_get(body, "due")) == 0)
        due = "nothing";
    grid_row(&grid, "Due", due, NULL);
    grid_print(&grid);
    if (json_is_false(json_object_get(body, "history_complete")))
        terminal_line(arena, "\nThe folder has too many files to count, so history is larger.");
    const json_t *advice = json_object_get(body, "advice");
    for (size_t i = 0; i < json_array_size(advice); i++) {
        putchar('\n');
        terminal_line(arena, "%s", json_string_value(json_array_get(advice, i)));
    }
}

int health_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL;
    const struct cli_option options[] = {
        {"branch", "NAME", "A branch of TABLE in place of main", .text = &branch},
    };
    const struct cli_usage usage = {
        .synopsis = "health [TABLE] [OPTIONS]",
        .description = "Prints what slows a table's reads, and what upkeep is due. Without TABLE, "
                       "lists the\ntables that are due.\n",
        .examples = "  lance-commitd health\n  lance-commitd health 'team$events'\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    if (remote.operands.count == 0 && branch != NULL)
        return cli_fail(EXIT_USAGE, "--branch needs a TABLE");
    if (remote.operands.count == 0) {
        struct answer answer = remote_call(&remote, "GET", "/v1/upkeep?fresh=true&wait=60", NULL);
        return remote_show(&remote, &answer, print_due_tables);
    }
    const char *path = remote_path(&remote, "table", remote.operands.items[0], "health");
    struct answer answer =
        remote_call(&remote, "GET", remote_query(&remote, path, "branch", branch), NULL);
    return remote_show(&remote, &answer, print_health);
}
