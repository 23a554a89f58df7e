#include "server/catalog/lancedb.h"

#include "core/base/map.h"
#include "server/base/log.h"
#include "server/catalog/lifecycle.h"
#include "server/catalog/locations.h"

#include <string.h>

enum { hash_digits = 8 };

struct candidate {
    struct object_id id;
    const char *location;
    bool in_doubt;
};

/* The folder is in the warehouse already, as one that is copied in would be, so no policy is asked.
 */
static enum status allow(struct lifecycle_change *change, enum lifecycle_step step,
                         const struct object_id *id, const struct table_entry *entry,
                         struct error *err)
{
    (void)change, (void)step, (void)id, (void)entry, (void)err;
    return STATUS_OK;
}

/* Leaves `out->location` NULL unless the folder is a table of LanceDB's that we have not met. */
static enum status examine(struct store *store, struct arena *arena,
                           const struct store_entry *folder, struct candidate *out,
                           struct error *err)
{
    *out = (struct candidate){0};
    struct error no_name;
    if (!folder->is_folder || strspn(folder->name, "0123456789abcdef") != hash_digits ||
        folder->name[hash_digits] != '_' ||
        object_id_parse(arena, folder->name + hash_digits + 1, NULL, &out->id, &no_name) !=
            STATUS_OK ||
        out->id.count == 0)
        return STATUS_OK;
    const char *location = location_absolute(store, arena, folder->name);
    struct claim claim;
    enum status status = claim_read(store, arena, location, 0, &claim, err);
    /* A conflict means that it is being given a name, or that an attempt to was cut off. */
    if (status != STATUS_CONFLICT) {
        TRY(status);
        if (claim.holder.count > 0 || claim.drops > 0)
            return STATUS_OK;
    }
    bool has_version;
    TRY(listing_has_version(store, arena, location, &has_version, err));
    out->location = has_version ? location : NULL;
    return STATUS_OK;
}

enum status lancedb_adopt(struct store *store, struct arena *arena, id_list *adopted,
                          struct error *err)
{
    bool is_lancedb;
    TRY(listing_has_version(store, arena, location_absolute(store, arena, "__manifest"),
                            &is_lancedb, err));
    if (!is_lancedb)
        return STATUS_OK;
    struct store_call list = {.verb = STORE_LIST, .location = store_warehouse(store)};
    TRY(store_do(store, arena, &list, err));
    struct candidate *candidates = NEW_ARRAY(arena, struct candidate, list.entries.count);
    struct map by_name = {0};
    for (size_t i = 0; i < list.entries.count; i++) {
        struct candidate *candidate = &candidates[i];
        TRY(examine(store, arena, &list.entries.items[i], candidate, err));
        if (candidate->location == NULL)
            continue;
        /* LanceDB renames a table without renaming its folder, and only __manifest says which. */
        struct candidate *namesake = map_get(&by_name, bytes_of_text(candidate->id.text));
        if (namesake != NULL)
            namesake->in_doubt = candidate->in_doubt = true;
        map_put(arena, &by_name, bytes_of_text(candidate->id.text), candidate);
    }

    for (const struct candidate *each = candidates; each < candidates + list.entries.count;
         each++) {
        if (each->location == NULL)
            continue;
        struct lifecycle_change change = {.store = store,
                                          .arena = arena,
                                          .id = each->id,
                                          .location = each->location,
                                          .judge = allow};
        enum status status =
            each->in_doubt ? error_set(err, STATUS_TABLE_EXISTS, "several folders have its name")
                           : lifecycle_register(&change, err);
        if (status == STATUS_UNAVAILABLE)
            return status;
        if (status == STATUS_OK)
            LIST_PUSH(arena, adopted, each->id);
        else
            log_line(LOG_LEVEL_WARN, NULL,
                     "LanceDB's table at %s is not served until it is registered: %s",
                     each->location, err->message);
    }
    return STATUS_OK;
}
