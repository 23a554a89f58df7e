/* Signed JSON Web Tokens, and the key sets that verify them. Nothing here uses the network or a
 * clock. Results live in the arena, and any number of threads may read them. */
#pragma once

#include "api/json.h"

enum { jwt_bytes_max = 16 << 10 };

struct jwt {
    const char *text;
    const struct jwt_algorithm *algorithm;
    const char *key_id; /* or NULL */
    json_t *claims;     /* an object; not to be believed before jwt_verify */
};

typedef LIST(struct jwt_key) jwt_key_list;

struct jwt_key {
    const char *id, *algorithm, *curve; /* each may be NULL */
    const char *type;
    void *handle;
};

/* Whether the text has the three parts of a signed token. */
bool jwt_has_shape(const char *text);
/* Borrows `text`. STATUS_UNAUTHENTICATED unless it is well formed and names an asymmetric
 * algorithm. */
MUST_USE enum status jwt_parse(struct arena *arena, const char *text, struct jwt *out,
                               struct error *err);
/* Reads a JWK set. Keys that cannot verify a token, or are too weak, are left out. */
MUST_USE enum status jwt_keys_read(struct arena *arena, const json_t *set, jwt_key_list *out,
                                   struct error *err);
/* Whether one of the keys made the signature. */
bool jwt_verify(const struct jwt *jwt, const jwt_key_list *keys);
/* Checks the audience and the times, and gives the expiry. STATUS_UNAUTHENTICATED says why not. */
MUST_USE enum status jwt_check_claims(const struct jwt *jwt, const text_list *audiences,
                                      int64_t now_ns, int64_t *expires_ns, struct error *err);
