/* The subcommands that make, name and bring back tables: create, drop, undrop, purge, rename,
 * restore and tag. */
#include "api/definition_json.h"
#include "server/cli/client/print.h"
#include "server/cli/client/proposal.h"
#include "server/cli/commands.h"

#include <string.h>

/* Prints `done` and the reply's warnings, or with --json the reply, or reports the failure. */
static int conclude(struct remote *remote, const struct answer *answer, const char *done)
{
    if (!answer_ok(answer))
        return remote_fail(remote, answer);
    if (remote->json) {
        terminal_json(answer->body);
        return 0;
    }
    terminal_line(remote->arena, "%s", done);
    print_changes(remote->arena, answer->body, "");
    return 0;
}

static struct answer post(struct remote *remote, const char *tail, json_t *body)
{
    return remote_call(remote, "POST",
                       remote_path(remote, "table", remote->operands.items[0], tail), body);
}

static bool read_version(const char *text, uint64_t *out, int *exit_code)
{
    if (text_to_u64(text, strlen(text), out) && *out > 0 && *out <= INT64_MAX)
        return true;
    *exit_code = cli_fail(EXIT_USAGE, "expected a version's number, found \"%s\"", text);
    return false;
}

int create_main(struct arena *arena, int argc, char **argv)
{
    const char *message = NULL;
    const struct cli_option options[] = {
        {"message", "TEXT", "A note for the table's history", .text = &message}};
    const struct cli_usage usage = {
        .synopsis = "create TABLE FILE [OPTIONS]",
        .description = "Creates an empty table. FILE is its definition in JSON (- for standard "
                       "input), or a Lance data\nfile whose schema it takes.\n",
        .examples = "  lance-commitd create 'team$events' schemas/team/events.schema.json\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 2,
        .operands_max = 2,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    json_t *document;
    struct definition definition;
    struct error err;
    if (proposal_read_definition(arena, remote.operands.items[1], &document, &definition, &err) !=
        STATUS_OK)
        return cli_fail(EXIT_USAGE, "%s", terminal_text(arena, err.message));
    if (message != NULL)
        json_object_set_new(definition.body, "message", json_text(message));
    struct answer answer = post(&remote, "commit", json_incref(definition.body));
    return conclude(&remote, &answer,
                    arena_printf(arena, "Created %s at %s.", remote.operands.items[0],
                                 terminal_member(arena, answer.body, "location")));
}

int drop_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "drop TABLE [OPTIONS]",
        .description = "Drops a table and deletes its files. Under a policy with keep_dropped the "
                       "files are kept for\nthat long, and `undrop` brings the table back.\n",
        .examples = "  lance-commitd drop 'team$events'\n",
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    struct answer answer = post(&remote, "drop", json_object());
    const char *fate = json_object_get(answer.body, "kept_until") == NULL
                           ? "Its files are deleted"
                           : arena_printf(arena, "It can be brought back until %s",
                                          terminal_time(arena, answer.body, "kept_until"));
    return conclude(&remote, &answer,
                    arena_printf(arena, "Dropped %s. %s.", remote.operands.items[0], fate));
}

static void print_dropped(struct arena *arena, const json_t *body)
{
    const json_t *tables = json_object_get(body, "tables");
    struct grid grid = {.arena = arena};
    grid_row(&grid, "TABLE", "DROPPED", "BY", "KEPT UNTIL", "UID", NULL);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        grid_row(&grid, terminal_member(arena, table, "table"),
                 terminal_time(arena, table, "dropped_at"),
                 terminal_member(arena, table, "dropped_by"),
                 terminal_time(arena, table, "kept_until"),
                 terminal_member(arena, table, "table_uid"), NULL);
    }
    if (json_array_size(tables) > 0)
        grid_print(&grid);
    else
        terminal_line(arena, "No dropped table is being kept.");
}

int dropped_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "dropped [NAMESPACE] [OPTIONS]",
        .description =
            "Lists the dropped tables that can be brought back: all, or those below NAMESPACE.\n",
        .examples = "  lance-commitd dropped team\n",
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const char *parent = remote.operands.count > 0 ? remote.operands.items[0] : "$";
    struct answer answer =
        remote_pages(&remote, remote_path(&remote, "namespace", parent, "dropped"), "tables", 0);
    return remote_show(&remote, &answer, print_dropped);
}

