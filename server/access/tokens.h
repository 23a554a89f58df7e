/* Who may do what: the tokens of a token file, and their grants. A loaded set never changes, and
 * may be used from any thread. */
#pragma once

#include "api/json.h"
#include "server/catalog/object_id.h"

/* Up to ROLE_ADMIN, each role includes those before it. ROLE_DRY_RUN stands aside: it may read, and
 * ask what any change would do. Only ROLE_ADMIN includes it. */
enum role { ROLE_NONE, ROLE_READ, ROLE_WRITE, ROLE_ALTER, ROLE_ADMIN, ROLE_DRY_RUN };

/* A grant on a namespace covers everything below it. */
struct grant {
    enum role role;
    bool is_table;
    struct object_id id;
};

/* One of three things: a secret of the token file; a rule of that file, which gives its grants to
 * the JWTs of a subject or a group; or the caller that a JWT stands for. */
struct token {
    const char *name;
    const char *subject, *group; /* a rule has one of them; a subject may end in "*" */
    const char *issuer;          /* of a rule, or NULL for the daemon's only one */
    const char *display_name;    /* of a JWT's caller */
    uint8_t digest[32];          /* SHA-256 of the secret */
    int64_t expires_ns;          /* since the Unix epoch; 0 for never */
    LIST(struct grant) grants;
};

typedef LIST(struct token) token_list;

const char *role_name(enum role role);
/* ROLE_NONE for any other name. */
enum role role_parse(const char *name);

bool token_is_rule(const struct token *token);
/* Checks a rule's subject, group and issuer, and names it after them. */
MUST_USE enum status token_name_rule(struct arena *arena, struct token *rule, struct error *err);

/* Compares with every token, in a time that does not depend on the secret. NULL if none matches. */
const struct token *tokens_find(const token_list *tokens, const char *secret);
bool token_may(const struct token *token, enum role role, const struct object_id *id,
               bool is_table);
/* A copy, which borrows from `token`, with only those of its grants that cover the table. */
struct token token_for_table(struct arena *arena, const struct token *token,
                             const struct object_id *table);
/* Whether a grant covers the namespace or lies below it. */
bool token_may_see(const struct token *token, const struct object_id *namespace_id);
json_t *token_grants_json(const struct token *token);
/* NULL if it never expires. */
json_t *token_expiry_json(const struct token *token);

/* Reads a token file into `arena`. Any mistake refuses the whole file, and is named with its place;
 * a missing file is STATUS_NOT_FOUND. */
MUST_USE enum status tokens_read(struct arena *arena, const char *path, token_list *out,
                                 struct error *err);
/* The content of a token file. */
json_t *tokens_json(struct arena *arena, const token_list *tokens);
/* STATUS_INVALID unless `name` can stand for a caller in logs and in history. */
MUST_USE enum status token_check_name(const char *name, struct error *err);
