#include "server/access/tokens.h"

#include "server/base/system.h"

#include <openssl/crypto.h>
#include <string.h>

static const char *const role_names[] = {"none", "read", "write", "alter", "admin", "dry_run"};

const char *role_name(enum role role)
{
    return role_names[role];
}

enum role role_parse(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(role_names); i++) {
        if (text_equal(name, role_names[i]))
            return (enum role)i;
    }
    return ROLE_NONE;
}

bool token_is_rule(const struct token *token)
{
    return token->subject != NULL || token->group != NULL;
}

const struct token *tokens_find(const token_list *tokens, const char *secret)
{
    uint8_t digest[32];
    system_sha256(bytes_of_text(secret), digest);
    const struct token *found = NULL;
    for (size_t i = 0; i < tokens->count; i++) {
        if (CRYPTO_memcmp(digest, tokens->items[i].digest, sizeof(digest)) == 0 &&
            !token_is_rule(&tokens->items[i]))
            found = &tokens->items[i];
    }
    return found;
}

/* The namespace itself, or the one that holds the table. */
static size_t namespace_depth(const struct object_id *id, bool is_table)
{
    return is_table && id->count > 0 ? id->count - 1 : id->count;
}

static bool share_parts(const struct object_id *a, const struct object_id *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!text_equal(a->parts[i], b->parts[i]))
            return false;
    }
    return true;
}

static bool covers(const struct grant *grant, const struct object_id *id, bool is_table)
{
    bool reaches = grant->is_table ? is_table && grant->id.count == id->count
                                   : grant->id.count <= namespace_depth(id, is_table);
    return reaches && share_parts(&grant->id, id, grant->id.count);
}

static bool role_includes(enum role held, enum role needed)
{
    if (held == ROLE_DRY_RUN)
        return needed <= ROLE_READ || needed == ROLE_DRY_RUN;
    return held >= needed || held == ROLE_ADMIN;
}

bool token_may(const struct token *token, enum role role, const struct object_id *id, bool is_table)
{
    for (size_t i = 0; i < token->grants.count; i++) {
        const struct grant *grant = &token->grants.items[i];
        if (role_includes(grant->role, role) && covers(grant, id, is_table))
            return true;
    }
    return false;
}

struct token token_for_table(struct arena *arena, const struct token *token,
                             const struct object_id *table)
{
    struct token narrowed = *token;
    memset(&narrowed.grants, 0, sizeof(narrowed.grants));
    for (size_t i = 0; i < token->grants.count; i++) {
        if (covers(&token->grants.items[i], table, true))
            LIST_PUSH(arena, &narrowed.grants, token->grants.items[i]);
    }
    return narrowed;
}

bool token_may_see(const struct token *token, const struct object_id *namespace_id)
{
    for (size_t i = 0; i < token->grants.count; i++) {
        const struct grant *grant = &token->grants.items[i];
        bool below = namespace_depth(&grant->id, grant->is_table) >= namespace_id->count &&
                     share_parts(&grant->id, namespace_id, namespace_id->count);
        if (below || covers(grant, namespace_id, false))
            return true;
    }
    return false;
}