int undrop_main(struct arena *arena, int argc, char **argv)
{
    const char *uid = NULL, *name = NULL;
    const struct cli_option options[] = {
        {"uid", "UID", "Which of the name's dropped tables, in place of the last", .text = &uid},
        {"as", "NAME", "Another name for it in the same namespace", .text = &name},
    };
    const struct cli_usage usage = {
        .synopsis = "undrop TABLE [OPTIONS]",
        .description = "Brings back a dropped table that the rule keep_dropped has kept. `dropped` "
                       "lists them.\n",
        .examples = "  lance-commitd undrop 'team$events'\n  lance-commitd undrop 'team$events' "
                    "--as events_old\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    struct answer answer = post(
        &remote, "undrop",
        json_pack("{s:o, s:o}", "table_uid", json_text(uid), "new_table_name", json_text(name)));
    return conclude(
        &remote, &answer,
        arena_printf(arena, "%s is back.", terminal_member(arena, answer.body, "table")));
}

int purge_main(struct arena *arena, int argc, char **argv)
{
    const char *uid = NULL;
    const struct cli_option options[] = {
        {"uid", "UID", "Only this one of the name's dropped tables", .text = &uid}};
    const struct cli_usage usage = {
        .synopsis = "purge TABLE [OPTIONS]",
        .description = "Deletes the dropped tables of that name for good, before their period is "
                       "over. A table that\nhas the name now is not touched.\n",
        .examples = "  lance-commitd purge 'team$events'\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    struct answer answer = post(&remote, "purge", json_pack("{s:o}", "table_uid", json_text(uid)));
    return conclude(&remote, &answer,
                    arena_printf(arena, "Dropped tables purged: %zu.",
                                 json_array_size(json_object_get(answer.body, "tables"))));
}

int rename_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "rename TABLE NEW_TABLE [OPTIONS]",
        .description = "Gives a table another name; no file moves. NEW_TABLE is a whole id, in a "
                       "namespace that exists.\n",
        .examples = "  lance-commitd rename 'team$events' 'archive$events'\n",
        .operands_min = 2,
        .operands_max = 2,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    struct object_id id;
    struct error err;
    if (object_id_parse(arena, remote.operands.items[1], NULL, &id, &err) != STATUS_OK)
        return cli_fail(EXIT_USAGE, "%s", terminal_text(arena, err.message));
    if (id.count == 0)
        return cli_fail(EXIT_USAGE, "\"$\" is the root namespace, not a table");
    json_t *parts = json_array();
    for (size_t i = 0; i + 1 < id.count; i++)
        json_array_append_new(parts, json_text(id.parts[i]));
    struct answer answer =
        post(&remote, "rename",
             json_pack("{s:o, s:o}", "new_table_name", json_text(id.parts[id.count - 1]),
                       "new_namespace_id", parts));
    return conclude(&remote, &answer,
                    arena_printf(arena, "Renamed %s to %s.", remote.operands.items[0], id.text));
}

int restore_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL, *message = NULL, *tag = NULL;
    const struct cli_option options[] = {
        {"tag", "NAME", "The version with this tag, in place of VERSION", .text = &tag},
        {"message", "TEXT", "A note for the table's history", .text = &message},
        {"branch", "NAME", "A branch in place of main", .text = &branch},
    };
    const struct cli_usage usage = {
        .synopsis = "restore TABLE [VERSION] [OPTIONS]",
        .description = "Commits a new version with the rows and the schema of an earlier one. "
                       "History stays.\n",
        .examples = "  lance-commitd restore 'team$events' 41\n  lance-commitd restore "
                    "'team$events' --tag before-import\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 2,
    };
    struct remote remote;
    int exit_code;
    uint64_t version = 0;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    if ((tag != NULL) == (remote.operands.count == 2))
        return cli_fail(EXIT_USAGE, "give either VERSION or --tag");
    if (tag == NULL && !read_version(remote.operands.items[1], &version, &exit_code))
        return exit_code;
    if (tag != NULL) {
        struct answer tagged =
            post(&remote, "tags/version", json_pack("{s:o}", "tag", json_text(tag)));
        if (!answer_ok(&tagged))
            return remote_fail(&remote, &tagged);
        const char *on = json_string_value(json_object_get(tagged.body, "branch"));
        if (!text_equal(on == NULL ? "main" : on, branch == NULL ? "main" : branch))
            return cli_fail(EXIT_REFUSED,
                            "that tag is on the branch %s, and a restore stays within a branch",
                            terminal_text(arena, on == NULL ? "main" : on));
        version = (uint64_t)json_integer_value(json_object_get(tagged.body, "version"));
    }
    struct answer answer = post(&remote, remote_query(&remote, "commit", "branch", branch),
                                json_pack("{s:s, s:o, s:o}", "operation", "restore", "version",
                                          json_u64(version), "message", json_text(message)));
    return conclude(&remote, &answer,
                    arena_printf(arena, "Restored as version %s.",
                                 terminal_member(arena, answer.body, "version")));
}

