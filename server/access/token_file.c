#include "server/access/tokens.h"

#include "api/time_text.h"
#include "server/base/local_file.h"
#include "server/base/url.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

enum { token_format = 1, name_length_max = 64, file_bytes_max = 16 << 20 };

enum status token_check_name(const char *name, struct error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@");
    if (length == 0 || length > name_length_max || name[length] != '\0')
        return error_set(err, STATUS_INVALID,
                         "a token's name is 1 to %d letters, digits and ._-@, not \"%s\"",
                         name_length_max, name);
    return STATUS_OK;
}

enum status token_name_rule(struct arena *arena, struct token *rule, struct error *err)
{
    if ((rule->subject == NULL) == (rule->group == NULL))
        return error_set(err, STATUS_INVALID, "expected either a subject or a group");
    const char *kind = rule->subject != NULL ? "subject" : "group";
    const char *text = rule->subject != NULL ? rule->subject : rule->group;
    const char *star = strchr(text, '*');
    if (*text == '\0' || !bytes_are_text(bytes_of_text(text)))
        return error_set(err, STATUS_INVALID, "the %s is empty, or not UTF-8", kind);
    /* Such a rule would look right, and never apply. */
    if (*text == ' ' || text_ends_with(text, " "))
        return error_set(err, STATUS_INVALID, "the %s \"%s\" starts or ends with a space", kind,
                         text);
    if (star != NULL && (rule->group != NULL || star[1] != '\0'))
        return error_set(err, STATUS_INVALID, "\"%s\": only the end of a subject may be a *", text);
    struct url url;
    if (rule->issuer != NULL)
        TRY(url_parse(arena, rule->issuer, "the issuer", &url, err));
    rule->name = arena_printf(arena, "%s %s%s%s", kind, text, rule->issuer != NULL ? " of " : "",
                              rule->issuer != NULL ? rule->issuer : "");
    return STATUS_OK;
}

static struct grant read_grant(struct arena *arena, struct json_at at)
{
    json_only(&at, "role namespace table");
    struct json_at role = json_need(&at, "role");
    struct json_at table = json_member(&at, "table"), namespace = json_member(&at, "namespace");
    struct grant grant = {.is_table = table.value != NULL};
    const char *role_text = json_read_text(role);
    const char *id = json_read_text(grant.is_table ? table : namespace);

    grant.role = role_text == NULL ? ROLE_NONE : role_parse(role_text);
    if (grant.role == ROLE_NONE)
        json_refuse(&role, "expected read, write, alter, admin or dry_run");
    struct error why;
    if (id == NULL || (grant.is_table && namespace.value != NULL))
        json_refuse(&at, "expected either \"namespace\" or \"table\"");
    else if (id[0] == '\0')
        json_refuse(&at, "the id is empty; the root namespace is \"$\"");
    else if (object_id_parse(arena, id, NULL, &grant.id, &why) != STATUS_OK)
        json_refuse(&at, "%s", why.message);
    else if (grant.is_table && grant.id.count == 0)
        json_refuse(&table, "expected a table's id");
    return grant;
}

static void read_digest(struct json_at at, uint8_t digest[32])
{
    const char *hex = json_read_text(at);
    size_t length = 0;
    if (hex == NULL || OPENSSL_hexstr2buf_ex(digest, 32, &length, hex, '\0') != 1 || length != 32)
        json_refuse(&at, "expected the secret's SHA-256, in 64 hex digits");
}

static int64_t read_expiry(struct json_at at)
{
    const char *text = json_read_text(at);
    int64_t expires_ns = 0;
    if (text != NULL && !time_parse(text, &expires_ns))
        json_refuse(&at, "expected a date or a time with its zone, such as 2027-03-01T12:00:00Z");
    return text == NULL ? 0 : MAX(expires_ns, 1);
}

