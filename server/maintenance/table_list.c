#include "server/maintenance/table_list.h"

#include "server/catalog/drops.h"
#include "server/catalog/listing.h"
#include "server/maintenance/cleanup_plan.h"

#include <string.h>

enum { tables_per_page = 1000 };

enum status table_list_read(struct store *store, struct arena *arena, struct table_list *out,
                            struct error *err)
{
    *out = (struct table_list){.borrowed.arena = arena};
    struct object_id root;
    TRY(object_id_parse(arena, "$", NULL, &root, err));
    const struct object_id *after = NULL;
    do {
        struct listing page = {
            .after = after, .limit = tables_per_page, .recursive = true, .only_created = true};
        TRY(listing_tables(store, arena, &root, &page, err));
        for (size_t i = 0; i < page.found.count; i++) {
            struct listed_table table = {.id = page.found.items[i]};
            TRY(catalog_resolve(store, arena, &table.id, &table.entry, NULL, err));
            LIST_PUSH(arena, &out->tables, table);
        }
        after = page.more ? &page.found.items[page.found.count - 1] : NULL;
    } while (after != NULL);
    return STATUS_OK;
}

static bool lies_in(const char *location, const char *folder)
{
    const char *rest = text_after(location, folder);
    return rest != NULL && (*rest == '\0' || *rest == '/');
}

static bool overlap(const char *a, const char *b)
{
    return lies_in(a, b) || lies_in(b, a);
}

/* Lance never takes a base path away, so the newest version that can be read has them all. */
static enum status foreign_bases(struct arena *scratch, const struct listed_table *table,
                                 const struct branch_inventory *branch, text_list *out,
                                 struct error *err)
{
    struct version head = {0};
    for (size_t i = branch->versions.count; i > 0 && head.manifest == NULL; i--) {
        enum status status = versions_read_one(&branch->log, scratch, NULL,
                                               branch->versions.items[i - 1].version, &head, err);
        if (status != STATUS_DAMAGED)
            TRY(status);
    }
    for (size_t i = 0; head.manifest != NULL && i < head.manifest->header->n_base_paths; i++) {
        const char *base = path_to_location(scratch, head.manifest->header->base_paths[i]->path);
        if (!lies_in(base, table->entry.location))
            LIST_PUSH(scratch, out, base);
    }
    return STATUS_OK;
}

static enum status add_loans(struct store *store, struct arena *scratch, struct table_list *tables,
                             const struct listed_table *table, const atomic_bool *stopping,
                             struct error *err)
{
    struct arena *arena = tables->borrowed.arena;
    struct inventory inventory;
    TRY(inventory_take(store, scratch, table->entry.location, false, &inventory, err));
    for (size_t i = 0; i < inventory.branches.count; i++) {
        const struct branch_inventory *branch = &inventory.branches.items[i];
        text_list bases = {0};
        u64_list numbers = {0};
        TRY(foreign_bases(scratch, table, branch, &bases, err));
        for (size_t j = 0; bases.count > 0 && j < branch->versions.count; j++)
            LIST_PUSH(scratch, &numbers, branch->versions.items[j].version);
        enum status status =
            cleanup_plan_add_references(&branch->log, &numbers, stopping, &tables->borrowed, err);
        for (size_t j = 0; tables->borrowed.any_blob && j < bases.count; j++)
            LIST_PUSH(arena, &tables->blob_bases, arena_strdup(arena, bases.items[j]));
        tables->borrowed.any_blob = false;
        for (size_t j = 0; status != STATUS_OK && j < bases.count; j++)
            LIST_PUSH(arena, &tables->unknown_loans,
                      (struct unknown_loan){arena_strdup(arena, bases.items[j]), table->id.text,
                                            arena_strdup(arena, err->message)});
    }
    return STATUS_OK;
}

static bool lies_in_a_table(const struct table_list *tables, const char *base)
{
    for (size_t i = 0; strstr(base, "/..") == NULL && i < tables->tables.count; i++) {
        if (lies_in(base, tables->tables.items[i].entry.location))
            return true;
    }
    return false;
}

enum status table_list_find_loans(struct store *store, struct arena *arena,
                                  struct table_list *tables, const atomic_bool *stopping,
                                  struct error *err)
{
    tables->borrowed.arena = arena;
    /* A dropped table that is being kept must find its borrowed files when it comes back. */
    drop_list kept;
    TRY(drops_kept(store, arena, NULL, &kept, err));
    for (size_t i = 0; i < tables->tables.count + kept.count; i++) {
        const struct drop *drop = i < kept.count ? &kept.items[i] : NULL;
        struct listed_table table = drop != NULL
                                        ? (struct listed_table){drop->intent.id, drop->entry}
                                        : tables->tables.items[i - kept.count];
        TRY(cleanup_plan_check_stop(stopping, err));
        struct arena *scratch = arena_new();
        enum status status = add_loans(store, scratch, tables, &table, stopping, err);
        if (status == STATUS_VERSION_NOT_FOUND) /* its head was replaced and cleaned up meanwhile */
            status = add_loans(store, scratch, tables, &table, stopping, err);
        arena_free(scratch);
        /* A table that nobody can open must not stop the cleanup of all others. */
        if (status != STATUS_OK && status != STATUS_DAMAGED && status != STATUS_FORBIDDEN)
            return error_wrap(err, status, "looking for clones, in \"%s\"", table.id.text);
    }
    /* What a borrower keeps in its own folder is for its own cleanup to judge. */
    tables->borrowed.locations = (struct map){0};
    for (size_t i = 0; i < tables->blob_bases.count; i++)
        tables->lends_blobs_anywhere |= !lies_in_a_table(tables, tables->blob_bases.items[i]);
    return STATUS_OK;
}

struct references table_list_loans_of(const struct table_list *tables, const char *location)
{
    struct references loans = tables->borrowed;
    loans.any_blob = tables->lends_blobs_anywhere;
    for (size_t i = 0; !loans.any_blob && i < tables->blob_bases.count; i++)
        loans.any_blob = overlap(tables->blob_bases.items[i], location);
    return loans;
}

enum status table_list_check_loans(const struct table_list *tables, const char *location,
                                   struct error *err)
{
    for (size_t i = 0; i < tables->unknown_loans.count; i++) {
        const struct unknown_loan *loan = &tables->unknown_loans.items[i];
        if (overlap(loan->base, location))
            return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                             "the table \"%s\" borrows files from it, and it is unknown which: %s",
                             loan->borrower, loan->cause);
    }
    return STATUS_OK;
}
