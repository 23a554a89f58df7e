#include "server/cli/place.h"

#include "server/catalog/layout.h"

#include <limits.h>
#include <string.h>

void place_options(struct place *place, struct cli_option *options)
{
    const struct cli_option own[place_option_count] = {
        {"warehouse", "LOCATION", "The table's warehouse, if it is not a folder above it",
         .text = &place->settings.warehouse},
        {"allow-root", "LOCATION",
         "A further place where tables and base paths may lie; may be repeated",
         .list = &place->roots, .from_environment = true},
        {"storage-timeout", "TIME", "For a batch of storage calls, such as listing a table", "10m",
         .milliseconds = &place->timeout_ms, .min = 1, .max = INT_MAX},
        {"s3-addressing", "STYLE", "path or virtual; otherwise chosen from the endpoint",
         .text = &place->settings.s3_addressing, .from_environment = true},
        {"s3-ca-file", "FILE", "Trust these certificates for S3",
         .text = &place->settings.s3_ca_file, .from_environment = true},
        {"s3-instance-metadata", NULL, "Ask the instance metadata service for S3 credentials",
         .flag = &place->settings.s3_instance_metadata, .from_environment = true},
    };
    memcpy(options, own, sizeof(own));
}

/* Whether the folder `*path` has anything in its folder `name`. Resolves `*path`. */
static enum status look_into(struct arena *arena, const struct place *place, const char **path,
                             const char *name, bool *found, struct error *err)
{
    struct store_settings settings = place->settings;
    settings.warehouse = *path;
    settings.read_only = true;
    struct store *store;
    TRY(store_open(&settings, &store, err));
    *path = arena_strdup(arena, store_warehouse(store));
    struct store_call list = {
        .verb = STORE_LIST, .location = arena_printf(arena, "%s/%s", *path, name), .limit = 1};
    enum status status = store_do(store, arena, &list, err);
    *found = list.entries.count > 0;
    store_close(store);
    return status;
}

/* A folder that we may not list ends the search. */
static const char *find_warehouse(struct arena *arena, const struct place *place)
{
    const char *folder = place->table;
    size_t top = text_after(folder, "s3://") != NULL ? strlen("s3://") : 1;
    for (const char *slash; (slash = strrchr(folder + top, '/')) != NULL;) {
        bool found;
        struct error ignored;
        folder = arena_strndup(arena, folder, (size_t)(slash - folder));
        if (look_into(arena, place, &folder, layout_catalog_name, &found, &ignored) != STATUS_OK)
            break;
        if (found)
            return folder;
    }
    return NULL;
}

static void close_store(void *store)
{
    store_close(store);
}

enum status place_open(struct arena *arena, const char *path, bool read_only, struct place *place,
                       struct error *err)
{
    bool is_table;
    place->settings.deadline_ms = (unsigned)place->timeout_ms;
    TRY(look_into(arena, place, &path, "_versions", &is_table, err));
    if (!is_table && place->settings.warehouse != NULL)
        return error_set(err, STATUS_INVALID, "there is no table at %s", path);
    place->table = is_table ? path : NULL;
    const char *warehouse = !is_table                           ? path
                            : place->settings.warehouse != NULL ? place->settings.warehouse
                                                                : find_warehouse(arena, place);
    place->in_warehouse = warehouse != NULL;
    if (is_table && warehouse != NULL) {
        bool ignored; /* opening it for writing would make a misspelt one */
        TRY(look_into(arena, place, &warehouse, layout_catalog_name, &ignored, err));
        const char *inside = text_after(path, warehouse);
        if (inside == NULL || *inside != '/')
            LIST_PUSH(arena, &place->roots, path);
    }
    struct store_settings settings = place->settings;
    settings.warehouse = warehouse != NULL ? warehouse : path;
    settings.roots = place->roots.items;
    settings.root_count = place->roots.count;
    settings.read_only = read_only || warehouse == NULL;
    TRY(store_open(&settings, &place->store, err));
    arena_defer(arena, close_store, place->store);
    return STATUS_OK;
}
