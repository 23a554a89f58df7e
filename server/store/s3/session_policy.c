/* With T for the table's location:
 *
 *   everyone   lists and reads T/..., and reads (but cannot list) the base paths
 *   a writer   also writes T/..., and deletes staged manifests and tags
 *   nobody     writes a published manifest or a field assignment, on main or on a branch
 *
 * The manifests of MemWAL's generations lie elsewhere under T, and stay writable.
 *
 * The catalog puts no table inside a folder that ends in .lance. Any other folder may have held one
 * before it became a table itself, so there the keys reach only the folders that Lance makes. */
#include "server/store/s3/session_policy.h"

#include "api/json.h"

#include <stdlib.h>
#include <string.h>

enum { policy_bytes_max = 2048 }; /* of STS, on Amazon and on MinIO */

struct builder {
    struct arena *arena;
    const char *arn_start;
    json_t *statements;
};

static json_t *add_statement(const struct builder *builder, const char *effect, json_t *actions)
{
    json_t *statement =
        json_pack("{s:s, s:o, s:[]}", "Effect", effect, "Action", actions, "Resource");
    json_array_append_new(builder->statements, statement);
    return statement;
}

/* `place` is a bucket and a key; `patterns` end in NULL. */
static void add_resources(const struct builder *builder, json_t *statement, const char *place,
                          const char *const *patterns)
{
    for (; *patterns != NULL; patterns++)
        json_array_append_new(json_object_get(statement, "Resource"),
                              json_text(arena_printf(builder->arena, "%s%s%s", builder->arn_start,
                                                     place, *patterns)));
}

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *place_of(const char *location)
{
    return location + strlen("s3://");
}

/* Amazon has escapes for these characters, but a store that misread one would widen the keys. */
static enum status check_literal(const char *location, struct error *err)
{
    if (strpbrk(location, "*?") == NULL && strstr(location, "${") == NULL &&
        bytes_are_text(bytes_of_text(location)))
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "%s holds *, ? or ${, which a policy would take for a pattern", location);
}

static bool may_hold_tables(const char *table)
{
    return !text_ends_with(table, ".lance");
}

static void add_table(const struct builder *builder, json_t *statement, const char *table)
{
    add_resources(builder, statement, table,
                  may_hold_tables(table) ? PATTERNS("/data/*", "/_*", "/tree/*") : PATTERNS("/*"));
}

static void allow_writing(const struct builder *builder, const char *table)
{
    bool shared = may_hold_tables(table);
    json_t *deletes = add_statement(builder, "Allow", json_string("s3:DeleteObject"));
    add_resources(builder, deletes, table,
                  shared ? PATTERNS("/_*versions/*.manifest-*", "/tree/*_versions/*.manifest-*")
                         : PATTERNS("/*_versions/*.manifest-*"));
    add_resources(builder, deletes, table, PATTERNS("/_refs/tags/*"));
    /* A denial may be broader than the table, and that keeps the policy short. */
    json_t *denial =
        add_statement(builder, "Deny", json_pack("[s,s]", "s3:PutObject", "s3:DeleteObject"));
    add_resources(builder, denial, shared ? table : "*.lance",
                  PATTERNS("/_versions/*manifest", "/tree/*/_versions/*manifest"));
    add_resources(
        builder, denial, shared ? "*" : "*.lance",
        PATTERNS("/_latest.manifest", "/_field_assignments/*", "/tree/*/_field_assignments/*"));
}

/* Keeps the keys out of other tables that lie inside the places that they may reach. */
static void deny_nested(const struct builder *builder, const struct store_scope *scope)
{
    json_t *statement = add_statement(builder, "Deny", json_string("s3:*"));
    for (size_t i = 0; i <= scope->base_tables.count; i++) {
        const char *table = i == 0 ? scope->table : scope->base_tables.items[i - 1];
        if (may_hold_tables(table))
            add_resources(builder, statement, place_of(table), PATTERNS("/*.lance/*"));
    }
    for (size_t i = 0; i < scope->base_folders.count; i++)
        add_resources(builder, statement, place_of(scope->base_folders.items[i]),
                      PATTERNS("/*/data/*", "/*/_*"));
    if (json_array_size(json_object_get(statement, "Resource")) == 0)
        json_array_remove(builder->statements, json_array_size(builder->statements) - 1);
}

enum status session_policy(struct arena *arena, const struct session_policy_settings *settings,
                           const struct store_scope *scope, const char **out, struct error *err)
{
    json_t *policy =
        json_give(arena, json_pack("{s:s, s:[]}", "Version", "2012-10-17", "Statement"));
    const struct builder builder = {arena, arena_printf(arena, "arn:%s:s3:::", settings->partition),
                                    json_object_get(policy, "Statement")};
    TRY(check_literal(scope->table, err));
    const char *table = place_of(scope->table), *slash = strchr(table, '/');
    if (slash == NULL)
        return error_set(err, STATUS_UNSUPPORTED, "%s is a whole bucket", scope->table);

    json_t *list = add_statement(&builder, "Allow", json_string("s3:ListBucket"));
    add_resources(&builder, list, arena_strndup(arena, table, (size_t)(slash - table)),
                  PATTERNS(""));
    json_object_set_new(list, "Condition",
                        json_pack("{s:{s:s+}}", "StringLike", "s3:prefix", slash + 1, "/*"));
    json_t *actions = json_pack("[s]", "s3:GetObject");
    add_table(&builder, add_statement(&builder, "Allow", actions), table);
    if (scope->may_write) {
        json_array_append_new(actions, json_string("s3:PutObject"));
        json_array_append_new(actions, json_string("s3:AbortMultipartUpload"));
        allow_writing(&builder, table);
    }

    json_t *bases = NULL;
    const text_list *lists[] = {&scope->base_tables, &scope->base_folders};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        for (size_t j = 0; j < lists[i]->count; j++) {
            TRY(check_literal(lists[i]->items[j], err));
            if (bases == NULL)
                bases = add_statement(&builder, "Allow", json_string("s3:GetObject"));
            if (lists[i] == &scope->base_tables)
                add_table(&builder, bases, place_of(lists[i]->items[j]));
            else
                add_resources(&builder, bases, place_of(lists[i]->items[j]), PATTERNS("/*"));
        }
    }
    deny_nested(&builder, scope);
    /* A bucket can encrypt with KMS by default, with no setting of ours to show it. */
    if (settings->with_kms)
        json_array_append_new(builder.statements,
                              json_pack("{s:s, s:[s,s*], s:s, s:{s:{s:s}}}", "Effect", "Allow",
                                        "Action", "kms:Decrypt",
                                        scope->may_write ? "kms:GenerateDataKey" : NULL, "Resource",
                                        "*", "Condition", "StringLike", "kms:ViaService", "s3.*"));

    /* STS takes no character beyond Latin-1 unless it is escaped. */
    char *text = json_dumps(policy, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (text == NULL)
        abort();
    *out = arena_strdup(arena, text);
    free(text);
    if (strlen(*out) > policy_bytes_max)
        return error_set(err, STATUS_UNSUPPORTED,
                         "its location and base paths make a policy of %zu bytes, and STS takes %d",
                         strlen(*out), policy_bytes_max);
    return STATUS_OK;
}
