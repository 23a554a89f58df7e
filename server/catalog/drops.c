#include "server/catalog/drops.h"

#include "server/catalog/layout.h"
#include "server/catalog/receipts.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { notes_per_batch = 256, note_bytes_max = 4 << 20 };

static const char kept_prefix[] = "kept-";

static const char *note_location(struct store *store, struct arena *arena, const struct drop *drop)
{
    return arena_printf(arena, "%s/%s%s", layout_dropped(store, arena),
                        drop->kept_until_ns != 0 ? kept_prefix : "", drop->intent.token);
}

enum status drop_note(struct store *store, struct arena *arena, const struct drop *drop,
                      struct error *err)
{
    assert(drop->intent.generation > 0);
    struct bytes content = document_render(
        arena, drop->intent.token,
        json_pack("{s:o, s:o, s:s, s:O*, s:o, s:o, s:I, s:I}", "intent",
                  intent_to_json(&drop->intent), "location",
                  json_text(location_stored(store, drop->entry.location)), "uid", drop->entry.uid,
                  "properties", drop->properties, "earlier_drops", json_u64(drop->earlier_drops),
                  "caller", json_text(drop->caller), "dropped_ns", (json_int_t)drop->dropped_ns,
                  "kept_until_ns", (json_int_t)drop->kept_until_ns));
    struct store_call create = {.verb = STORE_CREATE,
                                .location = note_location(store, arena, drop),
                                .parts = &content,
                                .part_count = 1};
    enum status status = store_do(store, arena, &create, err);
    /* Whether or not the note is there, the table has not been dropped. */
    return status == STATUS_OUTCOME_UNKNOWN ? error_set(err, STATUS_UNAVAILABLE, "%s", err->message)
                                            : status;
}

enum status drop_forget(struct store *store, struct arena *arena, const struct drop *drop,
                        struct error *err)
{
    struct store_call removal = {.verb = STORE_DELETE,
                                 .location = note_location(store, arena, drop)};
    return store_do(store, arena, &removal, err);
}

