/* Edits a token file. Only the hash of a secret is ever stored. */
#include "api/time_text.h"
#include "server/access/tokens.h"
#include "server/base/system.h"
#include "server/cli/commands.h"
#include "server/cli/options.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct edit {
    struct arena *arena;
    const char *path;
    text_list namespace_grants, table_grants;
    const char *expires;
    bool rotate;
    struct token rule; /* the subject, the group and the issuer that were given */
    token_list tokens;
};

/* The file keeps its owner and mode, so that the daemon's user can still read it. */
static bool write_like(int descriptor, const char *path, const json_t *content)
{
    struct stat old;
    if (stat(path, &old) == 0 && (fchown(descriptor, old.st_uid, old.st_gid) != 0 ||
                                  fchmod(descriptor, old.st_mode & 0777) != 0))
        return false;
    return json_dumpfd(content, descriptor, JSON_INDENT(2)) == 0 &&
           write(descriptor, "\n", 1) == 1 && fsync(descriptor) == 0;
}

static enum status save(const struct edit *edit, struct error *err)
{
    char *temporary = arena_printf(edit->arena, "%s.XXXXXX", edit->path);
    int descriptor = mkstemp(temporary);
    if (descriptor < 0)
        return error_set(err, STATUS_INVALID, "cannot write %s: %s", edit->path, strerror(errno));
    json_t *content = tokens_json(edit->arena, &edit->tokens);
    enum status status = STATUS_OK;
    if (!write_like(descriptor, edit->path, content) || rename(temporary, edit->path) != 0) {
        status = error_set(err, STATUS_INVALID, "cannot write %s: %s", edit->path, strerror(errno));
        unlink(temporary);
    }
    json_decref(content);
    close(descriptor);
    return status;
}

static enum status add_grants(struct arena *arena, const text_list *texts, bool is_table,
                              struct token *token, struct error *err)
{
    for (size_t i = 0; i < texts->count; i++) {
        char *id = arena_strdup(arena, texts->items[i]);
        struct grant grant = {.role = role_parse(strsep(&id, ":")), .is_table = is_table};
        /* "read:" is more likely an unset shell variable than a wish to grant everything. */
        if (grant.role == ROLE_NONE || (id != NULL && id[0] == '\0'))
            return error_set(
                err, STATUS_INVALID,
                "\"%s\": expected ROLE:ID, with the role read, write, alter, admin or dry_run",
                texts->items[i]);
        TRY(object_id_parse(arena, id != NULL ? id : "$", NULL, &grant.id, err));
        if (is_table && grant.id.count == 0)
            return error_set(err, STATUS_INVALID, "\"%s\": expected ROLE:TABLE", texts->items[i]);
        LIST_PUSH(arena, &token->grants, grant);
    }
    return STATUS_OK;
}

/* The newest token of that name, or NULL. */
static struct token *find_named(const token_list *tokens, const char *name)
{
    for (size_t i = tokens->count; i-- > 0;) {
        if (text_equal(tokens->items[i].name, name))
            return &tokens->items[i];
    }
    return NULL;
}

static enum status read_expiry(const char *text, int64_t *expires_ns, struct error *err)
{
    uint64_t life_ms;
    int64_t now_ns = system_now_ns();
    if (duration_parse(text, &life_ms))
        *expires_ns = now_ns + (int64_t)life_ms * NS_PER_MS;
    else if (!time_parse(text, expires_ns))
        return error_set(err, STATUS_INVALID,
                         "--expires: expected a length of time such as 90d, a date or an RFC 3339 "
                         "time, found \"%s\"",
                         text);
    if (*expires_ns <= now_ns)
        return error_set(err, STATUS_INVALID, "--expires: %s has passed", text);
    return STATUS_OK;
}

static enum status read_terms(const struct edit *edit, struct token *token, struct error *err)
{
    TRY(add_grants(edit->arena, &edit->namespace_grants, false, token, err));
    TRY(add_grants(edit->arena, &edit->table_grants, true, token, err));
    return edit->expires != NULL ? read_expiry(edit->expires, &token->expires_ns, err) : STATUS_OK;
}

