#include "server/maintenance/inventory.h"

#include <string.h>

static enum status add_branch(struct store *store, struct arena *arena, const char *table,
                              const char *name, struct inventory *out, struct error *err)
{
    struct branch_inventory branch = {
        .name = name, .log = {store, refs_branch_location(arena, table, name), NAMING_V2}};
    TRY(versions_list(&branch.log, arena, true, &branch.versions, err));
    if (branch.versions.count > 0)
        LIST_PUSH(arena, &out->branches, branch);
    return STATUS_OK;
}

static enum status find_branches(struct store *store, struct arena *arena, const char *table,
                                 struct inventory *out, struct error *err)
{
    struct store_call list = {
        .verb = STORE_LIST, .location = arena_printf(arena, "%s/tree", table), .recursive = true};
    TRY(store_do(store, arena, &list, err));
    struct map seen = {0};
    for (size_t i = 0; i < list.entries.count; i++) {
        const char *path = list.entries.items[i].name;
        const char *folder = arena_strndup(
            arena, path, strrchr(path, '/') == NULL ? 0 : (size_t)(strrchr(path, '/') - path));
        if (!text_ends_with(folder, "/_versions") || map_get(&seen, bytes_of_text(folder)) != NULL)
            continue;
        map_put(arena, &seen, bytes_of_text(folder), out);
        TRY(add_branch(store, arena, table,
                       arena_strndup(arena, folder, strlen(folder) - strlen("/_versions")), out,
                       err));
    }
    return STATUS_OK;
}

/* Branches nest, as a and a/b do, so an object belongs to the innermost. */
static void assign_object(struct arena *arena, struct inventory *inventory,
                          struct store_entry entry)
{
    struct branch_inventory *owner = &inventory->branches.items[0];
    const char *in_tree = text_after(entry.name, "tree/");
    for (size_t i = 1; in_tree != NULL && i < inventory->branches.count; i++) {
        const char *rest = text_after(in_tree, inventory->branches.items[i].name);
        if (rest != NULL && *rest == '/' && rest >= entry.name) {
            owner = &inventory->branches.items[i];
            entry.name = rest + 1;
        }
    }
    LIST_PUSH(arena, &owner->objects, entry);
}

enum status inventory_take(struct store *store, struct arena *arena, const char *table,
                           bool objects, struct inventory *out, struct error *err)
{
    *out = (struct inventory){0};
    /* First, so that what they name is among the versions. */
    for (enum ref_kind kind = REF_TAG; kind <= REF_BRANCH; kind++)
        TRY(refs_list(store, arena, table, kind, NULL, 0, &out->refs[kind], err));
    TRY(add_branch(store, arena, table, NULL, out, err));
    if (out->branches.count == 0)
        return STATUS_OK;
    TRY(find_branches(store, arena, table, out, err));
    struct store_call list = {
        .verb = STORE_LIST, .location = table, .recursive = true, .details = true};
    if (objects)
        TRY(store_do(store, arena, &list, err));
    for (size_t i = 0; i < list.entries.count; i++)
        assign_object(arena, out, list.entries.items[i]);
    return STATUS_OK;
}

bool inventory_ref_is_on(const struct ref *ref, const struct branch_inventory *branch)
{
    return ref->branch == NULL || branch->name == NULL ? ref->branch == branch->name
                                                       : text_equal(ref->branch, branch->name);
}
