/* A journal's checkpoints: immutable segments named <version>-<random>. Together they hold every
 * key in the window, up to the newest one's version. Any daemon may write one:
 *
 * 1. Freeze the keys that no segment has yet, and the journal's state.
 * 2. Have the audit log store the versions up to there.
 * 3. Create a segment of those keys, and of the small segments that it takes in.
 * 4. Delete the segments that it took in, and those whose keys have all expired.
 *
 * The ways of failing:
 *
 * - Step 2 fails. The segment says from which version on the audit log may be behind, and whoever
 *   loads it reports those versions again.
 * - Step 3 fails, or the daemon dies before it. The keys are still in memory for the next try, and
 *   in the table's versions, which the next follower reads.
 * - Step 4 fails. Two segments then hold the same keys, which harms nothing.
 * - A reader's listing meets steps 3 and 4 and misses both segments. So it lists until two listings
 *   agree. */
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
    batch_bytes = 1 << 20, /* checkpoints are written together until they have these */
};

/* Over a century, and small enough to add up. */
static const int64_t age_ns_max = INT64_MAX / 2 - 1;

static bool is_age(int64_t age_ns)
{
    return age_ns >= 0 && age_ns <= age_ns_max;
}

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
    bool sound = status == STATUS_OK && (*out)->format != 0 && is_age((*out)->boot_ns) &&
                 is_age((*out)->gap_age_ns);
    for (size_t i = 0; sound && i < (*out)->n_ages; i++)
        sound = is_age((*out)->ages[i]->age_ns);
    for (size_t i = 0; sound && i < (*out)->n_keys; i++)
        sound = (*out)->keys[i]->scope.len == scope_bytes && is_age((*out)->keys[i]->age_ns);
    if (!sound)
        return error_set(
            err, STATUS_DAMAGED,
            "%s is damaged, so a repeated commit could not be recognised; remove it to accept that",
            get.location);
    return STATUS_OK;
}

