#include "api/receipt_json.h"

#include "core/wire/wire.h"

#include <stdlib.h>
#include <string.h>

enum { receipts_max = 1024, key_bytes_max = 256, digest_bytes_max = 32, counts_max = 4 };

static Pb__Receipt *read_receipt(struct json_at at)
{
    struct arena *arena = at.reader->arena;
    json_only(&at, "key digest counts");
    struct json_at key = json_need(&at, "key"), digest = json_member(&at, "digest"),
                   counts = json_member(&at, "counts");
    Pb__Receipt *receipt = wire_new(arena, &pb__receipt__descriptor);
    receipt->key = json_read_text(key);
    if (receipt->key != NULL && (*receipt->key == '\0' || strlen(receipt->key) > key_bytes_max))
        json_refuse(&key, "expected 1 to %d bytes", key_bytes_max);
    receipt->digest = wire_data(json_read_bytes(digest));
    if (receipt->digest.len > digest_bytes_max)
        json_refuse(&digest, "longer than the limit of %d bytes", digest_bytes_max);
    if (json_count(&counts) > counts_max)
        json_refuse(&counts, "more than the limit of %d numbers", counts_max);
    receipt->n_counts = json_count(&counts);
    receipt->counts = NEW_ARRAY(arena, uint64_t, receipt->n_counts);
    for (size_t i = 0; i < receipt->n_counts; i++)
        receipt->counts[i] = json_read_u64(json_item(&counts, i), INT64_MAX);
    return receipt;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(Pb__Receipt *const *)a)->key, (*(Pb__Receipt *const *)b)->key);
}

receipt_list receipts_from_json(struct json_at at)
{
    receipt_list receipts = {0};
    if (json_count(&at) > receipts_max)
        json_refuse(&at, "more receipts than the limit of %d", receipts_max);
    for (size_t i = 0; i < json_count(&at); i++)
        LIST_PUSH(at.reader->arena, &receipts, read_receipt(json_item(&at, i)));
    if (json_status(&at) != STATUS_OK || receipts.count == 0)
        return (receipt_list){0};
    qsort(receipts.items, receipts.count, sizeof(*receipts.items), compare_keys);
    for (size_t i = 1; i < receipts.count; i++) {
        if (text_equal(receipts.items[i - 1]->key, receipts.items[i]->key))
            json_refuse(&at, "two receipts have the key \"%s\"", receipts.items[i]->key);
    }
    return receipts;
}

json_t *receipts_to_json(const receipt_list *receipts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < receipts->count; i++) {
        const Pb__Receipt *receipt = receipts->items[i];
        json_t *counts = json_array();
        for (size_t j = 0; j < receipt->n_counts; j++)
            json_array_append_new(counts, json_u64(receipt->counts[j]));
        json_array_append_new(array,
                              json_pack("{s:o, s:o, s:o, s:o}", "key", json_text(receipt->key),
                                        "digest", json_base64(wire_bytes(receipt->digest)),
                                        "counts", counts, "version", json_u64(receipt->version)));
    }
    return array;
}
