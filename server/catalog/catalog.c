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
                               const char *location, struct error *err)
{
    struct name name = {0};
    TRY(name_read(store, arena, id, &name, NULL, err));
    if (!text_equal(name.entry.location, location))
        return error_set(err, STATUS_TABLE_EXISTS,
                         "the name \"%s\" went to another table while this one was being created",
                         id->text);
    if (!name.fenced)
        return STATUS_OK;
    name.fenced = false;
    return name_write(store, arena, &name, NULL, err);
}

enum status catalog_confirm(struct store *store, struct arena *arena, const struct object_id *id,
                            const char *location, struct error *err)
{
    for (unsigned attempt = 0;; attempt++) {
        enum status status = try_confirm(store, arena, id, location, err);
        if (!document_retry(status, attempt))
            return status;
    }
}
