/* `plan` and `apply`. To apply is to:
 *
 * 1. Make the plan, and stop if any of it is refused, drops a column unasked, or is not in the
 * saved plan.
 * 2. Carry out its items in order. Each names the state that it was planned on, and the daemon
 * refuses it if that has changed.
 *
 * The first failure in step 2 ends the run. What was done stays, and the next run plans the rest.
 */
#include "core/base/map.h"
#include "server/cli/client/plan.h"
#include "server/cli/client/terminal.h"
#include "server/cli/commands.h"
#include "server/cli/json_file.h"

#include <stdio.h>

#define PLAN_OPTIONS(plan)                                                                         \
    {"drop-tables", NULL, "Drop the tables that have no file", .flag = &(plan)->drop_tables},      \
        {"all", NULL, "The folder speaks for the whole warehouse, even with no file at its top",   \
         .flag = &(plan)->whole_warehouse},                                                        \
    {                                                                                              \
        "current-policies", NULL,                                                                  \
            "Judge by the policies in force as well as by the files', so that a change cannot "    \
            "loosen the rule that it breaks",                                                      \
            .flag = &(plan)->current_policies                                                      \
    }

static int read_and_plan(struct plan *plan)
{
    struct arena *arena = plan->remote->arena;
    schema_folder folder;
    struct error err;
    if (schema_folder_read(arena, plan->remote->operands.items[0], &folder, &err) != STATUS_OK)
        return cli_fail(EXIT_UNANSWERED, "%s", terminal_text(arena, err.message));
    return plan_make(plan, &folder);
}

