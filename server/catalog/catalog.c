#include "server/catalog/catalog.h"

#include "server/catalog/names.h"

enum status catalog_resolve(struct store *store, struct arena *arena, const struct object_id *id,
                            struct table_entry *out, text_list *watches, struct error *err)
{
    struct name name = {0};
    TRY(name_read(store, arena, id, &name, watches, err));
    *out = name.entry;
    return STATUS_OK;
}

static enum status try_confirm(struct store *store, struct arena *arena, const struct object_id *id,
                               const struct table_entry *entry, struct error *err)
{
    struct name name = {0};
    TRY(name_read(store, arena, id, &name, NULL, err));
    bool has_moved = !text_equal(name.entry.location, entry->location);
    /* A declared table that was renamed or dropped meanwhile took its version along. */
    if (has_moved && entry->declared && !name.entry.declared)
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
        enum status status = try_confirm(store, arena, id, entry, err);
        if (!document_retry(status, attempt))
            return status;
    }
}
