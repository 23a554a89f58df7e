/* Segment n is _catalog/audit/<n / 4096>/<n>.segment. An index lies beside the last segment that
 * it covers, as <n>.index<level>, so removing the oldest segments removes nothing that the rest
 * needs. To append:
 *
 * 1. Find the end: ask for the segment after the last one known, or list the folders if the log
 *    has moved far.
 * 2. Create that segment if its name is absent.
 * 3. If it completes a group of 64, build the indices that end with it.
 *
 * The ways of failing:
 *
 * - Another daemon took the number in step 2. The caller starts again at step 1.
 * - Step 2 gets no answer. The caller offers the same bytes again, which succeeds if they landed.
 * - Step 3 fails, or an index is damaged. An index follows from its children alone, so whoever
 *   misses one builds it, or searches without it.
 * - The log was trimmed past the end that an idle daemon knows, so the absent segment of step 1
 *   would not be the end. Trimming goes oldest first and spares the newest segment, so step 1 also
 *   asks for the oldest segment known, and lists the folders if that is gone. */
#include "server/audit/audit_log.h"

#include "server/base/system.h"
#include "server/catalog/layout.h"
#include "server/catalog/record.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    level_bits = 6,
    top_level = 6,
    folder_segments = 4096,
    number_digits = 12,
    read_ahead = 8,
    steps_before_listing = 4,
    cache_slots = 256,
    cache_bytes_max = 4 << 20,
    clock_skew_s_max = 30, /* between the writers of a warehouse */
};

_Static_assert(1 << level_bits == audit_fanout, "a level has as many children as a mask has bits");

/* Level 0 is a segment. */
struct place {
    unsigned level;
    uint64_t number;
};

struct cached_block {
    struct place place;
    uint8_t *data;
    size_t len;
};

struct audit_log {
    struct store *store;
    pthread_mutex_t lock; /* for the rest */
    uint64_t start, end;  /* no segment before `start` is left */
    struct cached_block cache[cache_slots];
    size_t cache_bytes, cache_hand;
};