/* Rules add up, so each keeps its own expiry. */
static enum status add_rule(struct edit *edit, struct error *err)
{
    TRY(read_terms(edit, &edit->rule, err));
    if (edit->rule.grants.count == 0)
        return error_set(err, STATUS_INVALID, "a rule needs a --grant or a --grant-table");
    LIST_PUSH(edit->arena, &edit->tokens, edit->rule);
    return save(edit, err);
}

static enum status create(struct edit *edit, const char *name, struct error *err)
{
    if (token_is_rule(&edit->rule))
        return add_rule(edit, err);
    struct token token = {.name = name};
    TRY(token_check_name(name, err));
    TRY(read_terms(edit, &token, err));
    const struct token *known = find_named(&edit->tokens, name);
    if (known != NULL && !edit->rotate)
        return error_set(err, STATUS_EXISTS,
                         "there is a token \"%s\" already; revoke it, or use --rotate", name);
    if (known != NULL && token.grants.count == 0)
        token.grants = known->grants;
    /* A new secret must not outlive the old one by accident. */
    if (known != NULL && known->expires_ns != 0 && edit->expires == NULL)
        return error_set(err, STATUS_INVALID,
                         "the token \"%s\" expires, so its new secret needs --expires too", name);
    if (token.grants.count == 0)
        return error_set(err, STATUS_INVALID, "a token needs a --grant or a --grant-table");

    uint8_t random[32];
    system_random(random, sizeof(random));
    const char *secret = arena_printf(
        edit->arena, "lcd_%s", bytes_hex(edit->arena, (struct bytes){random, sizeof(random)}));
    system_sha256(bytes_of_text(secret), token.digest);
    LIST_PUSH(edit->arena, &edit->tokens, token);
    TRY(save(edit, err));
    puts(secret);
    return STATUS_OK;
}

static enum status revoke_named(struct edit *edit, const char *name, struct error *err)
{
    const struct token *newest = find_named(&edit->tokens, name);
    if (newest == NULL)
        return error_set(err, STATUS_NOT_FOUND, "%s has no token \"%s\"", edit->path, name);
    token_list kept = {0};
    for (size_t i = 0; i < edit->tokens.count; i++) {
        const struct token *token = &edit->tokens.items[i];
        if (!text_equal(token->name, name) || (edit->rotate && token == newest))
            LIST_PUSH(edit->arena, &kept, *token);
    }
    edit->tokens = kept;
    return save(edit, err);
}

static enum status list(struct edit *edit, struct error *err)
{
    TRY(tokens_read(edit->arena, edit->path, &edit->tokens, err));
    for (size_t i = 0; i < edit->tokens.count; i++) {
        const struct token *token = &edit->tokens.items[i];
        printf("%-20s", token->name);
        for (size_t j = 0; j < token->grants.count; j++) {
            const struct grant *grant = &token->grants.items[j];
            printf("%s %s on %s %s", j == 0 ? "" : ",", role_name(grant->role),
                   grant->is_table ? "table" : "namespace", grant->id.text);
        }
        if (token->expires_ns != 0)
            printf("; %s %.19sZ", token->expires_ns > system_now_ns() ? "expires" : "expired",
                   json_string_value(json_give(edit->arena, token_expiry_json(token))));
        putchar('\n');
    }
    return STATUS_OK;
}

/* Locks the folder, since the file is replaced: two edits at once must not lose one. */
static enum status change(struct edit *edit, bool creating, const char *name, struct error *err)
{
    const char *real = realpath(edit->path, arena_reserve(edit->arena, PATH_MAX));
    edit->path = real != NULL ? real : edit->path;
    const char *parent = dirname(arena_strdup(edit->arena, edit->path));
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_set(err, STATUS_INVALID, "cannot open %s: %s", parent, strerror(errno));
    flock(folder, LOCK_EX);
    enum status status = tokens_read(edit->arena, edit->path, &edit->tokens, err);
    if (status == STATUS_OK || (status == STATUS_NOT_FOUND && creating))
        status = creating ? create(edit, name, err) : revoke_named(edit, name, err);
    fsync(folder);
    close(folder);
    return status;
}