static struct token read_token(struct arena *arena, struct json_at at, const token_list *earlier)
{
    struct token token = {.subject = json_read_text(json_member(&at, "subject")),
                          .group = json_read_text(json_member(&at, "group"))};
    struct error why;
    if (token_is_rule(&token)) {
        json_only(&at, "subject group issuer grants expires");
        token.issuer = json_read_text(json_member(&at, "issuer"));
        if (token_name_rule(arena, &token, &why) != STATUS_OK)
            json_refuse(&at, "%s", why.message);
    } else {
        json_only(&at, "name sha256 grants expires");
        struct json_at name = json_need(&at, "name");
        token.name = json_read_text(name);
        if (token.name != NULL && token_check_name(token.name, &why) != STATUS_OK)
            json_refuse(&name, "%s", why.message);
        read_digest(json_need(&at, "sha256"), token.digest);
    }
    struct json_at grants = json_need(&at, "grants");
    token.expires_ns = read_expiry(json_member(&at, "expires"));
    for (size_t i = 0; i < json_count(&grants); i++)
        LIST_PUSH(arena, &token.grants, read_grant(arena, json_item(&grants, i)));

    /* Names may repeat, so that a secret can be replaced while the old one still works. */
    for (size_t i = 0; !token_is_rule(&token) && i < earlier->count; i++) {
        if (memcmp(earlier->items[i].digest, token.digest, sizeof(token.digest)) == 0)
            json_refuse(&at, "has the same secret as tokens[%zu]", i);
    }
    return token;
}

static enum status parse(struct arena *arena, struct bytes text, token_list *out, struct error *err)
{
    json_t *value;
    TRY(json_parse(arena, text, &value, err));
    struct json_reader reader;
    struct json_at root = json_root(&reader, arena, value, err);
    struct json_at format = json_need(&root, "format_version");
    uint64_t version = json_read_u64(format, UINT32_MAX);
    if (version != token_format)
        json_refuse(&format, "this release reads format %d, not %" PRIu64, token_format, version);
    json_only(&root, "format_version tokens");

    struct json_at tokens = json_need(&root, "tokens");
    token_list list = {0};
    for (size_t i = 0; i < json_count(&tokens); i++) {
        struct token token = read_token(arena, json_item(&tokens, i), &list);
        LIST_PUSH(arena, &list, token);
    }
    TRY(json_status(&root));
    *out = list;
    return STATUS_OK;
}

enum status tokens_read(struct arena *arena, const char *path, token_list *out, struct error *err)
{
    struct bytes text;
    TRY(local_file_read(arena, path, file_bytes_max, &text, err));
    if (parse(arena, text, out, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "%s", path);
    return STATUS_OK;
}

json_t *token_grants_json(const struct token *token)
{
    json_t *grants = json_array();
    for (size_t i = 0; i < token->grants.count; i++) {
        const struct grant *grant = &token->grants.items[i];
        json_array_append_new(grants, json_pack("{s:s,s:o}", "role", role_name(grant->role),
                                                grant->is_table ? "table" : "namespace",
                                                json_text(grant->id.text)));
    }
    return grants;
}

json_t *token_expiry_json(const struct token *token)
{
    return token->expires_ns == 0 ? NULL : json_time(token->expires_ns);
}

json_t *tokens_json(struct arena *arena, const token_list *tokens)
{
    json_t *items = json_array();
    for (size_t i = 0; i < tokens->count; i++) {
        const struct token *token = &tokens->items[i];
        const char *digest = bytes_hex(arena, (struct bytes){token->digest, sizeof(token->digest)});
        json_t *item = token_is_rule(token)
                           ? json_pack("{s:s*,s:s*,s:s*}", "subject", token->subject, "group",
                                       token->group, "issuer", token->issuer)
                           : json_pack("{s:s,s:s}", "name", token->name, "sha256", digest);
        json_object_update_new(item, json_pack("{s:o,s:o*}", "grants", token_grants_json(token),
                                               "expires", token_expiry_json(token)));
        json_array_append_new(items, item);
    }
    return json_pack("{s:i,s:o}", "format_version", token_format, "tokens", items);
}
