#include "server/catalog/readers.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/catalog/layout.h"
#include "server/catalog/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Tables that fall on the same slot only store their notes more often. */
enum { slot_count = 1024 };

struct stored_note {
    uint64_t folder_hash, version, until_ms;
};

struct readers {
    pthread_mutex_t lock;
    struct stored_note slots[slot_count];
};

struct readers *readers_new(void)
{
    struct readers *readers = heap_alloc(1, sizeof(*readers));
    pthread_mutex_init(&readers->lock, NULL);
    return readers;
}

void readers_free(struct readers *readers)
{
    pthread_mutex_destroy(&readers->lock);
    free(readers);
}

static uint64_t now_ms(void)
{
    return (uint64_t)system_now_ns() / NS_PER_MS;
}

void readers_note(struct readers *readers, struct store *store, const char *uid, const char *branch,
                  uint64_t version, uint64_t period_ms)
{
    struct arena *arena = arena_new();
    const char *folder = layout_readers(store, arena, uid, branch);
    uint64_t hash = bytes_hash(bytes_of_text(folder)), needed_ms = now_ms() + period_ms;
    struct stored_note *slot = &readers->slots[hash % slot_count];
    pthread_mutex_lock(&readers->lock);
    bool is_covered =
        slot->folder_hash == hash && slot->version <= version && slot->until_ms >= needed_ms;
    pthread_mutex_unlock(&readers->lock);

    if (!is_covered) {
        struct stored_note note = {hash, version, needed_ms + period_ms / 2};
        struct bytes content = bytes_of_text("{\"format\":1}\n");
        struct store_call create = {.verb = STORE_CREATE,
                                    .location = arena_printf(arena, "%s/%" PRIu64 "-%" PRIu64,
                                                             folder, version, note.until_ms),
                                    .parts = &content,
                                    .part_count = 1};
        struct error err;
        if (store_do(store, arena, &create, &err) == STATUS_OK) {
            pthread_mutex_lock(&readers->lock);
            *slot = note;
            pthread_mutex_unlock(&readers->lock);
        } else {
            log_line(LOG_LEVEL_WARN, NULL, "retention may not spare a reader's version: %s",
                     err.message);
        }
    }
    arena_free(arena);
}

enum status readers_oldest(struct store *store, struct arena *arena, const char *uid,
                           const char *branch, bool tidy, uint64_t *out, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST,
                              .location = layout_readers(store, arena, uid, branch)};
    TRY(store_do(store, arena, &list, err));
    text_list lapsed = {0};
    *out = UINT64_MAX;
    for (size_t i = 0; i < list.entries.count; i++) {
        const char *name = list.entries.items[i].name, *dash = strchr(name, '-');
        uint64_t version, until_ms;
        if (dash == NULL || !text_to_u64(name, (size_t)(dash - name), &version) ||
            !text_to_u64(dash + 1, strlen(dash + 1), &until_ms))
            continue;
        if (until_ms > now_ms())
            *out = MIN(*out, version);
        else
            LIST_PUSH(arena, &lapsed, arena_printf(arena, "%s/%s", list.location, name));
    }
    return tidy ? records_delete(store, &lapsed, err) : STATUS_OK;
}
