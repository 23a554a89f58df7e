#include "server/store/s3/s3_probe.h"

#include "server/base/system.h"
#include "server/store/backend.h"
#include "server/store/s3/s3_operation.h"

/* Every commit rests on create-if-absent, and some stores ignore the condition without a word. */
static enum status prove_create_if_absent(struct store *store, struct arena *arena,
                                          const char *root, struct error *err)
{
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    struct bytes content = bytes_of_text("first");
    struct store_call call = {
        .verb = STORE_CREATE,
        .location = arena_printf(arena, "%s/.commitd-probe-%s", root, uuid_format(arena, unique)),
        .parts = &content,
        .part_count = 1};
    TRY(store_do(store, arena, &call, err));

    content = bytes_of_text("second");
    enum status status = STATUS_EXISTS;
    bool proven = false;
    /* A try that failed in some other way and was read back has shown nothing. */
    for (int tries = 0; tries < 5 && status == STATUS_EXISTS && !proven; tries++) {
        status = store_do(store, arena, &call, err);
        proven = status == STATUS_EXISTS && text_equal(call.failure, s3_condition_failed);
    }
    call.verb = STORE_DELETE;
    store_run(store, arena, &call, 1);
    if (status != STATUS_OK && status != STATUS_EXISTS)
        return status;
    return proven ? STATUS_OK
                  : error_set(err, STATUS_UNSUPPORTED,
                              "%s: the store does not honour create-if-absent (If-None-Match: *), "
                              "so writers would overwrite each other's commits",
                              root);
}

enum status s3_probe_root(struct store *store, struct arena *arena,
                          const struct store_settings *settings, struct store_root *root,
                          struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = root->location, .limit = 1};
    TRY(store_do(store, arena, &list, err));
    const char *warehouse = store_warehouse(store);
    bool is_warehouse = root->location == warehouse;
    /* One endpoint serves all buckets, so the warehouse's proof stands for the rest. */
    if (settings->read_only ||
        (!is_warehouse && text_after(warehouse, root->backend->scheme) != NULL))
        return STATUS_OK;
    enum status status = prove_create_if_absent(store, arena, root->location, err);
    if (status == STATUS_OK || is_warehouse)
        return status;
    root->unwritable = arena_strdup(arena, err->message);
    return STATUS_OK;
}