struct audit_log *audit_log_open(struct store *store)
{
    struct audit_log *log = heap_alloc(1, sizeof(*log));
    log->store = store;
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

void audit_log_close(struct audit_log *log)
{
    for (size_t i = 0; i < cache_slots; i++)
        free(log->cache[i].data);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

static uint64_t first_segment(struct place place)
{
    return place.number << (level_bits * place.level);
}

static uint64_t last_segment(struct place place)
{
    return ((place.number + 1) << (level_bits * place.level)) - 1;
}

static struct place child_of(struct place place, unsigned position)
{
    assert(place.level > 0 && position < audit_fanout);
    return (struct place){place.level - 1, place.number * audit_fanout + position};
}

static char *location_of(const struct audit_log *log, struct arena *arena, struct place place)
{
    uint64_t last = last_segment(place);
    return arena_printf(arena, "%s/%0*" PRIu64 "/%0*" PRIu64 ".%s", layout_audit(log->store, arena),
                        number_digits, last / folder_segments, number_digits, last,
                        place.level == 0 ? "segment" : arena_printf(arena, "index%u", place.level));
}

static struct cached_block *slot_of(struct audit_log *log, struct place place)
{
    return &log->cache[(place.number + (uint64_t)place.level * 211) % cache_slots];
}

static void evict(struct audit_log *log, struct cached_block *slot)
{
    assert(log->cache_bytes >= slot->len);
    log->cache_bytes -= slot->len;
    free(slot->data);
    *slot = (struct cached_block){0};
}

static void cache_put(struct audit_log *log, struct place place, struct bytes bytes)
{
    if (bytes.len == 0 || bytes.len > cache_bytes_max / 4)
        return;
    uint8_t *copy = memcpy(heap_alloc(bytes.len, 1), bytes.data, bytes.len);
    pthread_mutex_lock(&log->lock);
    evict(log, slot_of(log, place));
    while (log->cache_bytes + bytes.len > cache_bytes_max)
        evict(log, &log->cache[log->cache_hand++ % cache_slots]);
    *slot_of(log, place) = (struct cached_block){place, copy, bytes.len};
    log->cache_bytes += bytes.len;
    pthread_mutex_unlock(&log->lock);
}

/* `out` may be NULL, to ask only whether it is there. */
static bool cache_get(struct audit_log *log, struct arena *arena, struct place place,
                      struct bytes *out)
{
    pthread_mutex_lock(&log->lock);
    const struct cached_block *slot = slot_of(log, place);
    bool found = slot->data != NULL && slot->place.level == place.level &&
                 slot->place.number == place.number;
    if (found && out != NULL)
        *out = bytes_copy(arena, (struct bytes){slot->data, slot->len});
    pthread_mutex_unlock(&log->lock);
    return found;
}

/* Widens what is known of the log's extent, and returns that. */
static void learn_extent(struct audit_log *log, uint64_t *start, uint64_t *end)
{
    pthread_mutex_lock(&log->lock);
    *start = log->start = MAX(log->start, *start);
    *end = log->end = MAX(log->end, *end);
    assert(log->start <= log->end);
    pthread_mutex_unlock(&log->lock);
}

static uint64_t known_start(struct audit_log *log)
{
    uint64_t start = 0, end = 0;
    learn_extent(log, &start, &end);
    return start;
}

uint64_t audit_log_known_end(struct audit_log *log)
{
    uint64_t start = 0, end = 0;
    learn_extent(log, &start, &end);
    return end;
}

static bool is_numbered(const char *name, const char *suffix, uint64_t *number)
{
    return strlen(name) >= number_digits && text_equal(name + number_digits, suffix) &&
           text_to_u64(name, number_digits, number);
}

/* The numbers in a folder's names that are a number and then `suffix`, ascending. */
static enum status list_numbers(struct audit_log *log, struct arena *arena, const char *folder,
                                const char *suffix, u64_list *out, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = folder};
    TRY(store_do(log->store, arena, &list, err));
    for (size_t i = 0; i < list.entries.count; i++) {
        uint64_t number;
        if (is_numbered(list.entries.items[i].name, suffix, &number))
            LIST_PUSH(arena, out, number);
    }
    return STATUS_OK;
}

static const char *folder_location(const struct audit_log *log, struct arena *arena,
                                   uint64_t folder)
{
    return arena_printf(arena, "%s/%0*" PRIu64, layout_audit(log->store, arena), number_digits,
                        folder);
}

static enum status list_extent(struct audit_log *log, struct arena *arena, struct error *err)
{
    u64_list folders = {0}, newest = {0}, oldest = {0};
    TRY(list_numbers(log, arena, layout_audit(log->store, arena), "", &folders, err));
    size_t last = folders.count;
    while (last > 0 && newest.count == 0)
        TRY(list_numbers(log, arena, folder_location(log, arena, folders.items[--last]), ".segment",
                         &newest, err));
    for (size_t i = 0; i < last && oldest.count == 0; i++)
        TRY(list_numbers(log, arena, folder_location(log, arena, folders.items[i]), ".segment",
                         &oldest, err));
    if (newest.count > 0) {
        uint64_t start = oldest.count > 0 ? oldest.items[0] : newest.items[0];
        uint64_t end = newest.items[newest.count - 1] + 1;
        learn_extent(log, &start, &end);
    }
    return STATUS_OK;
}

static enum status find_end(struct audit_log *log, struct arena *arena, struct error *err)
{
    uint64_t start = 0, end = 0;
    learn_extent(log, &start, &end);
    for (int step = 0; end > 0 && step < steps_before_listing; step++) {
        struct store_call stats[] = {
            {.verb = STORE_STAT, .location = location_of(log, arena, (struct place){0, end++})},
            {.verb = STORE_STAT, .location = location_of(log, arena, (struct place){0, start})}};
        store_run(log->store, arena, stats, ARRAY_LEN(stats));
        if (stats[1].status == STATUS_NOT_FOUND)
            break;
        TRY(store_call_status(&stats[1], err));
        if (stats[0].status == STATUS_NOT_FOUND)
            return STATUS_OK;
        TRY(store_call_status(&stats[0], err));
        learn_extent(log, &start, &end);
    }
    return list_extent(log, arena, err);
}

enum status audit_log_end(struct audit_log *log, uint64_t *out, struct error *err)
{
    struct arena *arena = arena_new();
    enum status status = find_end(log, arena, err);
    arena_free(arena);
    *out = audit_log_known_end(log);
    return status;
}

static enum status create(struct audit_log *log, struct arena *arena, struct place place,
                          struct bytes content, struct error *err)
{
    struct store_call call = {.verb = STORE_CREATE,
                              .location = location_of(log, arena, place),
                              .parts = &content,
                              .part_count = 1};
    TRY(store_do(log->store, arena, &call, err));
    cache_put(log, place, content);
    return STATUS_OK;
}

/* Brings the wanted children of `parent` into the cache with one batch. Whatever fails here is
 * met again by load. */
static void prefetch(struct audit_log *log, struct place parent, const unsigned *positions,
                     size_t count)
{
    struct arena *arena = arena_new();
    struct store_call calls[read_ahead];
    struct place places[read_ahead];
    size_t missing = 0;
    for (size_t i = 0; i < MIN(count, (size_t)read_ahead); i++) {
        struct place child = child_of(parent, positions[i]);
        if (last_segment(child) >= audit_log_known_end(log) || cache_get(log, arena, child, NULL))
            continue;
        places[missing] = child;
        calls[missing++] =
            (struct store_call){.verb = STORE_GET, .location = location_of(log, arena, child)};
    }
    if (missing > 0)
        store_run(log->store, arena, calls, missing);
    for (size_t i = 0; i < missing; i++) {
        if (calls[i].status == STATUS_OK)
            cache_put(log, places[i], calls[i].content);
    }
    arena_free(arena);
}

/* The positions of the children in `mask` that cover a segment from `from` to before `to`. */
static size_t children_between(struct place parent, uint64_t mask, uint64_t from, uint64_t to,
                               bool oldest_first, unsigned positions[audit_fanout])
{
    size_t count = 0;
    for (unsigned i = 0; i < audit_fanout; i++) {
        unsigned position = oldest_first ? i : audit_fanout - 1 - i;
        struct place child = child_of(parent, position);
        if ((mask >> position & 1) != 0 && last_segment(child) >= from && first_segment(child) < to)
            positions[count++] = position;
    }
    return count;
}

static enum status load(struct audit_log *log, struct arena *arena, struct place place,
                        Pb__AuditBlock **out, struct error *err);

/* Leaves `*out` empty if none of its segments is left. */
static enum status build_index(struct audit_log *log, struct arena *arena, struct place place,
                               struct bytes *out, struct error *err)
{
    struct audit_index *index = NEW(arena, struct audit_index);
    unsigned positions[audit_fanout];
    size_t count =
        children_between(place, UINT64_MAX, known_start(log), UINT64_MAX, true, positions);
    for (size_t i = 0; i < count; i++) {
        if (i % read_ahead == 0)
            prefetch(log, place, positions + i, count - i);
        struct arena *scratch = arena_new();
        Pb__AuditBlock *child = NULL;
        enum status status = load(log, scratch, child_of(place, positions[i]), &child, err);
        if (child != NULL)
            audit_index_add(index, positions[i], child);
        arena_free(scratch);
        TRY(status);
    }
    if (index->written_ns == 0)
        return STATUS_OK;
    *out = audit_index_encode(arena, index);
    struct error ignored;
    if (create(log, arena, place, *out, &ignored) != STATUS_OK)
        cache_put(log, place, *out); /* it serves just as well without being stored */
    return STATUS_OK;
}

/* Only for a place whose segments have all been written. `*out` stays NULL if they are gone. */
static enum status load(struct audit_log *log, struct arena *arena, struct place place,
                        Pb__AuditBlock **out, struct error *err)
{
    struct bytes bytes = {0};
    if (!cache_get(log, arena, place, &bytes)) {
        struct store_call get = {.verb = STORE_GET, .location = location_of(log, arena, place)};
        store_run(log->store, arena, &get, 1);
        if (get.status != STATUS_NOT_FOUND) {
            TRY(store_call_status(&get, err));
            bytes = get.content;
            cache_put(log, place, bytes);
        } else if (place.level > 0) {
            TRY(build_index(log, arena, place, &bytes, err));
        }
        if (get.status == STATUS_NOT_FOUND && bytes.len == 0)
            return STATUS_OK;
    }
    enum status status = audit_block_parse(arena, bytes, place.level > 0, out, err);
    if (status != STATUS_OK)
        return error_wrap(err, status, "the audit log's %s", location_of(log, arena, place));
    return STATUS_OK;
}

enum status audit_log_write(struct audit_log *log, uint64_t number, struct bytes segment,
                            struct error *err)
{
    assert(segment.len > 0 && number <= audit_log_known_end(log)); /* it leaves no hole */
    struct arena *arena = arena_new();
    struct place place = {0, number};
    enum status status = create(log, arena, place, segment, err);
    uint64_t start = 0, end = number + 1;
    if (status == STATUS_OK)
        learn_extent(log, &start, &end);
    while (status == STATUS_OK && place.number % audit_fanout == audit_fanout - 1) {
        place = (struct place){place.level + 1, place.number / audit_fanout};
        Pb__AuditBlock *index = NULL;
        struct error ignored;
        if (load(log, arena, place, &index, &ignored) != STATUS_OK)
            break; /* the first search that needs it builds it */
    }
    arena_free(arena);
    return status;
}

/* Which children may match; for a segment, visits it instead. */
static enum status examine(struct audit_log *log, struct audit_walk *walk, struct place place,
                           struct arena *scratch, uint64_t *children, struct error *err)
{
    Pb__AuditBlock *block = NULL;
    *children = 0;
    enum status status = load(log, scratch, place, &block, err);
    if (status == STATUS_DAMAGED && (place.level > 0 || walk->skips_damage)) {
        *children = UINT64_MAX; /* an index is only a short cut */
        return STATUS_OK;
    }
    if (block == NULL)
        return status;
    /* An event is written after it happens, so nothing before this block can be recent enough. */
    int64_t skew_ns = (int64_t)clock_skew_s_max * NS_PER_SECOND;
    if (!walk->oldest_first &&
        block->written_ns < MIN(walk->sieve.since_ns, system_now_ns()) - skew_ns) {
        walk->stopped = true;
        return STATUS_OK;
    }
    uint64_t passed = audit_block_sift(block, &walk->sieve);
    if (place.level > 0)
        *children = passed;
    else if (passed != 0)
        return walk->visit(walk, scratch, place.number, block, err);
    return STATUS_OK;
}

static enum status walk_place(struct audit_log *log, struct audit_walk *walk, struct place place,
                              struct error *err)
{
    uint64_t children = UINT64_MAX;
    if (last_segment(place) < audit_log_known_end(log)) {
        struct arena *scratch = arena_new();
        enum status status = examine(log, walk, place, scratch, &children, err);
        arena_free(scratch);
        TRY(status);
    }
    if (place.level == 0)
        return STATUS_OK;

