#include "server/catalog/namespaces.h"

#include "server/catalog/names.h"

static const char *folder_of(struct store *store, struct arena *arena, const struct object_id *id)
{
    return arena_printf(arena, "%s/@", names_folder(store, arena, id));
}

/* A folder that is itself a Lance table, such as LanceDB's __manifest, does not count. */
static enum status has_folder(struct store *store, struct arena *arena, const struct object_id *id,
                              bool *out, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST,
                              .location = object_id_under(arena, store_warehouse(store), id),
                              .limit = 1};
    TRY(store_do(store, arena, &list, err));
    bool is_table = false;
    if (list.entries.count > 0)
        TRY(listing_has_version(store, arena, list.location, &is_table, err));
    *out = list.entries.count > 0 && !is_table;
    return STATUS_OK;
}

enum status namespace_read(struct store *store, struct arena *arena, const struct object_id *id,
                           struct namespace_state *out, struct error *err)
{
    *out = (struct namespace_state){.exists = true};
    if (id->count == 0)
        return STATUS_OK;
    const char *folder = folder_of(store, arena, id);
    struct record record;
    TRY(record_read(store, arena, folder, &record, NULL, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    struct json_at properties = json_member(&root, "properties");
    *out = (struct namespace_state){.exists = json_read_bool(json_member(&root, "exists"), false),
                                    .properties = json_members(&properties),
                                    .generation = record.generation};
    TRY(document_close(&root, folder));

    if (record.generation == 0)
        TRY(has_folder(store, arena, id, &out->exists, err));
    if (out->exists)
        return STATUS_OK;
    /* Without a record of its own, only records can put something in it. */
    struct store_call records = {
        .verb = STORE_LIST, .location = names_folder(store, arena, id), .limit = 1};
    TRY(store_do(store, arena, &records, err));
    bool empty = true;
    if (records.entries.count > 0)
        TRY(namespace_is_empty(store, arena, id, &empty, err));
    out->exists = !empty;
    return STATUS_OK;
}

enum status namespace_need(struct store *store, struct arena *arena, const struct object_id *id,
                           struct namespace_state *out, struct error *err)
{
    TRY(namespace_read(store, arena, id, out, err));
    if (out->exists)
        return STATUS_OK;
    return error_set(err, STATUS_NAMESPACE_NOT_FOUND, "there is no namespace \"%s\"", id->text);
}

enum status namespace_write(struct store *store, struct arena *arena, const struct object_id *id,
                            const struct namespace_state *state, struct error *err)
{
    json_t *body =
        json_pack("{s:b, s:O*}", "exists", state->exists, "properties", state->properties);
    return document_write(store, arena, folder_of(store, arena, id), state->generation, NULL, body,
                          err);
}

enum status namespace_is_empty(struct store *store, struct arena *arena, const struct object_id *id,
                               bool *out, struct error *err)
{
    struct listing listing = {.limit = 0};
    TRY(listing_tables(store, arena, id, &listing, err));
    if (!listing.more)
        TRY(namespace_list(store, arena, id, &listing, err));
    *out = !listing.more;
    return STATUS_OK;
}

/* `after`, unless NULL, lies below `parent`. A namespace comes before those in it. */
static enum status walk_namespaces(struct store *store, struct arena *arena,
                                   const struct object_id *parent, const struct object_id *after,
                                   struct listing *listing, struct error *err)
{
    if (after != NULL && listing->recursive) {
        struct object_id child = object_id_prefix(arena, after, parent->count + 1);
        TRY(walk_namespaces(store, arena, &child, child.count < after->count ? after : NULL,
                            listing, err));
    }
    struct folder_walk walk = folder_walk_start(
        store, arena, parent, after == NULL ? NULL : after->parts[parent->count], false, SIZE_MAX);
    while (!listing->more) {
        struct folder_item item;
        TRY(folder_walk_next(&walk, &item, err));
        if (item.id.count == 0)
            break;
        if (item.is_table ||
            (listing->visible != NULL && !listing->visible(listing->context, &item.id, false)))
            continue;
        struct namespace_state state;
        TRY(namespace_read(store, arena, &item.id, &state, err));
        if (state.exists && listing_add(arena, listing, &item.id) && listing->recursive)
            TRY(walk_namespaces(store, arena, &item.id, NULL, listing, err));
    }
    return STATUS_OK;
}

enum status namespace_list(struct store *store, struct arena *arena, const struct object_id *parent,
                           struct listing *listing, struct error *err)
{
    return walk_namespaces(store, arena, parent, listing->after, listing, err);
}