static enum status read_note(struct store *store, struct arena *arena, const struct store_call *get,
                             drop_list *drops, struct error *err)
{
    if (get->status == STATUS_NOT_FOUND) /* forgotten since it was listed */
        return STATUS_OK;
    TRY(store_call_status(get, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &(struct record){1, get->content}, err);
    struct json_at properties = json_member(&root, "properties");
    struct drop drop = {.intent = intent_from_json(json_need(&root, "intent"))};
    const char *location = json_read_text(json_need(&root, "location"));
    drop.entry.uid = json_read_text(json_need(&root, "uid"));
    drop.properties = json_members(&properties);
    drop.earlier_drops = json_read_u64(json_need(&root, "earlier_drops"), UINT64_MAX);
    drop.caller = json_read_text(json_member(&root, "caller"));
    drop.dropped_ns = json_read_i64(json_need(&root, "dropped_ns"), 0, INT64_MAX);
    drop.kept_until_ns = json_read_i64(json_need(&root, "kept_until_ns"), 0, INT64_MAX);
    TRY(document_close(&root, get->location));
    drop.entry.location = location_absolute(store, arena, location);
    LIST_PUSH(arena, drops, drop);
    return STATUS_OK;
}

/* Among the drops of one name the generation decides, since a clock can be set back. */
static int by_name_then_newest(const void *a, const void *b)
{
    const struct drop *left = a, *right = b;
    int by_name = strcmp(left->intent.id.text, right->intent.id.text);
    return by_name != 0 ? by_name
                        : compare_u64(&right->intent.generation, &left->intent.generation);
}

enum status drops_list(struct store *store, struct arena *arena, bool only_kept, drop_list *out,
                       struct error *err)
{
    struct store_call list = {.verb = STORE_LIST,
                              .location = layout_dropped(store, arena),
                              .after = only_kept ? kept_prefix : NULL};
    TRY(store_do(store, arena, &list, err));
    *out = (drop_list){0};
    for (size_t first = 0; first < list.entries.count; first += notes_per_batch) {
        size_t count = MIN((size_t)notes_per_batch, list.entries.count - first);
        struct store_call *gets = NEW_ARRAY(arena, struct store_call, count);
        for (size_t i = 0; i < count; i++)
            gets[i] =
                (struct store_call){.verb = STORE_GET,
                                    .location = arena_printf(arena, "%s/%s", list.location,
                                                             list.entries.items[first + i].name),
                                    .bytes_max = note_bytes_max};
        store_run(store, arena, gets, count);
        for (size_t i = 0; i < count; i++)
            TRY(read_note(store, arena, &gets[i], out, err));
    }
    if (out->count > 0)
        qsort(out->items, out->count, sizeof(*out->items), by_name_then_newest);
    return STATUS_OK;
}

enum status drop_read_state(struct store *store, struct arena *arena, const struct drop *drop,
                            enum drop_state *out, struct claim *claim, struct error *err)
{
    enum intent_fate fate;
    TRY(intent_fate(store, arena, &drop->intent, &fate, NULL, err));
    *out = fate == INTENT_PENDING ? DROP_PENDING : DROP_VOID;
    if (fate != INTENT_DONE)
        return STATUS_OK;
    enum status status;
    unsigned attempt = 0;
    do
        status = claim_read(store, arena, drop->entry.location, attempt, claim, err);
    while (document_retry(status, attempt++));
    TRY(status);
    if (claim->drops > drop->earlier_drops)
        *out = DROP_DELETED;
    else if (claim->deleting && claim->kept == NULL)
        *out = DROP_DELETING;
    else if (claim->deleting && text_equal(claim->kept, drop->intent.token))
        *out = DROP_KEPT;
    return STATUS_OK;
}

enum status drops_kept(struct store *store, struct arena *arena, const struct object_id *id,
                       drop_list *out, struct error *err)
{
    drop_list all;
    TRY(drops_list(store, arena, true, &all, err));
    *out = (drop_list){0};
    for (size_t i = 0; i < all.count; i++) {
        if (id != NULL && !text_equal(all.items[i].intent.id.text, id->text))
            continue;
        enum drop_state state;
        struct claim claim;
        TRY(drop_read_state(store, arena, &all.items[i], &state, &claim, err));
        if (state == DROP_KEPT)
            LIST_PUSH(arena, out, all.items[i]);
    }
    return STATUS_OK;
}

static enum status delete_files(struct store *store, struct arena *arena,
                                const struct table_entry *entry, struct error *err)
{
    TRY(location_clear(store, arena, entry->location, &(text_list){0}, err));
    /* In a folder of another name, what is not Lance's may be someone else's. */
    if (text_ends_with(entry->location, ".lance"))
        TRY(store_remove_tree(store, entry->location, err));
    return receipts_remove(store, arena, entry->uid, err);
}

enum status drop_delete(struct store *store, struct arena *arena, const struct drop *drop,
                        struct claim *claim, struct error *err)
{
    assert(claim->deleting && claim->kept == NULL && claim->drops == drop->earlier_drops);
    TRY(delete_files(store, arena, &drop->entry, err));
    struct claim freed = {.location = claim->location,
                          .generation = claim->generation,
                          .drops = claim->drops + 1,
                          .dropped_name = drop->intent.id.text};
    enum status status = claim_write(store, arena, &freed, err);
    return status == STATUS_CONFLICT ? STATUS_OK : status; /* cleanup has taken over */
}

/* A claim stays `deleting` only with the intent that made it so. */
static enum status claim_for_deletion(struct store *store, struct arena *arena,
                                      const struct drop *drop, struct claim *claim,
                                      struct error *err)
{
    assert(claim->deleting);
    claim->intent = drop->intent;
    claim->kept = NULL;
    return claim_write(store, arena, claim, err);
}

enum status drop_purge(struct store *store, struct arena *arena, const struct drop *drop,
                       struct error *err)
{
    struct claim claim;
    enum status status;
    unsigned attempt = 0;
    do {
        enum drop_state state;
        TRY(drop_read_state(store, arena, drop, &state, &claim, err));
        if (state != DROP_KEPT)
            return error_set(err, STATUS_TABLE_NOT_FOUND,
                             "the dropped table \"%s\" has been brought back or purged meanwhile",
                             drop->intent.id.text);
        status = claim_for_deletion(store, arena, drop, &claim, err);
    } while (document_retry(status, attempt++));
    TRY(status);
    if (drop_delete(store, arena, drop, &claim, err) != STATUS_OK)
        return error_wrap(
            err, STATUS_OUTCOME_UNKNOWN,
            "\"%s\" can no longer be brought back, but cleanup must finish deleting it",
            drop->intent.id.text);
    return STATUS_OK;
}

enum status drop_take_over(struct store *store, struct arena *arena, const struct drop *drop,
                           struct claim *claim, struct error *err)
{
    assert(claim->kept == NULL);
    TRY(claim_for_deletion(store, arena, drop, claim, err));
    return delete_files(store, arena, &drop->entry, err);
}
