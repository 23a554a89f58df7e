/* Whoever may change a table may give it any base path under the roots, so a base path is no proof
 * of a right. One that lies in another table is readable only by that table's readers. */
#include "server/access/vending.h"

#include "core/format/paths.h"
#include "server/catalog/layout.h"
#include "server/catalog/listing.h"
#include "server/catalog/locations.h"

#include <string.h>

enum { bases_max = 32 }; /* more than fit into a policy */

static bool lies_in(const char *location, const char *folder)
{
    const char *rest = text_after(location, folder);
    return rest != NULL && (*rest == '\0' || *rest == '/');
}

/* The outermost table that holds `location`, or is it; NULL if there is none. A branch looks like a
 * table too, and its name may even end in .lance. */
static enum status find_table_around(struct store *store, struct arena *arena, const char *location,
                                     const char **out, struct error *err)
{
    *out = NULL;
    char *folder = arena_strdup(arena, location);
    while (store_allows(store, folder) && !text_equal(folder, store_warehouse(store))) {
        bool is_table = text_ends_with(folder, ".lance");
        if (!is_table)
            TRY(listing_has_version(store, arena, folder, &is_table, err));
        if (is_table)
            *out = arena_strdup(arena, folder);
        *strrchr(folder, '/') = '\0';
    }
    return STATUS_OK;
}

static enum status may_read_table(struct store *store, struct arena *arena,
                                  const struct token *token, const char *location, bool *out,
                                  struct error *err)
{
    struct claim claim;
    if (claim_read(store, arena, location, 0, &claim, err) != STATUS_OK)
        return error_wrap(err, STATUS_UNAVAILABLE, "the base path %s", location);
    struct object_id id =
        claim.holder.count > 0 ? claim.holder : location_own_name(store, arena, location);
    if (id.count == 0) {
        /* The operator allows the daemon's tables to refer to it, and no grant covers it. */
        *out = !lies_in(location, store_warehouse(store));
        return STATUS_OK;
    }
    struct table_entry entry;
    TRY(catalog_resolve(store, arena, &id, &entry, NULL, err));
    /* A grant on a name says nothing about a table that no longer has the name. */
    *out = token == NULL || (text_equal(entry.location, location)
                                 ? token_may(token, ROLE_READ, &id, true)
                                 : token_may(token, ROLE_READ, &(struct object_id){0}, false));
    return STATUS_OK;
}

static void add_once(struct arena *arena, text_list *list, const char *location)
{
    for (size_t i = 0; i < list->count; i++) {
        if (text_equal(list->items[i], location))
            return;
    }
    LIST_PUSH(arena, list, location);
}

static enum status add_base(struct store *store, struct arena *arena,
                            const struct vending_request *request, const char *base,
                            struct store_scope *scope, text_list *left_out, struct error *err)
{
    const char *catalog = layout_catalog(store, arena), *table = NULL;
    bool allowed = store_issues_keys(store, base) && !lies_in(base, catalog) &&
                   !lies_in(catalog, base) && !lies_in(request->location, base);
    if (allowed)
        TRY(find_table_around(store, arena, base, &table, err));
    if (table != NULL && lies_in(request->location, table))
        allowed = false;
    else if (table != NULL)
        TRY(may_read_table(store, arena, request->token, table, &allowed, err));
    if (!allowed)
        LIST_PUSH(arena, left_out, base);
    else if (table != NULL)
        add_once(arena, &scope->base_tables, table);
    else
        add_once(arena, &scope->base_folders, base);
    return STATUS_OK;
}

enum status vending_scope(struct store *store, struct arena *arena,
                          const struct vending_request *request, struct store_scope *out,
                          text_list *left_out, struct error *err)
{
    *out =
        (struct store_scope){.table = request->location,
                             .may_write = request->token == NULL ||
                                          token_may(request->token, ROLE_WRITE, request->id, true)};
    size_t foreign = 0;
    for (size_t i = 0; request->header != NULL && i < request->header->n_base_paths; i++) {
        const char *base = path_to_location(arena, request->header->base_paths[i]->path);
        if (lies_in(base, request->location)) /* as a branch's does */
            continue;
        if (++foreign > bases_max)
            return error_set(err, STATUS_UNSUPPORTED, "it has more than %d base paths", bases_max);
        TRY(add_base(store, arena, request, base, out, left_out, err));
    }
    return STATUS_OK;
}
