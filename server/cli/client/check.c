/* Asks, with dry runs, whether a table would take a schema. */
#include "api/schema_json.h"
#include "core/format/footer.h"
#include "server/cli/client/print.h"
#include "server/cli/client/remote.h"
#include "server/cli/commands.h"
#include "server/cli/json_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum verdict { VERDICT_YES = 0, VERDICT_NO = EXIT_REFUSED, VERDICT_UNKNOWN = EXIT_UNANSWERED };

struct check {
    struct remote remote;
    const char *table, *branch;
    json_t *schema, *head_version;
    json_t *report; /* for --json */
};

static enum status read_tail(struct arena *arena, int descriptor, uint64_t size, uint64_t wanted,
                             struct bytes *out, struct error *err)
{
    size_t length = MIN(size, wanted);
    uint8_t *tail = arena_reserve(arena, length);
    if (pread(descriptor, tail, length, (off_t)(size - length)) != (ssize_t)length)
        return error_set(err, STATUS_INVALID, "cannot read its end");
    *out = (struct bytes){tail, length};
    return STATUS_OK;
}

/* Leaves `*out` alone unless the file ends as a Lance file does. */
static enum status read_footer(struct arena *arena, int descriptor, const struct footer **out,
                               struct error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode))
        return STATUS_OK;
    struct map schemas = {0};
    struct bytes tail = {0};
    uint64_t size = (uint64_t)info.st_size, wanted = footer_tail_bytes;
    enum status status = STATUS_NEEDS_INPUTS;
    while (status == STATUS_NEEDS_INPUTS) {
        TRY(read_tail(arena, descriptor, size, wanted, &tail, err));
        if (tail.len < 4 || memcmp(tail.data + tail.len - 4, "LANC", 4) != 0)
            return STATUS_OK;
        status = footer_parse(arena, &schemas, tail, size, out, &wanted, err);
    }
    return status;
}

/* A file's field ids are its own, so its columns must bind by name. */
static void forget_ids(json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_object_del(json_array_get(fields, i), "id");
        forget_ids(json_object_get(json_array_get(fields, i), "children"));
    }
}

static enum status read_schema(struct arena *arena, const char *path, json_t **out,
                               struct error *err)
{
    const struct footer *footer = NULL;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0) {
        enum status status = read_footer(arena, descriptor, &footer, err);
        close(descriptor);
        if (status != STATUS_OK)
            return error_wrap(err, status, "%s", path);
    }
    if (footer != NULL) {
        *out = json_give(arena, schema_to_json(footer->schema, (struct entries){0}, NULL));
        forget_ids(json_object_get(*out, "fields"));
        json_object_del(*out, "metadata");
        return STATUS_OK;
    }

    TRY(json_file_read(arena, path, out, err));
    if (json_object_get(*out, "schema") != NULL)
        *out = json_object_get(*out, "schema");
    struct json_reader reader;
    struct json_at root = json_root(&reader, arena, *out, err);
    json_need(&root, "fields");
    schema_from_json(&root);
    return json_status(&root) == STATUS_OK ? STATUS_OK
                                           : error_wrap(err, STATUS_INVALID, "%s", path);
}

static struct answer dry_run(struct check *check, const char *operation)
{
    const char *path = remote_path(&check->remote, "table", check->table, "commit?dry_run=true");
    json_t *body = json_pack("{s:s, s:O, s:O*}", "operation", operation, "schema", check->schema,
                             "read_version", check->head_version);
    return remote_call(&check->remote, "POST",
                       remote_query(&check->remote, path, "branch", check->branch), body);
}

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
    struct answer answer = dry_run(check, "append");
    return report(check, "append", verdict_of(&answer), answer.body);
}

/* A list's item has whatever name its writer chose. */
static const json_t *counterpart(const json_t *field, const json_t *parent, const json_t *known)
{
    const char *type = json_string_value(json_object_get(parent, "type"));
    if (type != NULL && !text_equal(type, "struct") && json_array_size(known) == 1)
        return json_array_get(known, 0);
    for (size_t i = 0; i < json_array_size(known); i++) {
        const json_t *other = json_array_get(known, i);
        if (json_equal(json_object_get(other, "name"), json_object_get(field, "name")))
            return other;
    }
    return NULL;
}

/* Gives each field the id of its counterpart among the table's, or a new one. */
static void give_ids(json_t *fields, const json_t *parent, const json_t *known, json_int_t *last_id)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        const json_t *old = counterpart(field, parent, known);
        json_int_t id = old != NULL ? json_integer_value(json_object_get(old, "id")) : ++*last_id;
        if (json_object_get(field, "id") == NULL)
            json_object_update_new(
                field, json_pack("{s:I, s:O*}", "id", id, "name", json_object_get(old, "name")));
        give_ids(json_object_get(field, "children"), old, json_object_get(old, "children"),
                 last_id);
    }
}

/* Nearly any schema can be adopted by dropping what does not fit, so that must be asked for. A
 * merge drops fields only if its schema has ids. */
static enum verdict ask_adopt(struct check *check, const json_t *head, bool may_drop)
{
    bool exists = check->head_version != NULL;
    json_int_t last_id = json_integer_value(json_object_get(head, "max_field_id"));
    if (exists && may_drop)
        give_ids(json_object_get(check->schema, "fields"), NULL,
                 json_object_get(json_object_get(head, "schema"), "fields"), &last_id);
    struct answer answer = dry_run(check, exists ? "merge" : "create");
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
    enum verdict adopting = adopt || !append ? ask_adopt(check, head.body, adopt) : VERDICT_YES;
    if (remote->json)
        terminal_json(check->report);
    /* Of questions that were named, every one must pass; otherwise one is enough. */
    enum verdict decisive = append || adopt ? VERDICT_NO : VERDICT_YES;
    if (appending == decisive || adopting == decisive)
        return decisive;
    return MAX(appending, adopting);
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
    if (read_schema(arena, check.remote.operands.items[1], &check.schema, &err) != STATUS_OK)
        return cli_fail(VERDICT_UNKNOWN, "%s", terminal_text(arena, err.message));
    return run_check(&check, append, adopt);
}
