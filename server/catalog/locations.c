#include "server/catalog/locations.h"

#include "core/format/paths.h"
#include "server/catalog/layout.h"
#include "server/catalog/listing.h"

#include <string.h>

static const char *folder_of(struct store *store, struct arena *arena, const char *location)
{
    return layout_location(store, arena, location_uid(store, arena, location, 0));
}

enum status claim_read(struct store *store, struct arena *arena, const char *location,
                       unsigned attempt, struct claim *out, struct error *err)
{
    const char *folder = folder_of(store, arena, location);
    struct record record;
    TRY(record_read(store, arena, folder, &record, NULL, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    *out = (struct claim){
        .location = location,
        .generation = record.generation,
        .intent = intent_from_json(json_member(&root, "intent")),
        .deleting = json_read_bool(json_member(&root, "deleting"), false),
        .kept = json_read_text(json_member(&root, "kept")),
        .drops = json_read_u64(json_member(&root, "drops"), UINT64_MAX),
        .dropped_name = json_read_text(json_member(&root, "dropped_name")),
    };
    const char *holder = json_read_text(json_member(&root, "holder"));
    TRY(document_close(&root, folder));
    if (holder != NULL)
        TRY(object_id_parse(arena, holder, NULL, &out->holder, err));

    enum intent_fate fate;
    TRY(intent_fate(store, arena, &out->intent, &fate, NULL, err));
    if (fate == INTENT_PENDING)
        return intent_give_way(store, arena, &out->intent, attempt, err);
    if (fate == INTENT_DONE)
        out->holder = out->intent.id;
    else /* a drop that failed deletes nothing, and an undrop that failed leaves the table dropped
          */
        out->deleting = !out->deleting && out->kept != NULL;
    if (!out->deleting)
        out->kept = NULL;
    out->intent = (struct intent){0};
    return STATUS_OK;
}

enum status claim_of_first_uid(struct store *store, struct arena *arena, const char *uid,
                               struct claim *out, struct error *err)
{
    const char *folder = layout_location(store, arena, uid);
    struct record record;
    TRY(record_read(store, arena, folder, &record, NULL, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    const char *location = json_read_text(json_member(&root, "location"));
    TRY(document_close(&root, folder));
    *out = (struct claim){0};
    enum status status =
        location == NULL
            ? STATUS_OK
            : claim_read(store, arena, location_absolute(store, arena, location), 0, out, err);
    return status == STATUS_CONFLICT ? STATUS_OK
                                     : status; /* a pending intent leaves `drops` as it is */
}

enum status claim_written_at(struct store *store, struct arena *arena, const struct claim *claim,
                             int64_t *out, struct error *err)
{
    struct store_call stat = {
        .verb = STORE_STAT,
        .location =
            record_location(arena, folder_of(store, arena, claim->location), claim->generation)};
    TRY(store_do(store, arena, &stat, err));
    *out = stat.modified_ns;
    return STATUS_OK;
}

enum status claim_write(struct store *store, struct arena *arena, struct claim *claim,
                        struct error *err)
{
    json_t *body =
        json_pack("{s:o, s:s?, s:o, s:b, s:o, s:s?, s:s*}", "location",
                  json_text(location_stored(store, claim->location)), "holder",
                  claim->holder.count > 0 ? claim->holder.text : NULL, "intent",
                  intent_to_json(&claim->intent), "deleting", claim->deleting, "drops",
                  json_u64(claim->drops), "dropped_name", claim->dropped_name, "kept", claim->kept);
    TRY(document_write(store, arena, folder_of(store, arena, claim->location), claim->generation,
                       NULL, body, err));
    claim->generation++;
    return STATUS_OK;
}

struct object_id location_own_name(struct store *store, struct arena *arena, const char *location)
{
    const char *stored = location_stored(store, location);
    struct object_id id = {0};
    if (stored == location || !text_ends_with(stored, ".lance"))
        return id;
    size_t length = MIN(strcspn(stored, "@"), strlen(stored) - strlen(".lance"));
    struct error no_name;
    if (object_id_parse(arena, arena_strndup(arena, stored, length), "/", &id, &no_name) !=
        STATUS_OK)
        return (struct object_id){0};
    return id;
}

/* A table inside another, such as one of its branches, would have two names and two policies. */
static enum status check_not_nested(struct store *store, struct arena *arena, const char *location,
                                    struct error *err)
{
    char *outer = arena_strdup(arena, location);
    for (char *slash; (slash = strrchr(outer, '/')) != NULL;) {
        *slash = '\0';
        if (!store_allows(store, outer) || text_equal(outer, store_warehouse(store)))
            break;
        bool is_table = text_ends_with(outer, ".lance");
        if (!is_table)
            TRY(listing_has_version(store, arena, outer, &is_table, err));
        if (is_table)
            return error_set(err, STATUS_INVALID, "%s lies inside the table at %s", location,
                             outer);
    }
    return STATUS_OK;
}

enum status location_accept(struct store *store, struct arena *arena, const char *uri,
                            const char **out, struct error *err)
{
    const char *location = location_absolute(store, arena, path_to_location(arena, uri));
    const char *path = text_after(location, "s3://");
    if (path == NULL)
        path = text_after(location, "/");
    if (path == NULL || !path_is_plain(path))
        return error_set(err, STATUS_INVALID,
                         "the location \"%.300s\" is no plain path or s3:// URI", uri);
    if (!store_allows(store, location))
        return error_set(err, STATUS_FORBIDDEN,
                         "%s lies outside the warehouse and the roots that the operator allows",
                         location);
    const char *inside = arena_printf(arena, "%s/", location);
    const char *catalog = layout_catalog(store, arena);
    if (text_after(inside, arena_printf(arena, "%s/", catalog)) != NULL ||
        text_after(catalog, inside) != NULL)
        return error_set(err, STATUS_INVALID, "%s overlaps the catalog's own folder", location);
    TRY(check_not_nested(store, arena, location, err));
    *out = location;
    return STATUS_OK;
}

enum status location_clear(struct store *store, struct arena *arena, const char *location,
                           const text_list *nested, struct error *err)
{
    static const char *const folders[] = {
        "_versions",          "_refs",    "_transactions", "_deletions", "_indices",
        "_field_assignments", "_mem_wal", "_blobs",        "data",       "tree"};
    text_list names = {(const char **)folders, ARRAY_LEN(folders), 0};
    /* A MemWAL's folder may have its id in its name. */
    struct store_call list = {.verb = STORE_LIST, .location = location};
    TRY(store_do(store, arena, &list, err));
    for (size_t i = 0; i < list.entries.count; i++) {
        const struct store_entry *entry = &list.entries.items[i];
        if (entry->is_folder && *entry->name == '_' && text_ends_with(entry->name + 1, "_mem_wal"))
            LIST_PUSH(arena, &names, entry->name);
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *folder = arena_printf(arena, "%s/%s", location, names.items[i]);
        bool spared = false;
        for (size_t j = 0; j < nested->count && !spared; j++) {
            const char *rest = text_after(nested->items[j], folder);
            spared = rest != NULL && (*rest == '\0' || *rest == '/');
        }
        if (!spared)
            TRY(store_remove_tree(store, folder, err));
    }
    return STATUS_OK;
}
