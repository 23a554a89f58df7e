#include "server/base/local_file.h"
#include "server/cli/commands.h"
#include "server/cli/options.h"

#include <limits.h>
#include <stdio.h>
#include <uv.h>

static const struct command {
    const char *name;
    command_main *run;
    const char *summary;
} commands[] = {
    {"serve", serve_main, "Run the daemon"},
    {"verify", verify_main, "Check a table or a warehouse for damage"},
    {"cleanup", cleanup_main, "Remove old versions, and files that nothing needs"},
    {"token", token_main, "Make, list and revoke access tokens"},
    {"tables", tables_main, "List a daemon's tables"},
    {"show", show_main, "Print a table's size, features and schema"},
    {"log", log_main, "Print a table's versions"},
    {"diff", diff_main, "Compare the schemas of two versions"},
    {"health", health_main, "Say what upkeep a table needs, or which tables need some"},
    {"check", check_main, "Say whether a table would take a schema or a file"},
    {"create", create_main, "Create an empty table from a definition"},
    {"rename", rename_main, "Give a table another name"},
    {"restore", restore_main, "Make an earlier version the newest again"},
    {"tag", tag_main, "List, make, move or delete a table's tags"},
    {"drop", drop_main, "Drop a table"},
    {"dropped", dropped_main, "List the dropped tables that can be brought back"},
    {"undrop", undrop_main, "Bring back a dropped table"},
    {"purge", purge_main, "Delete a dropped table for good"},
    {"export", export_main, "Write every schema and policy into a folder"},
    {"plan", plan_main, "Compare such a folder with the daemon, and judge each difference"},
    {"apply", apply_main, "Make the daemon match such a folder"},
    {"policy", policy_main, "Show or set the policy of a table or a namespace"},
    {"audit", audit_main, "Print or follow the audit log"},
    {"upgrade", upgrade_main, "Turn semantic types on for a table"},
    {"view", view_main, "Print a table as plain Lance manifests, with no daemon"},
    {"routes", routes_main, "Print every HTTP route with the role that it needs"},
};

static void print_commands(FILE *out)
{
    fprintf(out, "Usage: lance-commitd COMMAND [OPTIONS]\n\n"
                 "A commit service for Lance tables.\n\nCommands:\n");
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fprintf(out, "\nEach command has --help. `lance-commitd --version` prints the release.\n");
}

/* The wheel and the tarball list the libraries that they carry in a file beside the program. */
static void print_version(void)
{
    puts("lance-commitd " COMMITD_VERSION);
    char program[PATH_MAX];
    size_t length = sizeof(program);
    if (uv_exepath(program, &length) != 0)
        return;
    struct arena *arena = arena_new();
    struct bytes list;
    struct error ignored;
    if (local_file_read(arena, arena_printf(arena, "%s.libraries", program), 1 << 16, &list,
                        &ignored) == STATUS_OK)
        fwrite(list.data, 1, list.len, stdout);
    arena_free(arena);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (text_equal(argv[0], commands[i].name)) {
            struct arena *arena = arena_new();
            int exit_code = commands[i].run(arena, argc, argv);
            arena_free(arena);
            return exit_code;
        }
    }
    return cli_fail(EXIT_USAGE, "unknown command \"%s\"; --help lists them", argv[0]);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "--version")) {
        print_version();
        return 0;
    }
    if (text_equal(argv[1], "help") && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help")) {
        print_commands(stdout);
        return 0;
    }
    return run_command(argc - 1, argv + 1);
}
