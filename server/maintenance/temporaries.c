#include "server/maintenance/temporaries.h"

#include "server/base/system.h"
#include "server/catalog/layout.h"
#include "server/store/disk/disk.h"

#include <string.h>

/* No write takes this long, whatever the grace period is. */
enum { abandoned_after_s = 86400 };

static enum status remove_old(struct store *store, struct arena *arena, const char *folder,
                              struct error *err)
{
    /* S3 has no such files, and would list all the others. */
    if (*folder != '/')
        return STATUS_OK;
    struct store_call list = {.verb = STORE_LIST,
                              .location = folder,
                              .recursive = true,
                              .details = true,
                              .temporaries = true};
    TRY(store_do(store, arena, &list, err));
    int64_t before_ns = system_now_ns() - (int64_t)abandoned_after_s * NS_PER_SECOND;
    for (size_t i = 0; i < list.entries.count; i++) {
        const struct store_entry *entry = &list.entries.items[i];
        struct store_call removal = {.verb = STORE_DELETE,
                                     .location = arena_printf(arena, "%s/%s", folder, entry->name)};
        /* The name is checked again, because a listing of anything else would be data. */
        const char *name = strrchr(removal.location, '/') + 1;
        if (entry->modified_ns < before_ns && text_after(name, DISK_TEMPORARY_PREFIX) != NULL)
            TRY(store_do(store, arena, &removal, err));
    }
    return STATUS_OK;
}

enum status temporaries_remove(struct store *store, const char *folder, struct error *err)
{
    struct arena *arena = arena_new();
    enum status status = remove_old(store, arena, folder, err);
    arena_free(arena);
    return status;
}

enum status temporaries_remove_from_catalog(struct store *store, struct error *err)
{
    struct arena *arena = arena_new();
    enum status status = remove_old(store, arena, layout_catalog(store, arena), err);
    arena_free(arena);
    return status;
}
