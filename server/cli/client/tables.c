/* The subcommands about tables and their versions: tables, show, log, diff and upgrade. */
#include "server/cli/client/print.h"
#include "server/cli/client/remote.h"
#include "server/cli/commands.h"

#include <stdio.h>

#define BRANCH_OPTION(target)                                                                      \
    {                                                                                              \
        "branch", "NAME", "A branch in place of main", .text = (target)                            \
    }

static void print_tables(struct arena *arena, const json_t *body)
{
    const json_t *tables = json_object_get(body, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++)
        terminal_line(arena, "%s", json_string_value(json_array_get(tables, i)));
}

int tables_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "tables [NAMESPACE] [OPTIONS]",
        .description = "Lists the tables that you may read: all, or those directly in NAMESPACE.\n",
        .examples = "  lance-commitd tables\n  lance-commitd tables team --json\n",
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const char *parent = remote.operands.count > 0 ? remote.operands.items[0] : NULL;
    const char *path =
        parent == NULL ? "/v1/table" : remote_path(&remote, "namespace", parent, "table/list");
    struct answer answer = remote_pages(&remote, path, "tables", 0);

    json_t *tables = json_object_get(answer.body, "tables");
    for (size_t i = 0; parent != NULL && !text_equal(parent, "$") && i < json_array_size(tables);
         i++)
        json_array_set_new(
            tables, i, json_sprintf("%s$%s", parent, json_string_value(json_array_get(tables, i))));
    return remote_show(&remote, &answer, print_tables);
}

static void add_fields(struct grid *grid, const json_t *fields, int depth)
{
    struct arena *arena = grid->arena;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        grid_row(grid,
                 arena_printf(arena, "%*s%s", depth * 2, "", terminal_member(arena, field, "name")),
                 terminal_member(arena, field, "type"),
                 json_is_false(json_object_get(field, "nullable")) ? "no" : "yes",
                 terminal_member(arena, field, "output_encoding"),
                 terminal_member(arena, json_object_get(field, "metadata"), "ARROW:extension:name"),
                 NULL);
        add_fields(grid, json_object_get(field, "children"), depth + 1);
    }
}

static void print_snapshot(struct arena *arena, const json_t *body)
{
    static const char *const facts[][2] = {
        {"Version", "version"},
        {"Location", "location"},
        {"Rows", "rows"},
        {"Fragments", "fragment_count"},
        {"Data version", "data_storage_version"},
        {"Features", "features"},
        {"Tracked fields", "tracked_fields"},
    };
    struct grid summary = {.arena = arena}, schema = {.arena = arena};
    for (size_t i = 0; i < ARRAY_LEN(facts); i++)
        grid_row(&summary, facts[i][0], terminal_member(arena, body, facts[i][1]), NULL);
    grid_row(&summary, "Committed", terminal_time(arena, body, "timestamp"), NULL);
    grid_print(&summary);
    putchar('\n');
    grid_row(&schema, "FIELD", "TYPE", "NULLABLE", "ENCODING", "EXTENSION", NULL);
    add_fields(&schema, json_object_get(json_object_get(body, "schema"), "fields"), 0);
    grid_print(&schema);
}

int show_main(struct arena *arena, int argc, char **argv)
{
    const char *version = NULL, *tag = NULL, *branch = NULL;
    const struct cli_option options[] = {
        {"version", "N", "This version in place of the newest", .text = &version},
        {"tag", "NAME", "The version with this tag", .text = &tag},
        BRANCH_OPTION(&branch),
    };
    const struct cli_usage usage = {
        .synopsis = "show TABLE [OPTIONS]",
        .description = "Prints a table's size, features and schema.\n",
        .examples = "  lance-commitd show 'team$events'\n"
                    "  lance-commitd show 'team$events' --version 3 --json\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const char *path = remote_path(&remote, "table", remote.operands.items[0], "snapshot?limit=0");
    path = remote_query(&remote, path, "version", version);
    path = remote_query(&remote, path, "tag", tag);
    path = remote_query(&remote, path, "branch", branch);
    struct answer answer = remote_call(&remote, "GET", path, NULL);
    return remote_show(&remote, &answer, print_snapshot);
}

static void print_history(struct arena *arena, const json_t *body)
{
    const json_t *versions = json_object_get(body, "versions");
    struct grid grid = {.arena = arena};
    grid_row(&grid, "VERSION", "TIME", "OPERATION", "ROWS", "WHO", "MESSAGE", NULL);
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *version = json_array_get(versions, i);
        const json_t *changes = json_object_get(version, "schema_changes");
        size_t members = json_array_size(json_object_get(version, "members"));
        const char *operation = terminal_member(arena, version, "operation");
        grid_row(&grid, terminal_member(arena, version, "version"),
                 terminal_time(arena, version, "timestamp"),
                 members > 1 ? arena_printf(arena, "%s x%zu", operation, members) : operation,
                 terminal_member(arena, version, "rows"), terminal_member(arena, version, "caller"),
                 terminal_member(arena, version, "message"), NULL);
        for (size_t j = 0; j < json_array_size(changes); j++)
            grid_row(&grid, "", describe_change(arena, json_array_get(changes, j)), NULL);
    }
    grid_print(&grid);
}