    unsigned positions[audit_fanout];
    size_t count = children_between(place, children, MAX(walk->from, known_start(log)), walk->to,
                                    walk->oldest_first, positions);
    for (size_t i = 0; i < count && !walk->stopped; i++) {
        if (i % read_ahead == 0)
            prefetch(log, place, positions + i, count - i);
        TRY(walk_place(log, walk, child_of(place, positions[i]), err));
    }
    return STATUS_OK;
}

enum status audit_log_walk(struct audit_log *log, struct audit_walk *walk, struct error *err)
{
    assert(walk->to <= audit_log_known_end(log));
    return walk->from < walk->to ? walk_place(log, walk, (struct place){top_level, 0}, err)
                                 : STATUS_OK;
}

enum status audit_log_find_old(struct audit_log *log, struct arena *arena, int64_t before_ns,
                               struct audit_old *out, struct error *err)
{
    u64_list folders = {0};
    *out = (struct audit_old){0};
    TRY(list_numbers(log, arena, layout_audit(log->store, arena), "", &folders, err));
    for (size_t i = 0; i < folders.count; i++) {
        struct store_call list = {.verb = STORE_LIST,
                                  .location = folder_location(log, arena, folders.items[i]),
                                  .details = true};
        TRY(store_do(log->store, arena, &list, err));
        /* An index is listed just before the segment that it ends with, and goes with that. */
        size_t taken = 0;
        for (size_t j = 0; j < list.entries.count; j++) {
            const struct store_entry *entry = &list.entries.items[j];
            uint64_t number;
            if (!is_numbered(entry->name, ".segment", &number))
                continue;
            if (entry->modified_ns >= before_ns)
                return STATUS_OK;
            for (; taken <= j; taken++)
                LIST_PUSH(
                    arena, &out->locations,
                    arena_printf(arena, "%s/%s", list.location, list.entries.items[taken].name));
            out->segments++;
            out->end = number + 1;
        }
    }
    return STATUS_OK;
}

enum status audit_log_remove(struct audit_log *log, struct arena *arena,
                             const struct audit_old *old, struct error *err)
{
    assert(old->end < audit_log_known_end(log)); /* the newest segment says where the log goes on */
    TRY(records_delete(log->store, &old->locations, err));
    for (uint64_t folder = known_start(log) / folder_segments; folder < old->end / folder_segments;
         folder++)
        TRY(store_remove_tree(log->store, folder_location(log, arena, folder), err));
    uint64_t start = old->end, end = 0;
    learn_extent(log, &start, &end);
    return STATUS_OK;
}