static struct segment *segment_new(const char *name, const Pb__JournalSegment *stored,
                                   int64_t written_ns)
{
    struct segment *segment = heap_alloc(1, sizeof(*segment) + stored->n_keys * sizeof(uint64_t));
    snprintf(segment->name, sizeof(segment->name), "%s", name);
    segment->count = stored->n_keys;
    segment->written_ns = written_ns;
    segment->least_age_ns = age_ns_max;
    for (size_t i = 0; i < stored->n_keys; i++) {
        segment->hashes[i] = load_le(stored->keys[i]->scope.data, sizeof(uint64_t));
        segment->newest_ns = MAX(segment->newest_ns, stored->keys[i]->time_ns);
        segment->least_age_ns = MIN(segment->least_age_ns, stored->keys[i]->age_ns);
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
    int64_t gap_noted_ns;
    struct map read, listed;
    struct map written; /* what the newest says of when the others were written, by name */
};

static void take_state(struct loading *loading, const Pb__JournalSegment *stored,
                       int64_t written_ns)
{
    struct arena *arena = loading->arena;
    loading->state = *stored;
    loading->state.transaction_file = arena_strdup(arena, stored->transaction_file);
    loading->gap_noted_ns = written_ns - stored->gap_age_ns;
    for (size_t i = 0; i < stored->n_ages; i++) {
        int64_t earlier_ns = written_ns - stored->ages[i]->age_ns;
        map_put(arena, &loading->written, bytes_of_text(arena_strdup(arena, stored->ages[i]->name)),
                CLONE(arena, &earlier_ns));
    }
}

static enum status load_one(const struct journal *journal, struct loading *loading,
                            const char *name, struct error *err)
{
    struct arena *scratch = arena_new();
    Pb__JournalSegment *stored;
    enum status status = segment_read(journal, scratch, name, &stored, err);
    if (status == STATUS_OK) {
        /* Another machine's monotonic clock means nothing here, so its segment counts as new. */
        int64_t written_ns = system_monotonic_ns();
        if (bytes_equal(wire_bytes(stored->boot_id), system_boot_id()))
            written_ns = MIN(written_ns, stored->boot_ns);
        struct segment *segment = segment_new(name, stored, written_ns);
        LL_PREPEND(loading->segments, segment);
        map_put(loading->arena, &loading->read, bytes_of_text(name), loading);
        if (stored->version > loading->state.version ||
            (stored->version == loading->state.version && stored->unaudited_from == 0))
            take_state(loading, stored, written_ns);
    }
    arena_free(scratch);
    return status;
}

/* Needs both locks. */
static void take_loaded(struct journal *journal, const struct loading *loading)
{
    for (struct segment *at = journal->segments; at != NULL; at = at->next) {
        const int64_t *written_ns = map_get(&loading->written, bytes_of_text(at->name));
        if (written_ns != NULL)
            at->written_ns = MIN(at->written_ns, *written_ns);
    }
    const Pb__JournalSegment *state = &loading->state;
    if (state->version <= journal->state.version)
        return;
    journal_set_state(journal, state);
    journal->gap_noted_ns = loading->gap_noted_ns;
    uint64_t audited = state->unaudited_from != 0 ? state->unaudited_from - 1 : state->version;
    journal->audited = MAX(journal->audited, audited);
    journal->reported = MAX(journal->reported, audited);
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
    if (status == STATUS_OK)
        take_loaded(journal, &loading);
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
    bool is_due;
    struct unsaved *frozen;
    uint64_t reported;   /* at that moment */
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
    forget_replaced(saving);
    saving->deletes.count = 0;
    saving->replaced = (struct map){0};
    return STATUS_OK;
}

/* Takes in the newest segments once there are several of about one size, so that their number
 * grows with the logarithm of the keys; and lets go of those that have expired. */
static void absorb_segments(struct saving *saving, struct arena *scratch)
{
    const struct journal *journal = saving->journal;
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
        int64_t age_ns = saving->stored.boot_ns - at->written_ns;
        bool expired = journal_has_expired(journal, at->newest_ns, at->least_age_ns + age_ns);
        bool merges = width >= merge_width && position < width;
        if (!expired &&
            (!merges || segment_read(journal, scratch, at->name, &stored, &ignored) != STATUS_OK))
            continue;
        for (size_t i = 0; stored != NULL && i < stored->n_keys; i++) {
            Pb__KeyRecord *key = stored->keys[i];
            key->age_ns = MIN(key->age_ns + age_ns, age_ns_max);
            if (!journal_has_expired(journal, key->time_ns, key->age_ns))
                LIST_PUSH(scratch, &saving->keys, key);
        }
        /* Another daemon's segment may be ahead of us, and then holds the newest state. */
        uint64_t version = 0;
        if (text_to_u64(at->name, strcspn(at->name, "-"), &version) &&
            version <= saving->stored.version)
            replace(saving, at);
    }
}

/* Step 1. */
static void freeze(struct saving *saving)
{
    struct journal *journal = saving->journal;
    pthread_mutex_lock(&journal->lock);
    saving->is_due = journal->has_news || journal->segments == NULL;
    saving->stored = journal->state;
    saving->stored.transaction_file = arena_strdup(saving->arena, journal->transaction_file);
    saving->stored.boot_id = wire_data(system_boot_id());
    saving->stored.boot_ns = system_monotonic_ns();
    saving->stored.gap_age_ns =
        journal->state.gap_end_version == 0
            ? 0
            : MIN(saving->stored.boot_ns - journal->gap_noted_ns, age_ns_max);
    saving->frozen = journal->unsaved;
    saving->reported = journal->reported;
    journal->first_is_frozen = true;
    journal->has_news = false;
    pthread_mutex_unlock(&journal->lock);
}

static void note_audit(struct saving *saving, bool was_flushed)
{
    struct journal *journal = saving->journal;
    pthread_mutex_lock(&journal->lock);
    if (was_flushed)
        journal->audited = MAX(journal->audited, saving->reported);
    saving->stored.unaudited_from =
        journal->audited < saving->stored.version ? journal->audited + 1 : 0;
    pthread_mutex_unlock(&journal->lock);
}

