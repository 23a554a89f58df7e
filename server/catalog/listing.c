#include "server/catalog/listing.h"

#include "core/format/paths.h"
#include "server/catalog/names.h"

#include <string.h>

enum { page_size_min = 64, page_size_max = 1000, versions_listed = 8, tables_per_batch = 256 };

static const char table_suffix[] = ".lance";

static struct store_call listing_of_versions(struct arena *arena, const char *location)
{
    return (struct store_call){.verb = STORE_LIST,
                               .location = arena_printf(arena, "%s/_versions", location),
                               .limit = versions_listed};
}

/* Staged manifests that were refused may come before the first published one. */
static enum status shows_version(struct store *store, struct arena *arena, struct store_call list,
                                 bool *out, struct error *err)
{
    for (;;) {
        TRY(store_call_status(&list, err));
        *out = false;
        for (size_t i = 0; i < list.entries.count && !*out; i++) {
            uint64_t version;
            enum manifest_naming naming;
            *out = path_parse_manifest_name(list.entries.items[i].name, &version, &naming);
        }
        if (*out || !list.more)
            return STATUS_OK;
        list = (struct store_call){.verb = STORE_LIST, .location = list.location};
        store_run(store, arena, &list, 1);
    }
}

enum status listing_has_version(struct store *store, struct arena *arena, const char *location,
                                bool *out, struct error *err)
{
    struct store_call list = listing_of_versions(arena, location);
    store_run(store, arena, &list, 1);
    return shows_version(store, arena, list, out, err);
}

struct folder_walk folder_walk_start(struct store *store, struct arena *arena,
                                     const struct object_id *parent, const char *after,
                                     bool after_table, size_t page_size)
{
    struct folder_walk walk = {.store = store, .arena = arena, .parent = *parent};
    const char *folders[] = {object_id_under(arena, store_warehouse(store), parent),
                             names_folder(store, arena, parent)};
    if (after != NULL)
        after = arena_printf(arena, "%s%s/", after, after_table ? table_suffix : "");
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        walk.pages[i] =
            (struct store_call){.verb = STORE_LIST,
                                .location = folders[i],
                                .after = after,
                                .limit = MIN(MAX(page_size, page_size_min), page_size_max),
                                .more = true};
    return walk;
}

static const char *sort_key(struct arena *arena, const struct store_entry *entry)
{
    return entry->is_folder ? arena_printf(arena, "%s/", entry->name) : entry->name;
}

/* The next entry of one side, or NULL at its end. */
static enum status peek(struct folder_walk *walk, size_t side, const struct store_entry **out,
                        struct error *err)
{
    struct store_call *page = &walk->pages[side];
    while (walk->taken[side] == page->entries.count && page->more) {
        size_t count = page->entries.count;
        *page = (struct store_call){
            .verb = STORE_LIST,
            .location = page->location,
            .after =
                count == 0 ? page->after : sort_key(walk->arena, &page->entries.items[count - 1]),
            .limit = count == 0 ? page->limit : MIN(page->limit * 4, page_size_max)};
        walk->taken[side] = 0;
        TRY(store_do(walk->store, walk->arena, page, err));
    }
    *out = walk->taken[side] < page->entries.count ? &page->entries.items[walk->taken[side]] : NULL;
    return STATUS_OK;
}

enum status folder_walk_next(struct folder_walk *walk, struct folder_item *out, struct error *err)
{
    for (;;) {
        const struct store_entry *folder = NULL, *record = NULL;
        TRY(peek(walk, 0, &folder, err));
        TRY(peek(walk, 1, &record, err));
        *out = (struct folder_item){0};
        if (folder == NULL && record == NULL)
            return STATUS_OK;
        int order = folder == NULL ? 1 : -1;
        if (folder != NULL && record != NULL)
            order = strcmp(sort_key(walk->arena, folder), sort_key(walk->arena, record));
        walk->taken[0] += order <= 0;
        walk->taken[1] += order >= 0;

        const struct store_entry *entry = order <= 0 ? folder : record;
        out->has_record = order >= 0;
        out->is_table = text_ends_with(entry->name, table_suffix);
        size_t length = strlen(entry->name) - (out->is_table ? strlen(table_suffix) : 0);
        /* What cannot be a name is no table: a file, or the folder of a name's later table. */
        struct error no_name;
        if (entry->is_folder && !text_equal(entry->name, "lost+found") &&
            object_id_child(walk->arena, &walk->parent,
                            arena_strndup(walk->arena, entry->name, length), &out->id,
                            &no_name) == STATUS_OK)
            return STATUS_OK;
    }
}

