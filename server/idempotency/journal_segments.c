/* A journal's checkpoints: immutable segments named <version>-<random>. Any daemon may add one,
 * and may delete those whose keys it has just written into a new one, or whose keys have expired.
 */
#include "server/idempotency/journal_internal.h"

#include "core/base/shared.h"
#include "server/base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    merge_width = 8,
    merged_keys_max = 16384,
    segment_bytes_max = 256 << 20,
    listings_max = 16,
    batch_bytes = 1 << 20, /* a batch of checkpoints takes no more once it has these */
};

static const char *location_of(const struct journal *journal, struct arena *arena, const char *name)
{
    return arena_printf(arena, "%s/%s", journal->folder, name);
}

enum status segment_read(const struct journal *journal, struct arena *arena, const char *name,
                         Pb__JournalSegment **out, struct error *err)
{
    struct store_call get = {.verb = STORE_GET,
                             .location = location_of(journal, arena, name),
                             .bytes_max = segment_bytes_max};
    TRY(store_do(journal->store, arena, &get, err));
    enum status status =
        wire_unpack(arena, &pb__journal_segment__descriptor, get.content, out, err);
    if (status == STATUS_OK && (*out)->format > JOURNAL_FORMAT)
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "%s is of format %" PRIu32 ", which needs a newer lance-commitd",
                         get.location, (*out)->format);
    bool sound = status == STATUS_OK && (*out)->format != 0;
    for (size_t i = 0; sound && i < (*out)->n_keys; i++)
        sound = (*out)->keys[i]->scope.len == scope_bytes;
    if (!sound)
        return error_set(
            err, STATUS_DAMAGED,
            "%s is damaged, so a repeated commit could not be recognised; remove it to accept that",
            get.location);
    return STATUS_OK;
}

static struct segment *segment_new(const char *name, const Pb__JournalSegment *stored)
{
    struct segment *segment = heap_alloc(1, sizeof(*segment) + stored->n_keys * sizeof(uint64_t));
    snprintf(segment->name, sizeof(segment->name), "%s", name);
    segment->count = stored->n_keys;
    for (size_t i = 0; i < stored->n_keys; i++) {
        segment->hashes[i] = load_le(stored->keys[i]->scope.data, sizeof(uint64_t));
        segment->newest_ns = MAX(segment->newest_ns, stored->keys[i]->time_ns);
    }
    qsort(segment->hashes, segment->count, sizeof(uint64_t), compare_u64);
    return segment;
}

/* Drops the segments that are, or with `named` false are not, in `names`. Needs both locks. */
static void forget(struct journal *journal, const struct map *names, bool named)
{
    for (struct segment **link = &journal->segments; *link != NULL;) {
        struct segment *segment = *link;
        if ((map_get(names, bytes_of_text(segment->name)) != NULL) == named) {
            *link = segment->next;
            free(segment);
        } else {
            link = &segment->next;
        }
    }
}

static bool is_known(const struct journal *journal, const char *name)
{
    const struct segment *segment = journal->segments;
    while (segment != NULL && !text_equal(segment->name, name))
        segment = segment->next;
    return segment != NULL;
}

/* What a load has read so far. The journal takes all of it or nothing: its state claims that it
 * knows every key up to that version. */
struct loading {
    struct arena *arena;
    struct segment *segments; /* newest first */
    Pb__JournalSegment state; /* the newest, without keys */
    struct map read, listed;
};

static enum status load_one(const struct journal *journal, struct loading *loading,
                            const char *name, struct error *err)
{
    struct arena *scratch = arena_new();
    Pb__JournalSegment *stored;
    enum status status = segment_read(journal, scratch, name, &stored, err);
    if (status == STATUS_OK) {
        struct segment *segment = segment_new(name, stored);
        LL_PREPEND(loading->segments, segment);
        map_put(loading->arena, &loading->read, bytes_of_text(name), loading);
        if (stored->version > loading->state.version) {
            loading->state = *stored;
            loading->state.transaction_file =
                arena_strdup(loading->arena, stored->transaction_file);
        }
    }
    arena_free(scratch);
    return status;
}

/* STATUS_NOT_FOUND unless the listing is the same as the one before. A listing is no snapshot: it
 * can miss both a segment that is being merged away and the one that takes its place. */
