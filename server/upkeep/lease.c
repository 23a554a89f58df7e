#include "server/upkeep/lease.h"

#include "api/json.h"
#include "server/base/system.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

enum { lease_bytes_max = 4096 };

/* One that has lapsed, is damaged, or was dated by a clock far ahead of ours has no holder. */
static enum status read_lease(struct store *store, struct arena *arena, const char *location,
                              bool *exists, struct upkeep_lease *out, struct error *err)
{
    struct store_call get = {.verb = STORE_GET, .location = location, .bytes_max = lease_bytes_max};
    enum status status = store_do(store, arena, &get, err);
    *out = (struct upkeep_lease){0};
    *exists = status != STATUS_NOT_FOUND;
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE ? STATUS_OK : status;
    json_t *stored;
    if (json_parse(arena, get.content, &stored, err) != STATUS_OK)
        return STATUS_OK;
    int64_t expires_ns = json_integer_value(json_object_get(stored, "expires_ns")),
            now_ns = system_now_ns();
    if (expires_ns > now_ns && expires_ns - now_ns <= 2LL * lease_seconds_max * NS_PER_SECOND)
        *out =
            (struct upkeep_lease){json_string_value(json_object_get(stored, "holder")), expires_ns};
    return STATUS_OK;
}

enum status upkeep_lease_ask(struct store *store, struct arena *arena, const char *uid,
                             const char *holder, uint64_t seconds, struct upkeep_lease *out,
                             struct error *err)
{
    struct store_call call = {.location = layout_upkeep_lease(store, arena, uid)};
    bool exists;
    TRY(read_lease(store, arena, call.location, &exists, out, err));
    if (out->holder != NULL && !text_equal(out->holder, holder))
        return STATUS_OK;
    if (seconds == 0) {
        *out = (struct upkeep_lease){0};
        call.verb = STORE_DELETE;
        return exists ? store_do(store, arena, &call, err) : STATUS_OK;
    }
    *out = (struct upkeep_lease){holder, system_now_ns() + (int64_t)seconds * NS_PER_SECOND};
    struct bytes content = document_render(arena, NULL,
                                           json_pack("{s:o, s:I}", "holder", json_text(holder),
                                                     "expires_ns", (json_int_t)out->expires_ns));
    call.verb = exists ? STORE_PUT : STORE_CREATE;
    call.parts = &content;
    call.part_count = 1;
    enum status status = store_do(store, arena, &call, err);
    return status == STATUS_EXISTS ? read_lease(store, arena, call.location, &exists, out, err)
                                   : status;
}