/* Hands on what we have measured, or segments would never expire where machines are short-lived. */
static void note_ages(struct saving *saving, struct arena *scratch)
{
    LIST(Pb__SegmentAge *) ages = {0};
    for (struct segment *at = saving->journal->segments; at != NULL; at = at->next) {
        if (at->count == 0 || map_get(&saving->replaced, bytes_of_text(at->name)) != NULL)
            continue;
        Pb__SegmentAge *age = wire_new(scratch, &pb__segment_age__descriptor);
        age->name = at->name;
        age->age_ns = MIN(saving->stored.boot_ns - at->written_ns, age_ns_max);
        LIST_PUSH(scratch, &ages, age);
    }
    saving->stored.ages = ages.items;
    saving->stored.n_ages = ages.count;
}

static void encode(struct saving *saving)
{
    /* Unpacked keys take several times their bytes, so a batch holds one journal's at a time. */
    struct arena *scratch = arena_new();
    for (const struct unsaved *at = saving->frozen; at != NULL; at = at->next) {
        for (size_t i = 0; i < at->keys.count; i++)
            LIST_PUSH(scratch, &saving->keys, at->keys.items[i]);
    }
    absorb_segments(saving, scratch);
    note_ages(saving, scratch);
    saving->stored.keys = saving->keys.items;
    saving->stored.n_keys = saving->keys.count;
    saving->content = wire_pack(saving->arena, &saving->stored);
    uint64_t unique;
    system_random(&unique, sizeof(unique));
    saving->name =
        arena_printf(saving->arena, "%020" PRIu64 "-%016" PRIx64, saving->stored.version, unique);
    saving->segment = segment_new(saving->name, &saving->stored, saving->stored.boot_ns);
    arena_free(scratch);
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

/* Steps 3 and 4 for the first few of `savings`, which it unlocks. Returns how many. */
static size_t write_some(struct saving *savings, size_t count, struct error *outcomes)
{
    struct store *store = savings[0].journal->store;
    struct arena *arena = arena_new();
    LIST(struct store_call) creates = {0}, deletes = {0};
    size_t taken = 0;
    for (; taken < count && (taken == 0 || arena_size(arena) < batch_bytes); taken++) {
        struct saving *saving = &savings[taken];
        if (!saving->is_due)
            continue;
        saving->arena = arena;
        encode(saving);
        LIST_PUSH(arena, &creates,
                  (struct store_call){.verb = STORE_CREATE,
                                      .location = location_of(saving->journal, arena, saving->name),
                                      .parts = &saving->content,
                                      .part_count = 1});
    }
    if (creates.count > 0)
        store_run(store, arena, creates.items, creates.count);
    for (size_t i = 0, next = 0; i < taken; i++) {
        if (savings[i].is_due) {
            bool stored = store_call_status(&creates.items[next++], &outcomes[i]) == STATUS_OK;
            settle(&savings[i], stored);
            for (size_t j = 0; stored && j < savings[i].deletes.count; j++)
                LIST_PUSH(arena, &deletes, savings[i].deletes.items[j]);
        }
        pthread_mutex_unlock(&savings[i].journal->storage_lock);
    }
    if (deletes.count > 0)
        store_run(store, arena, deletes.items, deletes.count);
    arena_free(arena);
    return taken;
}

void journals_save(struct journal **journals, size_t count, bool (*flush_audit)(void *),
                   void *context, struct error *outcomes)
{
    struct arena *arena = arena_new();
    struct saving *savings = NEW_ARRAY(arena, struct saving, count);
    bool needs_audit = false;
    for (size_t i = 0; i < count; i++) {
        savings[i] = (struct saving){.journal = journals[i], .arena = arena};
        pthread_mutex_lock(&journals[i]->storage_lock);
        outcomes[i].status = delete_disowned(&savings[i], &outcomes[i]);
        if (outcomes[i].status == STATUS_OK)
            freeze(&savings[i]);
        needs_audit |= journals[i]->segments != NULL;
    }
    bool was_flushed = needs_audit && flush_audit(context);
    for (size_t i = 0; i < count; i++)
        note_audit(&savings[i], was_flushed);
    for (size_t done = 0; done < count;)
        done += write_some(savings + done, count - done, outcomes + done);
    arena_free(arena);
}
