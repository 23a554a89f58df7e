#include "api/keys_json.h"

text_list key_columns_from_json(const struct json_at *at)
{
    text_list columns = {0};
    if (json_count(at) > key_columns_max)
        json_refuse(at, "more columns than the limit of %d", key_columns_max);
    for (size_t i = 0; i < json_count(at); i++) {
        struct json_at item = json_item(at, i);
        const char *name = json_read_text(item);
        if (name == NULL || *name == '\0')
            json_refuse(&item, "expected the name of a top-level column");
        for (size_t j = 0; name != NULL && j < columns.count; j++) {
            if (text_equal(name, columns.items[j]))
                json_refuse(&item, "\"%.100s\" is named twice", name);
        }
        if (json_status(at) != STATUS_OK)
            break;
        LIST_PUSH(at->reader->arena, &columns, name);
    }
    return columns;
}

static struct bytes read_hashes(struct json_at at)
{
    struct bytes hashes = json_read_bytes(at);
    if (hashes.len % key_hash_bytes != 0) {
        json_refuse(&at, "expected %d bytes for each key, found %zu in all", key_hash_bytes,
                    hashes.len);
        return (struct bytes){0};
    }
    uint64_t last = 0;
    for (size_t i = 0; i < hashes.len && json_status(&at) == STATUS_OK; i += key_hash_bytes) {
        uint64_t hash = load_le(hashes.data + i, key_hash_bytes);
        if (hash < last)
            json_refuse(&at, "hash %zu is less than the one before it; sort them",
                        i / key_hash_bytes);
        last = hash;
    }
    return hashes;
}

static struct key_claim read_claim(const struct json_at *at)
{
    json_only(at, "columns hashes checked_version rechecked_version unique passes_appends");
    struct json_at columns = json_need(at, "columns"), hashes = json_member(at, "hashes");
    struct key_claim claim = {.columns = key_columns_from_json(&columns)};
    if (claim.columns.count == 0)
        json_refuse(&columns, "expected at least one column");
    claim.is_listed = hashes.value != NULL;
    if (claim.is_listed)
        claim.hashes = read_hashes(hashes);
    claim.checked_version = json_read_u64(json_member(at, "checked_version"), INT64_MAX);
    claim.rechecked_version = json_read_u64(json_member(at, "rechecked_version"), INT64_MAX);
    claim.is_unique = json_read_bool(json_member(at, "unique"), false);
    claim.passes_appends = json_read_bool(json_member(at, "passes_appends"), false);
    if (claim.is_unique && claim.passes_appends)
        json_refuse(at, "\"unique\" and \"passes_appends\" exclude each other");
    return claim;
}

key_claim_list key_claims_from_json(const struct json_at *at)
{
    key_claim_list claims = {0};
    if (json_count(at) > key_claims_max)
        json_refuse(at, "more keys than the limit of %d", key_claims_max);
    for (size_t i = 0; i < json_count(at) && json_status(at) == STATUS_OK; i++) {
        struct json_at item = json_item(at, i);
        LIST_PUSH(at->reader->arena, &claims, read_claim(&item));
    }
    return claims;
}

void unique_keys_add_to_json(struct arena *arena, const struct policy *policy, json_t *reply)
{
    unique_key_list keys = policy_unique_keys(arena, policy);
    json_t *array = keys.count == 0 ? NULL : json_array();
    for (size_t i = 0; i < keys.count; i++) {
        json_t *columns = json_array();
        for (size_t j = 0; j < keys.items[i].columns->count; j++)
            json_array_append_new(columns, json_text(keys.items[i].columns->items[j]));
        json_array_append_new(array, json_pack("{s:o, s:b}", "columns", columns, "enforced",
                                               keys.items[i].is_enforced));
    }
    if (array != NULL)
        json_object_set_new(reply, "unique_keys", array);
}
