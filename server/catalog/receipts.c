#include "server/catalog/receipts.h"

#include "api/json.h"
#include "server/base/system.h"
#include "server/catalog/layout.h"

#include <inttypes.h>
#include <string.h>

enum { RECEIPT_FORMAT = 1, slot_count = 1024, receipt_bytes_max = 4096 };

/* Branches count from the same versions, so each starts at another slot. */
static const char *location_of(struct store *store, struct arena *arena,
                               const struct receipt *receipt)
{
    const char *name = strrchr(receipt->staged, '/');
    uint8_t digest[32];
    system_sha256(
        (struct bytes){(const uint8_t *)receipt->staged, (size_t)(name - receipt->staged)}, digest);
    return arena_printf(arena, "%s/%" PRIu64, layout_receipts(store, arena, receipt->uid),
                        (load_le(digest, 2) + receipt->version) % slot_count);
}

static struct bytes content_of(struct arena *arena, const struct receipt *receipt,
                               struct bytes manifest)
{
    uint8_t digest[32];
    system_sha256(manifest, digest);
    return json_render(arena, json_pack("{s:i, s:o, s:s}", "format", RECEIPT_FORMAT, "staged",
                                        json_text(receipt->staged), "sha256",
                                        bytes_hex(arena, (struct bytes){digest, sizeof(digest)})));
}

struct store_call receipt_call(struct store *store, struct arena *arena,
                               const struct receipt *receipt, struct bytes manifest)
{
    struct bytes content = content_of(arena, receipt, manifest);
    return (struct store_call){.verb = STORE_PUT,
                               .location = location_of(store, arena, receipt),
                               .parts = CLONE(arena, &content),
                               .part_count = 1};
}

enum status receipt_find(struct store *store, struct arena *arena, const struct receipt *receipt,
                         struct bytes manifest, bool *out, struct error *err)
{
    struct store_call get = {.verb = STORE_GET,
                             .location = location_of(store, arena, receipt),
                             .bytes_max = receipt_bytes_max};
    enum status status = store_do(store, arena, &get, err);
    *out = status == STATUS_OK && bytes_equal(get.content, content_of(arena, receipt, manifest));
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

enum status receipts_expire(struct store *store, struct arena *arena, const char *uid,
                            int64_t before_ns, struct error *err)
{
    struct store_call list = {
        .verb = STORE_LIST, .location = layout_receipts(store, arena, uid), .details = true};
    TRY(store_do(store, arena, &list, err));
    LIST(struct store_call) deletes = {0};
    for (size_t i = 0; i < list.entries.count; i++) {
        const struct store_entry *entry = &list.entries.items[i];
        if (!entry->is_folder && entry->modified_ns < before_ns)
            LIST_PUSH(arena, &deletes,
                      (struct store_call){
                          .verb = STORE_DELETE,
                          .location = arena_printf(arena, "%s/%s", list.location, entry->name)});
    }
    if (deletes.count > 0)
        store_run(store, arena, deletes.items, deletes.count);
    for (size_t i = 0; i < deletes.count; i++)
        TRY(store_call_status(&deletes.items[i], err));
    return STATUS_OK;
}

enum status receipts_remove(struct store *store, struct arena *arena, const char *uid,
                            struct error *err)
{
    return store_remove_tree(store, layout_receipts(store, arena, uid), err);
}
