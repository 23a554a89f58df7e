#include "server/catalog/catalog.h"

#include "server/catalog/locations.h"

enum status catalog_resolve(struct store *store, struct arena *arena, const struct object_id *id,
                            struct table_entry *out, text_list *watches, struct error *err)
{
    struct name name = {0};
    TRY(name_read(store, arena, id, &name, watches, err));
    *out = name.entry;
    out->may_move = name.fenced;
    return STATUS_OK;
}

/* Whether the table was dropped or has another name, and so took its versions along. A repeated
 * declaration leaves them behind, whatever becomes of the name afterwards. */
static enum status was_dropped_or_renamed(struct store *store, struct arena *arena,
                                          const struct table_entry *entry, unsigned attempt,
                                          bool *out, struct error *err)
{
    struct claim claim;
    TRY(claim_read(store, arena, entry->location, attempt, &claim, err));
    *out = claim.deleting ||
           !text_equal(location_uid(store, arena, entry->location, claim.drops), entry->uid);
    if (*out || claim.holder.count == 0)
        return STATUS_OK;
    struct name holder = {0};
    TRY(name_read(store, arena, &claim.holder, &holder, NULL, err));
    *out = text_equal(holder.entry.uid, entry->uid);
    return STATUS_OK;
}

static enum status try_confirm(struct store *store, struct arena *arena, const struct object_id *id,
                               const struct table_entry *entry, unsigned attempt, struct error *err)
{
    struct name name = {0};
    TRY(name_read(store, arena, id, &name, NULL, err));
    bool has_moved = !text_equal(name.entry.location, entry->location);
    bool went_along = false;
    if (has_moved && entry->declared)
        TRY(was_dropped_or_renamed(store, arena, entry, attempt, &went_along, err));
    if (went_along)
        return STATUS_OK;
    if (has_moved)
        return error_set(err, STATUS_TABLE_EXISTS,
                         "the name \"%s\" went to another table while this one was being created",
                         id->text);
    if (!name.fenced)
        return STATUS_OK;
    name.fenced = false;
    return name_write(store, arena, &name, NULL, err);
}

enum status catalog_confirm(struct store *store, struct arena *arena, const struct object_id *id,
                            const struct table_entry *entry, struct error *err)
{
    for (unsigned attempt = 0;; attempt++) {
        enum status status = try_confirm(store, arena, id, entry, attempt, err);
        if (!document_retry(status, attempt))
            return status;
    }
}
