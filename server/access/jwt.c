/* cjose does the cryptography. It verifies whatever algorithm a token names, so the algorithm is
 * checked here first, and so is that the key is of the kind that the algorithm needs. Keys that a
 * token carries or points to (jwk, jku, x5u) are never used. */
#include "server/access/jwt.h"

#include "server/base/system.h"

#include <cjose/cjose.h>
#include <openssl/err.h>
#include <string.h>

enum { rsa_bits_min = 2048, clock_skew_s = 60, keys_max = 256 };

struct jwt_algorithm {
    const char *name, *key_type, *curve;
};

static const struct jwt_algorithm algorithms[] = {
    {"RS256", "RSA", NULL},   {"RS384", "RSA", NULL},   {"RS512", "RSA", NULL},
    {"PS256", "RSA", NULL},   {"PS384", "RSA", NULL},   {"PS512", "RSA", NULL},
    {"ES256", "EC", "P-256"}, {"ES384", "EC", "P-384"}, {"ES512", "EC", "P-521"},
};

static const char *text_member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool jwt_has_shape(const char *text)
{
    const char *first = strchr(text, '.');
    return first != NULL && strchr(first + 1, '.') != NULL &&
           strchr(first + 1, '.') == strrchr(text, '.');
}

/* NULL unless the part is a JSON object. */
static json_t *decode_part(struct arena *arena, const char *part)
{
    uint8_t *data = NULL;
    size_t length = 0;
    json_t *value = NULL;
    if (*part != '.' && cjose_base64url_decode(part, strcspn(part, "."), &data, &length, NULL)) {
        value = json_loadb((const char *)data, length, JSON_REJECT_DUPLICATES, NULL);
        cjose_get_dealloc()(data);
    }
    if (value != NULL)
        json_give(arena, value);
    return json_is_object(value) ? value : NULL;
}

enum status jwt_parse(struct arena *arena, const char *text, struct jwt *out, struct error *err)
{
    if (strlen(text) > jwt_bytes_max)
        return error_set(err, STATUS_UNAUTHENTICATED, "the token is longer than %d bytes",
                         jwt_bytes_max);
    const json_t *header = jwt_has_shape(text) ? decode_part(arena, text) : NULL;
    *out = (struct jwt){.text = text,
                        .key_id = text_member(header, "kid"),
                        .claims = header ? decode_part(arena, strchr(text, '.') + 1) : NULL};
    const char *algorithm = text_member(header, "alg");
    if (out->claims == NULL || algorithm == NULL)
        return error_set(err, STATUS_UNAUTHENTICATED, "the token is not a well-formed JWT");
    if (json_object_get(header, "crit") != NULL)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the token's header demands extensions (crit) that the daemon lacks");
    for (size_t i = 0; i < ARRAY_LEN(algorithms); i++) {
        if (text_equal(algorithm, algorithms[i].name))
            out->algorithm = &algorithms[i];
    }
    if (out->algorithm == NULL)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the token's algorithm is \"%.20s\"; expected RS, PS or ES with 256, 384 "
                         "or 512",
                         algorithm);
    return STATUS_OK;
}

static void release_key(void *handle)
{
    cjose_jwk_release(handle);
}

static const char *copy_member(struct arena *arena, const json_t *object, const char *key)
{
    const char *text = text_member(object, key);
    return text != NULL ? arena_strdup(arena, text) : NULL;
}

/* NULL for a key that is of no use. cjose sees only the public numbers, and only if all are there.
 */
static cjose_jwk_t *import_key(struct arena *arena, const json_t *key)
{
    const char *type = text_member(key, "kty"), *use = text_member(key, "use");
    if (type == NULL || (use != NULL && !text_equal(use, "sig")))
        return NULL;
    bool is_rsa = text_equal(type, "RSA");
    json_t *numbers = NULL;
    if (is_rsa)
        numbers = json_pack("{s:s, s:s, s:s}", "kty", type, "n", text_member(key, "n"), "e",
                            text_member(key, "e"));
    else if (text_equal(type, "EC"))
        numbers = json_pack("{s:s, s:s, s:s, s:s}", "kty", type, "crv", text_member(key, "crv"),
                            "x", text_member(key, "x"), "y", text_member(key, "y"));
    if (numbers == NULL)
        return NULL;
    json_give(arena, numbers);
    const char *name;
    json_t *value;
    json_object_foreach (numbers, name, value) {
        if (json_string_length(value) == 0)
            return NULL;
    }
    cjose_jwk_t *handle = cjose_jwk_import_json((cjose_header_t *)numbers, NULL);
    ERR_clear_error();
    if (handle != NULL)
        arena_defer(arena, release_key, handle);
    return handle != NULL && is_rsa && cjose_jwk_get_keysize(handle, NULL) < rsa_bits_min ? NULL
                                                                                          : handle;
}