int plan_main(struct arena *arena, int argc, char **argv)
{
    struct remote remote;
    struct plan plan = {.remote = &remote};
    bool markdown = false;
    const struct cli_option options[] = {
        PLAN_OPTIONS(&plan),
        {"markdown", NULL, "Print Markdown, for a comment on a pull request", .flag = &markdown},
    };
    const struct cli_usage usage = {
        .synopsis = "plan DIR [OPTIONS]",
        .description = "Shows how the daemon's tables and policies differ from the files in DIR, "
                       "and whether each\n"
                       "change would be accepted. Nothing is written. Exits 0 if there is no "
                       "difference, 3 if there\n"
                       "are differences and none is refused, 1 if one is refused, and 2 if it "
                       "could not tell.\n",
        .examples =
            "  lance-commitd plan schemas\n  lance-commitd plan schemas --markdown > comment.md\n"
            "  lance-commitd plan schemas --json > plan.json\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    if (markdown && remote.json)
        return cli_fail(EXIT_USAGE, "--markdown and --json exclude each other");
    exit_code = read_and_plan(&plan);
    if (exit_code != 0)
        return exit_code;
    if (remote.json)
        terminal_json(plan_to_json(&plan));
    else
        (markdown ? plan_print_markdown : plan_print)(&plan);
    return plan_exit_code(&plan);
}

static bool changes_something(const struct plan_item *item)
{
    return item->action <= PLAN_DROP_TABLE;
}

static const char *key_of(struct arena *arena, const char *object, const char *fingerprint)
{
    return arena_printf(arena, "%s %s", fingerprint, object);
}

/* The saved plan may have more, which an earlier run has done. */
static int check_saved(const struct plan *plan, const char *path)
{
    struct arena *arena = plan->remote->arena;
    json_t *saved;
    struct error err;
    if (json_file_read(arena, path, &saved, &err) != STATUS_OK)
        return cli_fail(EXIT_USAGE, "%s", terminal_text(arena, err.message));
    json_t *changes = json_object_get(saved, "changes");
    if (!json_is_array(changes))
        return cli_fail(EXIT_USAGE, "%s is not what `plan --json` prints", path);
    struct map approved = {0};
    for (size_t i = 0; i < json_array_size(changes); i++) {
        json_t *change = json_array_get(changes, i);
        map_put(arena, &approved,
                bytes_of_text(key_of(arena, terminal_member(arena, change, "object"),
                                     terminal_member(arena, change, "fingerprint"))),
                change);
    }
    int exit_code = 0;
    for (size_t i = 0; i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        if (changes_something(item) &&
            map_get(&approved, bytes_of_text(key_of(arena, item->id.text, item->fingerprint))) ==
                NULL)
            exit_code =
                cli_fail(EXIT_REFUSED,
                         "%s: the daemon or the file has changed since it was planned; plan again",
                         terminal_text(arena, plan_item_title(arena, item)));
    }
    return exit_code;
}

static int check_plan(const struct plan *plan, bool drop_columns, const char *saved)
{
    struct arena *arena = plan->remote->arena;
    int exit_code = plan_exit_code(plan);
    if (exit_code == EXIT_REFUSED || exit_code == EXIT_UNANSWERED)
        return exit_code;
    exit_code = saved == NULL ? 0 : check_saved(plan, saved);
    for (size_t i = 0; !drop_columns && i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        if (json_array_size(json_object_get(item->reply, "drops")) > 0)
            exit_code = cli_fail(
                EXIT_REFUSED, "%s",
                terminal_text(arena, arena_printf(arena,
                                                  "%s would lose %s; give --drop-columns if that "
                                                  "is meant, or \"renamed_from\" for a rename",
                                                  item->id.text,
                                                  terminal_member(arena, item->reply, "drops"))));
    }
    return exit_code;
}

static struct answer carry_out(struct remote *remote, const struct plan_item *item,
                               bool drop_columns, const char *message)
{
    const char *id = item->id.text;
    if (item->action == PLAN_CREATE_NAMESPACE)
        return remote_call(remote, "POST", remote_path(remote, "namespace", id, "create"),
                           json_pack("{s:s}", "mode", "ExistOk"));
    if (item->action == PLAN_DROP_TABLE)
        return remote_call(
            remote, "POST", remote_path(remote, "table", id, "drop"),
            json_pack("{s:O*}", "table_uid", json_object_get(item->reply, "table_uid")));
    if (item->action == PLAN_SET_POLICY) {
        json_t *document = json_copy(item->wanted);
        json_object_set(document, "version", json_object_get(item->live, "version"));
        return remote_call(remote, "PUT", plan_policy_path(remote, &item->id, item->is_table),
                           document);
    }
    return remote_call(remote, "PUT", remote_path(remote, "table", id, "definition"),
                       json_pack("{s:O, s:b, s:O?, s:o}", "definition", item->wanted, "allow_drop",
                                 drop_columns, "fingerprint",
                                 json_object_get(item->reply, "fingerprint"), "message",
                                 json_text(message)));
}

int apply_main(struct arena *arena, int argc, char **argv)
{
    struct remote remote;
    struct plan plan = {.remote = &remote};
    bool drop_columns = false;
    const char *saved = NULL, *message = NULL;
    const struct cli_option options[] = {
        {"drop-columns", NULL, "Drop the columns, and stop the tracking, that a file leaves out",
         .flag = &drop_columns},
        PLAN_OPTIONS(&plan),
        {"plan", "FILE", "Do nothing that is not in this output of `plan --json`", .text = &saved},
        {"message", "TEXT", "A note for the tables' history", "apply", .text = &message},
    };
    const struct cli_usage usage = {
        .synopsis = "apply DIR [OPTIONS]",
        .description =
            "Creates namespaces and tables, changes schemas and sets policies, so that the daemon "
            "matches\n"
            "the files in DIR. It changes nothing if any part would be refused. After a failure, "
            "run it\n"
            "again. Exits 0 when done, 1 if it was refused, and 2 if the daemon gave no verdict.\n",
        .examples = "  lance-commitd apply schemas\n  lance-commitd apply schemas --plan plan.json "
                    "--drop-columns\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 1,
    };
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    exit_code = read_and_plan(&plan);
    if (exit_code != 0)
        return exit_code;
    if (remote.json)
        terminal_json(plan_to_json(&plan));
    else
        plan_print(&plan);
    fflush(stdout);
    exit_code = check_plan(&plan, drop_columns, saved);
    if (exit_code != 0)
        return cli_fail(exit_code, "nothing was changed");

    size_t done = 0;
    for (size_t i = 0; i < plan.items.count; i++) {
        const struct plan_item *item = &plan.items.items[i];
        if (!changes_something(item) && item->action != PLAN_SAME_TABLE)
            continue;
        struct answer answer = carry_out(&remote, item, drop_columns, message);
        if (!answer_ok(&answer)) {
            cli_fail(0, "stopped at \"%s\" after %zu changes; run apply again for the rest",
                     terminal_text(arena, plan_item_title(arena, item)), done);
            return remote_fail(&remote, &answer);
        }
        done += changes_something(item);
    }
    if (!remote.json)
        printf("Changes applied: %zu.\n", done);
    return 0;
}
