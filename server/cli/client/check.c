/* Asks, with dry runs, whether a table would take a schema. */
#include "server/cli/client/print.h"
#include "server/cli/client/proposal.h"
#include "server/cli/commands.h"

enum verdict { VERDICT_YES = 0, VERDICT_NO = EXIT_REFUSED, VERDICT_UNKNOWN = EXIT_UNANSWERED };

struct check {
    struct remote remote;
    const char *table, *branch;
    json_t *document, *head_version;
    struct definition definition;
    json_t *report; /* for --json */
};

static enum verdict verdict_of(const struct answer *answer)
{
    if (answer_ok(answer))
        return VERDICT_YES;
    return answer->status == 400 ? VERDICT_NO : VERDICT_UNKNOWN;
}

static enum verdict report(struct check *check, const char *question, enum verdict verdict,
                           json_t *reply)
{
    static const char *const words[] = {"yes", "no", "unknown"};
    json_object_set_new(reply, "verdict", json_string(words[verdict]));
    json_object_set(check->report, question, reply);
    if (!check->remote.json) {
        terminal_line(check->remote.arena, "%s: %s", question, words[verdict]);
        print_changes(check->remote.arena, reply, "  ");
    }
    return verdict;
}

static enum verdict ask_append(struct check *check)
{
    const char *path = remote_path(&check->remote, "table", check->table, "commit?dry_run=true");
    json_t *body = json_pack("{s:s, s:O, s:O*}", "operation", "append", "schema",
                             json_object_get(check->definition.body, "schema"), "read_version",
                             check->head_version);
    struct answer answer = remote_call(
        &check->remote, "POST", remote_query(&check->remote, path, "branch", check->branch), body);
    return report(check, "append", verdict_of(&answer), answer.body);
}

/* It is the question that `plan` asks. Nearly any schema can be adopted by dropping what does not
 * fit, so that must be asked for. */
static enum verdict ask_adopt(struct check *check, bool may_drop)
{
    json_t *request =
        json_give(check->remote.arena,
                  json_pack("{s:O, s:b}", "definition", check->document, "allow_drop", may_drop));
    struct answer answer =
        proposal_try_definition(&check->remote, check->table, check->branch, request);
    /* Scripts read a yes as they read a commit's reply. */
    if (answer_ok(&answer))
        json_object_set_new(answer.body, "fragment_ids", json_array());
    return report(check, "adopt", verdict_of(&answer), answer.body);
}

static int run_check(struct check *check, bool append, bool adopt)
{
    struct remote *remote = &check->remote;
    const char *path = remote_path(remote, "table", check->table, "snapshot?limit=0");
    struct answer head =
        remote_call(remote, "GET", remote_query(remote, path, "branch", check->branch), NULL);
    bool is_new = adopt && !append && answer_has_reason(&head, "table_not_found");
    if (!answer_ok(&head) && !is_new) {
        remote_fail(remote, &head);
        return VERDICT_UNKNOWN;
    }
    check->head_version = json_object_get(head.body, "version");
    check->report =
        json_give(remote->arena, json_pack("{s:o, s:O?}", "table", json_text(check->table),
                                           "version", check->head_version));
    if (is_new && !remote->json)
        terminal_line(remote->arena, "%s does not exist, and would be created.", check->table);

    enum verdict appending = append || !adopt ? ask_append(check) : VERDICT_YES;
    enum verdict adopting = adopt || !append ? ask_adopt(check, adopt) : VERDICT_YES;
    if (remote->json)
        terminal_json(check->report);
    /* Of questions that were named, every one must pass; otherwise one is enough. */
    enum verdict decisive = append || adopt ? VERDICT_NO : VERDICT_YES;
    if (appending == decisive || adopting == decisive)
        return decisive;
    return MAX(appending, adopting);
}

/* Any document will do that has a schema under "schema", even if it is no definition. */
static enum status read_file(struct check *check, const char *path, struct error *err)
{
    struct arena *arena = check->remote.arena;
    if (proposal_read_definition(arena, path, &check->document, &check->definition, err) ==
        STATUS_OK)
        return STATUS_OK;
    struct error ignored;
    check->document = json_object_get(check->document, "schema");
    if (check->document == NULL ||
        definition_from_json(arena, check->document, &check->definition, &ignored) != STATUS_OK)
        return err->status;
    cli_fail(0, "only the schema is checked, since `plan` would not take the rest: %s",
             terminal_text(arena, err->message));
    return STATUS_OK;
}

int check_main(struct arena *arena, int argc, char **argv)
{
    struct check check = {0};
    bool append = false, adopt = false;
    const struct cli_option options[] = {
        {"append", NULL, "Require that data of this schema can be appended", .flag = &append},
        {"adopt", NULL,
         "Require that the table can take this schema without rewriting data, or be created",
         .flag = &adopt},
        {"branch", "NAME", "A branch in place of main", .text = &check.branch},
    };
    const struct cli_usage usage = {
        .synopsis = "check TABLE FILE [OPTIONS]",
        .description =
            "Says whether the schema in FILE could be appended to the table, or adopted by it.\n"
            "FILE is a schema in JSON (- for standard input) or a Lance data file. Nothing is\n"
            "written. Exits 0 for yes, 1 for no, and 2 if it could not tell. With neither "
            "--append\n"
            "nor --adopt, a yes to either is a yes; to stop a breaking change, give --adopt.\n",
        .examples = "  lance-commitd check 'team$events' schemas/team/events.schema.json --adopt\n"
                    "  lance-commitd check 'team$events' batch.lance --append\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 2,
        .operands_max = 2,
    };
    int exit_code;
    if (!remote_parse(&check.remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    check.table = check.remote.operands.items[0];
    struct error err;
    if (read_file(&check, check.remote.operands.items[1], &err) != STATUS_OK)
        return cli_fail(VERDICT_UNKNOWN, "%s", terminal_text(arena, err.message));
    return run_check(&check, append, adopt);
}