static enum status load_listed(const struct journal *journal, struct loading *loading,
                               uint64_t *digest, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = journal->folder};
    TRY(store_do(journal->store, loading->arena, &list, err));
    uint64_t earlier = *digest;
    *digest = 1;
    loading->listed = (struct map){0};
    for (size_t i = 0; i < list.entries.count; i++) {
        const char *name = list.entries.items[i].name;
        uint64_t version;
        if (strlen(name) >= sizeof(journal->segments->name) ||
            !text_to_u64(name, strcspn(name, "-"), &version))
            continue;
        *digest += bytes_hash(bytes_of_text(name));
        map_put(loading->arena, &loading->listed, bytes_of_text(name), loading);
        if (!is_known(journal, name) && map_get(&loading->read, bytes_of_text(name)) == NULL)
            TRY(load_one(journal, loading, name, err));
    }
    return *digest == earlier ? STATUS_OK : STATUS_NOT_FOUND;
}

enum status journal_load(struct journal *journal, struct error *err)
{
    struct loading loading = {.arena = arena_new()};
    enum status status = STATUS_NOT_FOUND;
    uint64_t digest = 0;
    pthread_mutex_lock(&journal->storage_lock);
    for (int listings = 0; status == STATUS_NOT_FOUND && listings < listings_max; listings++)
        status = load_listed(journal, &loading, &digest, err);
    pthread_mutex_lock(&journal->lock);
    LL_CONCAT(loading.segments, journal->segments);
    journal->segments = loading.segments;
    if (status == STATUS_OK)
        forget(journal, &loading.listed, false);
    else
        forget(journal, &loading.read, true);
    if (status == STATUS_OK && loading.state.version > journal->state.version)
        journal_set_state(journal, &loading.state);
    pthread_mutex_unlock(&journal->lock);
    pthread_mutex_unlock(&journal->storage_lock);
    arena_free(loading.arena);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_UNAVAILABLE, "the record of idempotency keys keeps changing");
    return status;
}

/* One journal's checkpoint on its way to storage. */
struct saving {
    struct journal *journal;
    struct arena *arena;
    Pb__JournalSegment stored;
    LIST(Pb__KeyRecord *) keys;
    struct unsaved *frozen;
    struct map replaced; /* the names of the segments that it makes needless */
    LIST(struct store_call) deletes;
    const char *name;
    struct bytes content;
    struct segment *segment; /* what memory keeps of it */
};

static void replace(struct saving *saving, const struct segment *segment)
{
    const char *name = arena_strdup(saving->arena, segment->name);
    map_put(saving->arena, &saving->replaced, bytes_of_text(name), saving);
    LIST_PUSH(saving->arena, &saving->deletes,
              (struct store_call){.verb = STORE_DELETE,
                                  .location = location_of(saving->journal, saving->arena, name)});
}

static void forget_replaced(struct saving *saving)
{
    pthread_mutex_lock(&saving->journal->lock);
    forget(saving->journal, &saving->replaced, true);
    pthread_mutex_unlock(&saving->journal->lock);
}

/* An earlier table's segments must be gone first, or they would pass for newer than ours. */
static enum status delete_disowned(struct saving *saving, struct error *err)
{
    for (const struct segment *at = saving->journal->segments; at != NULL; at = at->next) {
        if (at->disowned)
            replace(saving, at);
    }
    for (size_t i = 0; i < saving->deletes.count; i++)
        TRY(store_do(saving->journal->store, saving->arena, &saving->deletes.items[i], err));
    saving->deletes.count = 0;
    forget_replaced(saving);
    return STATUS_OK;
}

/* Takes in the newest segments once there are several of about one size, so that their number
 * grows with the logarithm of the keys; and lets go of those that have expired. */
static void absorb_segments(struct saving *saving, struct arena *scratch)
{
    const struct journal *journal = saving->journal;
    int64_t horizon = system_now_ns() - journal->window_ns;
    size_t width = 0, keys = saving->keys.count;
    for (const struct segment *at = journal->segments;
         at != NULL && at->count <= 2 * keys + 16 && keys + at->count <= merged_keys_max;
         at = at->next) {
        keys += at->count;
        width++;
    }
    size_t position = 0;
    for (const struct segment *at = journal->segments; at != NULL; at = at->next, position++) {
        Pb__JournalSegment *stored = NULL;
        struct error ignored;
        bool expired = at->newest_ns < horizon, merges = width >= merge_width && position < width;
        if (!expired &&
            (!merges || segment_read(journal, scratch, at->name, &stored, &ignored) != STATUS_OK))
            continue;
        for (size_t i = 0; stored != NULL && i < stored->n_keys; i++) {
            if (stored->keys[i]->time_ns >= horizon)
                LIST_PUSH(scratch, &saving->keys, stored->keys[i]);
        }
        /* Another daemon's segment may be ahead of us, and then holds the newest state. */
        uint64_t version = 0;
        if (text_to_u64(at->name, strcspn(at->name, "-"), &version) &&
            version <= saving->stored.version)
            replace(saving, at);
    }
}