bool listing_add(struct arena *arena, struct listing *listing, const struct object_id *id)
{
    listing->more = listing->found.count == listing->limit;
    if (!listing->more)
        LIST_PUSH(arena, &listing->found, *id);
    return !listing->more;
}

typedef LIST(struct folder_item) item_list;

static enum status resolve_all(struct store *store, struct arena *arena, const item_list *items,
                               struct table_entry *out, struct error *err)
{
    id_list recorded = {0};
    for (size_t i = 0; i < items->count; i++) {
        if (items->items[i].has_record)
            LIST_PUSH(arena, &recorded, items->items[i].id);
    }
    struct name *names = NEW_ARRAY(arena, struct name, recorded.count);
    TRY(names_read(store, arena, recorded.items, recorded.count, names, err));
    for (size_t i = 0; i < items->count; i++) {
        if (items->items[i].has_record)
            out[i] = names++->entry;
        else
            out[i].location = name_own_location(store, arena, &items->items[i].id);
    }
    return STATUS_OK;
}

/* Adds those of the candidates that are tables, and empties the list. */
static enum status add_tables(struct store *store, struct arena *arena, item_list *candidates,
                              struct listing *listing, struct error *err)
{
    struct table_entry *entries = NEW_ARRAY(arena, struct table_entry, candidates->count);
    TRY(resolve_all(store, arena, candidates, entries, err));
    struct store_call *lists = NEW_ARRAY(arena, struct store_call, candidates->count);
    size_t list_count = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        if (!entries[i].declared || listing->only_created)
            lists[list_count++] = listing_of_versions(arena, entries[i].location);
    }
    store_run(store, arena, lists, list_count);

    for (size_t i = 0; i < candidates->count; i++) {
        bool exists = true;
        if (!entries[i].declared || listing->only_created) {
            /* One table out of reach, behind a link or a withdrawn root, must not hide the rest. */
            if (lists->status == STATUS_FORBIDDEN)
                exists = entries[i].declared;
            else
                TRY(shows_version(store, arena, *lists, &exists, err));
            lists++;
        }
        if (exists && !listing_add(arena, listing, &candidates->items[i].id))
            break;
    }
    candidates->count = 0;
    return STATUS_OK;
}

/* `after`, unless NULL, lies below `parent`. */
static enum status walk_tables(struct store *store, struct arena *arena,
                               const struct object_id *parent, const struct object_id *after,
                               struct listing *listing, struct error *err)
{
    bool after_table = after != NULL && after->count == parent->count + 1;
    if (after != NULL && !after_table) {
        struct object_id child = object_id_prefix(arena, after, parent->count + 1);
        TRY(walk_tables(store, arena, &child, after, listing, err));
    }
    struct folder_walk walk =
        folder_walk_start(store, arena, parent, after == NULL ? NULL : after->parts[parent->count],
                          after_table, listing->limit + 1);
    item_list candidates = {0};
    while (!listing->more) {
        struct folder_item item;
        TRY(folder_walk_next(&walk, &item, err));
        if (item.id.count == 0)
            return add_tables(store, arena, &candidates, listing, err);
        if ((!item.is_table && !listing->recursive) ||
            (listing->visible != NULL &&
             !listing->visible(listing->context, &item.id, item.is_table)))
            continue;
        if (item.is_table)
            LIST_PUSH(arena, &candidates, item);
        if (!item.is_table || candidates.count == tables_per_batch ||
            listing->found.count + candidates.count > listing->limit)
            TRY(add_tables(store, arena, &candidates, listing, err));
        if (!item.is_table && !listing->more)
            TRY(walk_tables(store, arena, &item.id, NULL, listing, err));
    }
    return STATUS_OK;
}

enum status listing_tables(struct store *store, struct arena *arena, const struct object_id *parent,
                           struct listing *listing, struct error *err)
{
    return walk_tables(store, arena, parent, listing->after, listing, err);
}