static int list_tags(struct remote *remote)
{
    json_t *all = json_give(remote->arena, json_object()), *tag;
    const char *token = NULL, *name;
    do {
        struct answer page =
            post(remote, remote_query(remote, "tags/list", "page_token", token), json_object());
        if (!answer_ok(&page))
            return remote_fail(remote, &page);
        json_object_update(all, json_object_get(page.body, "tags"));
        token = json_string_value(json_object_get(page.body, "page_token"));
    } while (token != NULL);
    struct grid grid = {.arena = remote->arena};
    grid_row(&grid, "TAG", "VERSION", "BRANCH", NULL);
    json_object_foreach (all, name, tag)
        grid_row(&grid, name, terminal_member(remote->arena, tag, "version"),
                 terminal_member(remote->arena, tag, "branch"), NULL);
    if (remote->json)
        terminal_json(json_give(remote->arena, json_pack("{s:O}", "tags", all)));
    else
        grid_print(&grid);
    return 0;
}

int tag_main(struct arena *arena, int argc, char **argv)
{
    const char *branch = NULL;
    bool moves = false, deletes = false;
    const struct cli_option options[] = {
        {"move", NULL, "Move a tag that exists", .flag = &moves},
        {"delete", NULL, "Delete the tag", .flag = &deletes},
        {"branch", "NAME", "A branch in place of main", .text = &branch},
    };
    const struct cli_usage usage = {
        .synopsis = "tag TABLE [NAME [VERSION]] [OPTIONS]",
        .description = "Tags a version, by default the newest. Cleanup keeps a tagged version. "
                       "Without NAME, lists\nthe table's tags.\n",
        .examples = "  lance-commitd tag 'team$events' before-import\n  lance-commitd tag "
                    "'team$events' before-import --delete\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 3,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    const text_list *words = &remote.operands;
    if ((words->count == 1 && (moves || deletes)) || (deletes && (moves || words->count == 3)))
        return cli_fail(EXIT_USAGE, "expected: lance-commitd %s", usage.synopsis);
    if (words->count == 1)
        return list_tags(&remote);
    if (deletes) {
        struct answer answer =
            post(&remote, "tags/delete", json_pack("{s:o}", "tag", json_text(words->items[1])));
        return conclude(&remote, &answer,
                        arena_printf(arena, "Deleted the tag %s.", words->items[1]));
    }
    uint64_t version = 0;
    if (words->count == 3 && !read_version(words->items[2], &version, &exit_code))
        return exit_code;
    if (words->count == 2) {
        const char *path = remote_path(&remote, "table", words->items[0], "snapshot?limit=0");
        struct answer head =
            remote_call(&remote, "GET", remote_query(&remote, path, "branch", branch), NULL);
        if (!answer_ok(&head))
            return remote_fail(&remote, &head);
        version = (uint64_t)json_integer_value(json_object_get(head.body, "version"));
    }
    struct answer answer =
        post(&remote, moves ? "tags/update" : "tags/create",
             json_pack("{s:o, s:o, s:o}", "tag", json_text(words->items[1]), "version",
                       json_u64(version), "branch", json_text(branch)));
    return conclude(
        &remote, &answer,
        arena_printf(arena, "Tagged version %zu as %s.", (size_t)version, words->items[1]));
}