int token_main(struct arena *arena, int argc, char **argv)
{
    struct edit edit = {.arena = arena};
    const struct cli_option options[] = {
        {"token-file", "FILE", "The file that `serve --token-file` reads", .text = &edit.path,
         .required = true, .from_environment = true},
        {"grant", "ROLE[:NAMESPACE]",
         "A role on a namespace and all below it, or on everything; may be repeated",
         .list = &edit.namespace_grants},
        {"grant-table", "ROLE:TABLE", "A role on one table; may be repeated",
         .list = &edit.table_grants},
        {"subject", "SUB", "In place of NAME: the JWTs with this subject, which may end in *",
         .text = &edit.rule.subject},
        {"group", "GROUP", "In place of NAME: the JWTs of this group's members",
         .text = &edit.rule.group},
        {"issuer", "URL", "Whose subject or group it is, if the daemon trusts several issuers",
         .text = &edit.rule.issuer},
        {"expires", "WHEN", "With create: after this long, such as 90d, or at this date or time",
         .text = &edit.expires},
        {"rotate", NULL,
         "With create, add a secret to an existing name; with revoke, keep the newest secret",
         .flag = &edit.rotate},
    };
    const struct cli_usage usage = {
        .synopsis = "token create NAME | grant | revoke [NAME] | list [OPTIONS]",
        .description =
            "Edits a token file. `create` prints the new secret, which is stored only as a hash.\n"
            "`grant` gives roles to a --subject or a --group of single sign-on, with no secret.\n"
            "The roles are read, write, alter and admin; each includes those before it.\n"
            "The role dry_run may read and ask what a change would do, as `plan` does.\n"
            "Send the daemon SIGHUP to put a change in force.\n",
        .examples =
            "  lance-commitd token create ops --token-file tokens.json --grant admin\n"
            "  lance-commitd token create etl --token-file tokens.json --grant read:team \\\n"
            "      --grant-table 'write:team$events'\n"
            "  lance-commitd token grant --group analysts --token-file tokens.json --grant read\n",
        .options = options,
        .option_count = ARRAY_LEN(options),
        .operands_min = 1,
        .operands_max = 2,
    };
    text_list words;
    int exit_code;
    if (!options_parse(arena, &usage, argc, argv, &words, &exit_code))
        return exit_code;

    const char *verb = words.items[0];
    bool for_rule = token_is_rule(&edit.rule) || edit.rule.issuer != NULL;
    bool creating = text_equal(verb, for_rule ? "grant" : "create");
    bool changing = creating || text_equal(verb, "revoke");
    if (!for_rule && text_equal(verb, "grant"))
        return cli_fail(EXIT_USAGE, "`token grant` needs a --subject or a --group");
    if (for_rule && (!changing || words.count != 1 || edit.rotate))
        return cli_fail(EXIT_USAGE,
                        "--subject and --group go with `token grant` or `token revoke`, "
                        "and with no NAME or --rotate");
    if (!for_rule && (changing ? words.count != 2 : words.count != 1 || !text_equal(verb, "list")))
        return cli_fail(EXIT_USAGE, "expected: lance-commitd %s", usage.synopsis);
    if (!creating && edit.namespace_grants.count + edit.table_grants.count > 0)
        return cli_fail(EXIT_USAGE, "only `token create` takes grants, as does `token grant`");
    if (!creating && edit.expires != NULL)
        return cli_fail(EXIT_USAGE, "only `token create` takes --expires, as does `token grant`");
    struct error err;
    if (for_rule && token_name_rule(arena, &edit.rule, &err) != STATUS_OK)
        return cli_fail(EXIT_USAGE, "%s", err.message);
    const char *name = for_rule ? edit.rule.name : words.items[words.count - 1];
    if ((changing ? change(&edit, creating, name, &err) : list(&edit, &err)) != STATUS_OK)
        return cli_fail(EXIT_FAILURE, "%s", err.message);
    return 0;
}