int log_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL, *before = NULL;
    uint64_t limit = 0;
    const struct cli_option options[] = {
        {"limit", "N", "How many versions; 0 for all", "20", .number = &limit},
        {"before", "N", "Only versions below this one", .text = &before},
        BRANCH_OPTION(&branch),
    };
    const struct cli_usage usage = {
        .synopsis = "log TABLE [OPTIONS]",
        .description = "Prints a table's versions, newest first, with their schema changes.\n",
        .examples = "  lance-commitd log 'team$events' --limit 5\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const char *path = remote_path(&remote, "table", remote.operands.items[0], "history");
    path = remote_query(&remote, path, "before", before);
    path = remote_query(&remote, path, "branch", branch);
    struct answer answer = remote_pages(&remote, path, "versions", limit);
    return remote_show(&remote, &answer, print_history);
}

static void print_diff(struct arena *arena, const json_t *body)
{
    bool same = json_array_size(json_object_get(body, "schema_changes")) == 0;
    terminal_line(arena, "From version %s to version %s:%s", terminal_member(arena, body, "from"),
                  terminal_member(arena, body, "to"), same ? " the same schema" : "");
    print_changes(arena, body, "");
}

int diff_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL;
    const struct cli_option options[] = {BRANCH_OPTION(&branch)};
    const struct cli_usage usage = {
        .synopsis = "diff TABLE FROM [TO] [OPTIONS]",
        .description = "Prints how the schema differs between two versions. TO defaults to the "
                       "newest.\n",
        .examples =
            "  lance-commitd diff 'team$events' 3\n  lance-commitd diff 'team$events' 3 7\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 2,
        .operands_max = 3,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const text_list *words = &remote.operands;
    const char *path = remote_path(&remote, "table", words->items[0], "diff");
    path = remote_query(&remote, path, "from", words->items[1]);
    path = remote_query(&remote, path, "to", words->count > 2 ? words->items[2] : NULL);
    path = remote_query(&remote, path, "branch", branch);
    struct answer answer = remote_call(&remote, "GET", path, NULL);
    return remote_show(&remote, &answer, print_diff);
}

static void print_upgrade(struct arena *arena, const json_t *body)
{
    if (json_is_true(json_object_get(body, "dry_run")))
        terminal_line(arena, "The table can be upgraded. Nothing was written.");
    else
        terminal_line(arena, "Upgraded at version %s.", terminal_member(arena, body, "version"));
    print_changes(arena, body, "");
}

int upgrade_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL, *message = NULL;
    bool dry_run = false;
    const struct cli_option options[] = {
        {"dry-run", NULL, "Only list the changes, or the obstacles", .flag = &dry_run},
        {"message", "TEXT", "A note for the table's history", .text = &message},
        BRANCH_OPTION(&branch),
    };
    const struct cli_usage usage = {
        .synopsis = "upgrade TABLE [OPTIONS]",
        .description =
            "Turns semantic types on. No data is rewritten, but it cannot be undone, and released\n"
            "Lance can then read the table only through the daemon's views.\n",
        .examples = "  lance-commitd upgrade 'team$events' --dry-run\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const char *path = remote_path(&remote, "table", remote.operands.items[0], "commit");
    path = remote_query(&remote, path, "dry_run", dry_run ? "true" : NULL);
    path = remote_query(&remote, path, "branch", branch);
    json_t *body = json_pack("{s:s, s:o}", "operation", "upgrade", "message", json_text(message));
    struct answer answer = remote_call(&remote, "POST", path, body);
    return remote_show(&remote, &answer, print_upgrade);
}