/* Returns whether there is anything to write. */
static bool freeze(struct saving *saving)
{
    struct journal *journal = saving->journal;
    pthread_mutex_lock(&journal->lock);
    bool due = journal->has_news || journal->segments == NULL;
    saving->stored = journal->state;
    saving->stored.transaction_file = arena_strdup(saving->arena, journal->transaction_file);
    saving->frozen = journal->unsaved;
    journal->first_is_frozen = true;
    journal->has_news = false;
    pthread_mutex_unlock(&journal->lock);
    if (!due)
        return false;

    /* Unpacked keys take several times their bytes, so a batch holds one journal's at a time. */
    struct arena *scratch = arena_new();
    for (const struct unsaved *at = saving->frozen; at != NULL; at = at->next) {
        for (size_t i = 0; i < at->keys.count; i++)
            LIST_PUSH(scratch, &saving->keys, at->keys.items[i]);
    }
    absorb_segments(saving, scratch);
    saving->stored.keys = saving->keys.items;
    saving->stored.n_keys = saving->keys.count;
    saving->content = wire_pack(saving->arena, &saving->stored);
    uint64_t unique;
    system_random(&unique, sizeof(unique));
    saving->name =
        arena_printf(saving->arena, "%020" PRIu64 "-%016" PRIx64, saving->stored.version, unique);
    saving->segment = segment_new(saving->name, &saving->stored);
    arena_free(scratch);
    return true;
}

static void settle(struct saving *saving, bool stored)
{
    struct journal *journal = saving->journal;
    struct segment *segment = saving->segment;
    pthread_mutex_lock(&journal->lock);
    if (stored) {
        segment->next = journal->segments;
        journal->segments = segment;
        struct unsaved **link = &journal->unsaved;
        while (*link != saving->frozen)
            link = &(*link)->next;
        *link = NULL;
        forget(journal, &saving->replaced, true);
    }
    journal->has_news |= !stored;
    pthread_mutex_unlock(&journal->lock);
    if (stored)
        unsaved_free(saving->frozen);
    else
        free(segment);
}

size_t journals_save(struct journal **journals, size_t count, void (*before_writing)(void *),
                     void *context, struct error *outcomes)
{
    struct arena *arena = arena_new();
    struct saving *savings = NEW_ARRAY(arena, struct saving, count);
    LIST(struct store_call) creates = {0}, deletes = {0};
    for (size_t i = 0; i < count; i++) {
        if (arena_size(arena) >= batch_bytes) {
            count = i;
            break;
        }
        struct saving *saving = &savings[i];
        *saving = (struct saving){.journal = journals[i], .arena = arena};
        pthread_mutex_lock(&journals[i]->storage_lock);
        outcomes[i].status = delete_disowned(saving, &outcomes[i]);
        if (outcomes[i].status == STATUS_OK && freeze(saving))
            LIST_PUSH(arena, &creates,
                      (struct store_call){.verb = STORE_CREATE,
                                          .location = location_of(journals[i], arena, saving->name),
                                          .parts = &saving->content,
                                          .part_count = 1});
    }
    if (before_writing != NULL)
        before_writing(context);
    if (creates.count > 0)
        store_run(journals[0]->store, arena, creates.items, creates.count);
    for (size_t i = 0, next = 0; i < count; i++) {
        if (savings[i].name != NULL) {
            bool stored = store_call_status(&creates.items[next++], &outcomes[i]) == STATUS_OK;
            settle(&savings[i], stored);
            for (size_t j = 0; stored && j < savings[i].deletes.count; j++)
                LIST_PUSH(arena, &deletes, savings[i].deletes.items[j]);
        }
        pthread_mutex_unlock(&journals[i]->storage_lock);
    }
    /* One that stays behind only repeats what the new segment says. */
    if (deletes.count > 0)
        store_run(journals[0]->store, arena, deletes.items, deletes.count);
    arena_free(arena);
    return count;
}
