#include "server/catalog/record.h"

#include <inttypes.h>
#include <string.h>

/* Generations count down in their names, so that a listing starts with the newest. */
enum { name_digits = 20, names_listed = 4, record_bytes_max = 256 << 20, deletes_per_batch = 256 };

char *record_location(struct arena *arena, const char *folder, uint64_t generation)
{
    return arena_printf(arena, "%s/%020" PRIu64, folder, UINT64_MAX - generation);
}

/* 0 for a stray file. */
static uint64_t generation_named(const char *name)
{
    uint64_t number;
    return strlen(name) == name_digits && text_to_u64(name, name_digits, &number)
               ? UINT64_MAX - number
               : 0;
}

static uint64_t first_generation(const struct store_call *listing)
{
    uint64_t generation = 0;
    for (size_t i = 0; i < listing->entries.count && generation == 0; i++)
        generation = generation_named(listing->entries.items[i].name);
    return generation;
}

static enum status newest_generation(struct store *store, struct arena *arena,
                                     struct store_call *listing, uint64_t *out, struct error *err)
{
    TRY(store_call_status(listing, err));
    if (first_generation(listing) == 0 && listing->more) { /* stray files came first */
        *listing = (struct store_call){.verb = STORE_LIST, .location = listing->location};
        TRY(store_do(store, arena, listing, err));
    }
    *out = first_generation(listing);
    return STATUS_OK;
}

static struct store_call reading(struct arena *arena, const char *folder, uint64_t generation)
{
    return (struct store_call){.verb = STORE_GET,
                               .location = record_location(arena, folder, generation),
                               .bytes_max = record_bytes_max};
}

enum status record_read_many(struct store *store, struct arena *arena, const char *const *folders,
                             size_t count, struct record *out, text_list *watches,
                             struct error *err)
{
    struct store_call *lists = NEW_ARRAY(arena, struct store_call, count);
    for (size_t i = 0; i < count; i++)
        lists[i] =
            (struct store_call){.verb = STORE_LIST, .location = folders[i], .limit = names_listed};
    store_run(store, arena, lists, count);

    struct store_call *gets = NEW_ARRAY(arena, struct store_call, count), *get = gets;
    for (size_t i = 0; i < count; i++) {
        out[i] = (struct record){0};
        TRY(newest_generation(store, arena, &lists[i], &out[i].generation, err));
        if (out[i].generation > 0)
            *get++ = reading(arena, folders[i], out[i].generation);
    }
    if (get > gets)
        store_run(store, arena, gets, (size_t)(get - gets));

    for (size_t i = 0; i < count; i++) {
        if (out[i].generation > 0) {
            if (store_call_status(gets, err) == STATUS_NOT_FOUND)
                return error_wrap(err, STATUS_UNAVAILABLE, "a record changed while it was read");
            TRY(gets->status);
            out[i].content = gets++->content;
        }
        if (watches != NULL)
            LIST_PUSH(arena, watches, record_location(arena, folders[i], out[i].generation + 1));
    }
    return STATUS_OK;
}

enum status record_read(struct store *store, struct arena *arena, const char *folder,
                        struct record *out, text_list *watches, struct error *err)
{
    return record_read_many(store, arena, &folder, 1, out, watches, err);
}

enum status record_read_at(struct store *store, struct arena *arena, const char *folder,
                           uint64_t generation, struct record *out, text_list *watches,
                           struct error *err)
{
    struct store_call get = reading(arena, folder, generation);
    store_run(store, arena, &get, 1);
    *out = (struct record){0};
    if (get.status == STATUS_NOT_FOUND) {
        if (watches != NULL)
            LIST_PUSH(arena, watches, get.location);
        return STATUS_OK;
    }
    TRY(store_call_status(&get, err));
    *out = (struct record){generation, get.content};
    return STATUS_OK;
}

enum status record_write(struct store *store, const char *folder, uint64_t previous,
                         struct bytes content, struct error *err)
{
    struct arena *arena = arena_new();
    struct store_call create = {.verb = STORE_CREATE,
                                .location = record_location(arena, folder, previous + 1),
                                .parts = &content,
                                .part_count = 1};
    enum status status = store_do(store, arena, &create, err);
    arena_free(arena);
    if (status != STATUS_EXISTS)
        return status;
    error_set(err, STATUS_CONFLICT, "another request changed the catalog first; try again");
    err->retryable = true;
    return STATUS_CONFLICT;
}

enum status record_list_old(struct store *store, struct arena *arena, const char *folder,
                            struct old_generations *out, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = folder, .details = true};
    TRY(store_do(store, arena, &list, err));
    *out = (struct old_generations){0};
    uint64_t newest = first_generation(&list);
    for (size_t i = 0; i < list.entries.count; i++) {
        uint64_t generation = generation_named(list.entries.items[i].name);
        if (generation == 0 || generation == newest)
            continue;
        LIST_PUSH(arena, &out->locations, record_location(arena, folder, generation));
        out->oldest_ns = list.entries.items[i].modified_ns;
    }
    return STATUS_OK;
}

enum status records_delete(struct store *store, const text_list *locations, struct error *err)
{
    enum status status = STATUS_OK;
    for (size_t first = 0; first < locations->count && status == STATUS_OK;
         first += deletes_per_batch) {
        struct arena *arena = arena_new();
        size_t count = MIN((size_t)deletes_per_batch, locations->count - first);
        struct store_call *calls = NEW_ARRAY(arena, struct store_call, count);
        for (size_t i = 0; i < count; i++)
            calls[i] =
                (struct store_call){.verb = STORE_DELETE, .location = locations->items[first + i]};
        store_run(store, arena, calls, count);
        for (size_t i = 0; i < count && status == STATUS_OK; i++)
            status = store_call_status(&calls[i], err);
        arena_free(arena);
    }
    return status;
}