enum status jwt_keys_read(struct arena *arena, const json_t *set, jwt_key_list *out,
                          struct error *err)
{
    const json_t *keys = json_object_get(set, "keys");
    if (!json_is_array(keys) || json_array_size(keys) > keys_max)
        return error_set(err, STATUS_INVALID, "expected a JWK set of at most %d keys", keys_max);
    *out = (jwt_key_list){0};
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        cjose_jwk_t *handle = import_key(arena, key);
        if (handle != NULL)
            LIST_PUSH(arena, out,
                      (struct jwt_key){.id = copy_member(arena, key, "kid"),
                                       .algorithm = copy_member(arena, key, "alg"),
                                       .curve = copy_member(arena, key, "crv"),
                                       .type = copy_member(arena, key, "kty"),
                                       .handle = handle});
    }
    return STATUS_OK;
}

static bool key_fits(const struct jwt *jwt, const struct jwt_key *key)
{
    const struct jwt_algorithm *algorithm = jwt->algorithm;
    return text_equal(key->type, algorithm->key_type) &&
           (algorithm->curve == NULL || text_equal(key->curve, algorithm->curve)) &&
           (key->algorithm == NULL || text_equal(key->algorithm, algorithm->name)) &&
           (jwt->key_id == NULL || key->id == NULL || text_equal(key->id, jwt->key_id));
}

bool jwt_verify(const struct jwt *jwt, const jwt_key_list *keys)
{
    bool verified = false;
    for (size_t i = 0; i < keys->count && !verified; i++) {
        if (!key_fits(jwt, &keys->items[i]))
            continue;
        cjose_jws_t *signed_text = cjose_jws_import(jwt->text, strlen(jwt->text), NULL);
        verified =
            signed_text != NULL && cjose_jws_verify(signed_text, keys->items[i].handle, NULL);
        cjose_jws_release(signed_text);
    }
    ERR_clear_error();
    return verified;
}

static bool is_one_of(const json_t *value, const text_list *texts)
{
    for (size_t i = 0; json_is_string(value) && i < texts->count; i++) {
        if (text_equal(json_string_value(value), texts->items[i]))
            return true;
    }
    return false;
}

enum status jwt_check_claims(const struct jwt *jwt, const text_list *audiences, int64_t now_ns,
                             int64_t *expires_ns, struct error *err)
{
    const json_t *audience = json_object_get(jwt->claims, "aud");
    bool for_us = is_one_of(audience, audiences);
    for (size_t i = 0; i < json_array_size(audience); i++)
        for_us |= is_one_of(json_array_get(audience, i), audiences);
    if (!for_us)
        return error_set(err, STATUS_UNAUTHENTICATED,
                         "the token is meant for another audience (aud); expected \"%s\"",
                         audiences->items[0]);

    double now_s = (double)now_ns / NS_PER_SECOND;
    const json_t *expiry = json_object_get(jwt->claims, "exp");
    if (!json_is_number(expiry))
        return error_set(err, STATUS_UNAUTHENTICATED, "the token names no expiry (exp)");
    if (json_number_value(expiry) <= now_s)
        return error_set(err, STATUS_UNAUTHENTICATED, "the token expired %.0f seconds ago",
                         now_s - json_number_value(expiry));
    /* A token that was issued this instant must pass although the provider's clock is ahead. */
    static const char *const starts[] = {"nbf", "iat"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
        const json_t *start = json_object_get(jwt->claims, starts[i]);
        if (start != NULL &&
            (!json_is_number(start) || json_number_value(start) > now_s + clock_skew_s))
            return error_set(err, STATUS_UNAUTHENTICATED,
                             "the token is not valid yet (%s); check the clocks", starts[i]);
    }
    const int64_t last_second = INT64_MAX / NS_PER_SECOND;
    *expires_ns = (int64_t)MIN(json_number_value(expiry), (double)last_second) * NS_PER_SECOND;
    return STATUS_OK;
}
