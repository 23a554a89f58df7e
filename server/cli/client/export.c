/* `export`: writes a daemon's definitions and policies as a folder. */
#include "api/policy_json.h"
#include "core/base/map.h"
#include "server/cli/client/plan.h"
#include "server/cli/client/proposal.h"
#include "server/cli/client/terminal.h"
#include "server/cli/commands.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct exporting {
    struct remote *remote;
    const char *folder;
    struct map filled; /* the namespaces that have got a table's file, by id */
    size_t tables;
    int exit_code;
};

static void make_parents(struct arena *arena, const char *path)
{
    char *copy = arena_strdup(arena, path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(copy, 0777); /* a failure shows when the file is opened */
        *slash = '/';
    }
}

static void write_json(struct exporting *exporting, struct arena *arena, const char *path,
                       const json_t *content)
{
    make_parents(arena, path);
    FILE *file = fopen(path, "we");
    bool written =
        file != NULL && json_dumpf(content, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
    if ((file != NULL && fclose(file) != 0) || !written)
        exporting->exit_code = cli_fail(EXIT_UNANSWERED, "cannot write %s: %s",
                                        terminal_text(arena, path), strerror(errno));
}

/* Reports a failure and goes on, so that one damaged table does not hold up the rest. */
static json_t *fetch(struct exporting *exporting, struct remote *remote, const struct object_id *id,
                     const char *path)
{
    struct answer answer = remote_call(remote, "GET", path, NULL);
    if (answer_ok(&answer))
        return answer.body;
    /* A token for one table may pass through the namespaces above it, and not read their policies.
     */
    if (answer.status != 403)
        exporting->exit_code = cli_fail(
            EXIT_UNANSWERED, "%s",
            terminal_text(remote->arena,
                          arena_printf(remote->arena, "%s: %s", id->text,
                                       terminal_member(remote->arena, answer.body, "error"))));
    return NULL;
}

static void export_one(struct exporting *exporting, const struct object_id *id, bool is_table)
{
    struct remote remote = *exporting->remote;
    struct arena *arena = remote.arena = arena_new();
    json_t *definition = is_table ? fetch(exporting, &remote, id,
                                          remote_path(&remote, "table", id->text, "definition"))
                                  : NULL;
    if (definition != NULL) {
        write_json(exporting, arena, schema_folder_definition(arena, exporting->folder, id),
                   definition);
        exporting->tables++;
    }
    json_t *policy = is_table && definition == NULL
                         ? NULL
                         : fetch(exporting, &remote, id, plan_policy_path(&remote, id, is_table));
    json_t *rules = json_give(arena, policy_json_rules(policy));
    const char *path = schema_folder_policy(arena, exporting->folder, id, is_table);
    /* The root's file says that the folder speaks for the whole warehouse. An empty namespace's
     * file keeps its folder in git. */
    bool marks = !is_table &&
                 (id->count == 0 || map_get(&exporting->filled, bytes_of_text(id->text)) == NULL);
    if (policy != NULL && (json_object_size(rules) > 0 || marks || access(path, F_OK) == 0))
        write_json(exporting, arena, path, rules);
    arena_free(arena);
}

static void export_all(struct exporting *exporting, const char *path, const char *key,
                       bool are_tables)
{
    struct remote *remote = exporting->remote;
    struct answer all = remote_pages(remote, path, key, 0);
    const json_t *names = json_object_get(all.body, key);
    if (!answer_ok(&all))
        exporting->exit_code = proposal_unanswered(remote, &all);
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct object_id id;
        if (!proposal_read_id(remote, json_array_get(names, i), &id)) {
            exporting->exit_code = EXIT_UNANSWERED;
            return;
        }
        for (size_t depth = 1; are_tables && depth < id.count; depth++)
            map_put(remote->arena, &exporting->filled,
                    bytes_of_text(object_id_prefix(remote->arena, &id, depth).text), exporting);
        export_one(exporting, &id, are_tables);
    }
    if (answer_ok(&all) && are_tables) {
        export_one(exporting, &(struct object_id){.text = "$"}, false);
        export_all(exporting, "/v1/namespace", "namespaces", false);
    }
}

int export_main(struct arena *arena, int argc, char **argv)
{
    const struct cli_usage usage = {
        .synopsis = "export DIR [OPTIONS]",
        .description =
            "Writes the definition and the policy of every table and namespace that you may read "
            "into DIR,\n"
            "for `plan`, `apply` and `serve --load`. It replaces their files, and removes none.\n",
        .examples = "  lance-commitd export schemas\n",
        .operands_min = 1,
        .operands_max = 1,
    };
    struct remote remote;
    int exit_code;
    if (!remote_parse(&remote, arena, &usage, argc, argv, &exit_code))
        return exit_code;
    struct exporting exporting = {.remote = &remote, .folder = remote.operands.items[0]};
    if (*exporting.folder == '\0')
        return cli_fail(EXIT_USAGE, "the folder's name is empty");
    export_all(&exporting, "/v1/table?include_declared=false", "tables", true);
    if (exporting.exit_code == 0 && remote.json)
        terminal_json(json_give(arena, json_pack("{s:o}", "tables", json_u64(exporting.tables))));
    else if (exporting.exit_code == 0)
        printf("Tables exported: %zu.\n", exporting.tables);
    return exporting.exit_code;
}
