#include "server/catalog/horizons.h"

#include "server/base/system.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

enum { pin_lapses_s = 3600, pin_polls_max = 50, pin_poll_ms = 100 };

static struct branch_horizon read_branch(struct arena *arena, struct json_at at)
{
    struct branch_horizon branch = {.branch = json_read_text(json_member(&at, "branch"))};
    branch.first_version = json_read_u64(json_need(&at, "first_version"), INT64_MAX);
    branch.recorded_ns = json_read_i64(json_need(&at, "recorded_ns"), 0, INT64_MAX);
    struct json_at spared = json_member(&at, "spared");
    for (size_t i = 0; i < json_count(&spared); i++)
        LIST_PUSH(arena, &branch.spared, json_read_u64(json_item(&spared, i), INT64_MAX));
    return branch;
}

enum status horizons_read(struct store *store, struct arena *arena, const char *uid,
                          struct stored_horizon *out, text_list *watches, struct error *err)
{
    const char *folder = layout_horizon(store, arena, uid);
    struct record record;
    TRY(record_read(store, arena, folder, &record, watches, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    struct json_at branches = json_member(&root, "branches");
    *out = (struct stored_horizon){.generation = record.generation};
    out->horizon.files_before_ns =
        json_read_i64(json_member(&root, "files_before_ns"), 0, INT64_MAX);
    for (size_t i = 0; i < json_count(&branches); i++)
        LIST_PUSH(arena, &out->horizon.branches, read_branch(arena, json_item(&branches, i)));
    return document_close(&root, folder);
}

enum status horizons_write(struct store *store, struct arena *arena, const char *uid,
                           struct stored_horizon *stored, struct error *err)
{
    json_t *branches = json_array();
    for (size_t i = 0; i < stored->horizon.branches.count; i++) {
        const struct branch_horizon *branch = &stored->horizon.branches.items[i];
        json_t *spared = json_array();
        for (size_t j = 0; j < branch->spared.count; j++)
            json_array_append_new(spared, json_u64(branch->spared.items[j]));
        json_array_append_new(branches,
                              json_pack("{s:o, s:o, s:o, s:I}", "branch", json_text(branch->branch),
                                        "first_version", json_u64(branch->first_version), "spared",
                                        spared, "recorded_ns", (json_int_t)branch->recorded_ns));
    }
    json_t *body = json_pack("{s:I, s:o}", "files_before_ns",
                             (json_int_t)stored->horizon.files_before_ns, "branches", branches);
    TRY(document_write(store, arena, layout_horizon(store, arena, uid), stored->generation, NULL,
                       body, err));
    stored->generation++;
    return STATUS_OK;
}

enum status horizons_pin(struct store *store, struct arena *arena, const char *uid,
                         const char **pin, struct stored_horizon *out, struct error *err)
{
    *pin = arena_printf(arena, "%s/%s", layout_pins(store, arena, uid), document_token(arena));
    struct bytes content = bytes_of_text("{\"format\":1}\n");
    struct store_call create = {
        .verb = STORE_CREATE, .location = *pin, .parts = &content, .part_count = 1};
    enum status status = store_do(store, arena, &create, err);
    if (status == STATUS_OK)
        status = horizons_read(store, arena, uid, out, NULL, err);
    if (status != STATUS_OK)
        horizons_unpin(store, *pin, STATUS_OK);
    if (status == STATUS_OUTCOME_UNKNOWN)
        return error_wrap(err, STATUS_UNAVAILABLE, "cleanup could not be held off");
    return status;
}

void horizons_unpin(struct store *store, const char *pin, enum status outcome)
{
    if (outcome == STATUS_OUTCOME_UNKNOWN)
        return;
    struct arena *arena = arena_new();
    store_run(store, arena, &(struct store_call){.verb = STORE_DELETE, .location = pin}, 1);
    arena_free(arena);
}

enum status horizons_read_clock(struct store *store, struct arena *arena, const char *uid,
                                int64_t *now_ns, struct stored_horizon *out, struct error *err)
{
    struct store_call stat = {.verb = STORE_STAT};
    TRY(horizons_pin(store, arena, uid, &stat.location, out, err));
    enum status status = store_do(store, arena, &stat, err);
    horizons_unpin(store, stat.location, STATUS_OK);
    *now_ns = stat.modified_ns;
    return status;
}

enum status horizons_await_pins(struct store *store, struct arena *arena, const char *uid,
                                struct error *err)
{
    struct store_call list = {
        .verb = STORE_LIST, .location = layout_pins(store, arena, uid), .details = true};
    TRY(store_do(store, arena, &list, err));
    int64_t now_ns = 0, lapses_ns = (int64_t)pin_lapses_s * NS_PER_SECOND;
    int polls = 0;
    for (size_t i = 0; i < list.entries.count; i++) {
        const struct store_entry *entry = &list.entries.items[i];
        struct store_call stat = {.verb = STORE_STAT,
                                  .location =
                                      arena_printf(arena, "%s/%s", list.location, entry->name)};
        while (store_do(store, arena, &stat, err) == STATUS_OK && polls++ < pin_polls_max)
            system_sleep_ms(pin_poll_ms);
        if (stat.status == STATUS_OK && now_ns == 0)
            TRY(horizons_read_clock(store, arena, uid, &now_ns, &(struct stored_horizon){0}, err));
        /* Only after that wait, since a step of the store's clock makes a new pin look like one
         * left behind.
         */
        if (stat.status == STATUS_OK &&
            (entry->modified_ns < now_ns - lapses_ns || entry->modified_ns > now_ns + lapses_ns)) {
            horizons_unpin(store, stat.location, STATUS_OK);
            continue;
        }
        if (stat.status == STATUS_OK)
            return error_set(
                err, STATUS_BUSY,
                "a restore, a tag, a branch or a commit of old files is under way (%s); "
                "try again later",
                stat.location);
        if (stat.status != STATUS_NOT_FOUND)
            return stat.status;
    }
    return STATUS_OK;
}
