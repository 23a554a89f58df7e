#include "server/idempotency/journal_internal.h"

#include "core/format/features.h"
#include "server/base/system.h"
#include "server/catalog/layout.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { reloads_max = 4 };
/* Between the store's clock and ours. */
static const int64_t skew_ns = (int64_t)5 * NS_PER_SECOND;

struct journal *journal_new(struct store *store, const char *uid, const char *branch,
                            int64_t window_ns)
{
    struct arena *scratch = arena_new();
    const char *folder = layout_journal(store, scratch, uid, branch);
    struct journal *journal = heap_alloc(1, sizeof(*journal) + strlen(folder) + 1);
    memcpy(journal->folder, folder, strlen(folder) + 1);
    arena_free(scratch);

    atomic_init(&journal->references, 1);
    journal->store = store;
    journal->window_ns = window_ns;
    pthread_mutex_init(&journal->storage_lock, NULL);
    pthread_mutex_init(&journal->lock, NULL);
    journal_set_state(journal, &(Pb__JournalSegment)PB__JOURNAL_SEGMENT__INIT);
    return journal;
}

struct journal *journal_ref(struct journal *journal)
{
    atomic_fetch_add(&journal->references, 1);
    return journal;
}

void unsaved_free(struct unsaved *unsaved)
{
    while (unsaved != NULL) {
        struct unsaved *next = unsaved->next;
        arena_free(unsaved->arena);
        unsaved = next;
    }
}

void journal_unref(struct journal *journal)
{
    if (journal == NULL || atomic_fetch_sub(&journal->references, 1) != 1)
        return;
    while (journal->segments != NULL) {
        struct segment *segment = journal->segments;
        journal->segments = segment->next;
        free(segment);
    }
    unsaved_free(journal->unsaved);
    pthread_mutex_destroy(&journal->lock);
    pthread_mutex_destroy(&journal->storage_lock);
    free(journal);
}

size_t journal_memory(struct journal *journal)
{
    size_t bytes = sizeof(*journal) + strlen(journal->folder);
    pthread_mutex_lock(&journal->lock);
    for (const struct segment *segment = journal->segments; segment != NULL;
         segment = segment->next)
        bytes += sizeof(*segment) + segment->count * sizeof(uint64_t);
    pthread_mutex_unlock(&journal->lock);
    return bytes;
}

void journal_set_state(struct journal *journal, const Pb__JournalSegment *state)
{
    snprintf(journal->transaction_file, sizeof(journal->transaction_file), "%s",
             state->transaction_file);
    journal->state = *state;
    journal->state.base.n_unknown_fields = 0;
    journal->state.format = JOURNAL_FORMAT;
    journal->state.transaction_file = journal->transaction_file;
    journal->state.n_keys = journal->state.n_ages = 0;
    journal->state.boot_id = (ProtobufCBinaryData){0};
}

const Pb__JournalSegment *journal_state(const struct journal *journal)
{
    return &journal->state;
}

bool journal_is_started(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    bool started = journal->segments != NULL && !journal->segments->disowned;
    pthread_mutex_unlock(&journal->lock);
    return started;
}

bool journal_has_keys(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    bool has_keys = journal->unsaved != NULL;
    for (const struct segment *at = journal->segments; at != NULL; at = at->next)
        has_keys |= at->count > 0;
    pthread_mutex_unlock(&journal->lock);
    return has_keys;
}

void journal_disown(struct journal *journal)
{
    pthread_mutex_lock(&journal->storage_lock);
    pthread_mutex_lock(&journal->lock);
    for (struct segment *segment = journal->segments; segment != NULL; segment = segment->next)
        segment->disowned = true;
    unsaved_free(journal->unsaved);
    journal->unsaved = NULL;
    journal->has_news = false;
    journal->reported = journal->audited = 0;
    journal_set_state(journal, &(Pb__JournalSegment)PB__JOURNAL_SEGMENT__INIT);
    pthread_mutex_unlock(&journal->lock);
    pthread_mutex_unlock(&journal->storage_lock);
}

/* `kind` keeps a header's key, a transaction's uuid and a receipt's key apart. */
static struct bytes scope_of(struct arena *arena, char kind, const char *caller, const char *key)
{
    uint8_t digest[32];
    system_sha256(
        bytes_of_text(arena_printf(arena, "%c%zu:%s%s", kind, strlen(caller), caller, key)),
        digest);
    return bytes_copy(arena, (struct bytes){digest, scope_bytes});
}

/* The record lives in the arena of `journal->unsaved`. */
static Pb__KeyRecord *add_record(struct journal *journal, const struct change *change,
                                 const char *caller, char kind, const char *key, int64_t age_ns)
{
    if (journal->unsaved == NULL || journal->first_is_frozen) {
        struct arena *arena = arena_new();
        struct unsaved *more = NEW(arena, struct unsaved);
        *more = (struct unsaved){.next = journal->unsaved, .arena = arena};
        journal->unsaved = more;
        journal->first_is_frozen = false;
    }
    struct arena *arena = journal->unsaved->arena;
    Pb__KeyRecord *record = wire_new(arena, &pb__key_record__descriptor);
    record->scope = wire_data(scope_of(arena, kind, caller, key));
    record->version = change->version;
    record->time_ns = change->time_ns;
    record->age_ns = age_ns;
    LIST_PUSH(arena, &journal->unsaved->keys, record);
    map_put(arena, &journal->unsaved->by_scope, wire_bytes(record->scope), record);
    return record;
}

static void remember(struct journal *journal, const struct change *change, const Pb__Member *member,
                     char kind, const char *key, int64_t age_ns)
{
    if (*key == '\0')
        return;
    Pb__KeyRecord *record = add_record(journal, change, member->caller, kind, key, age_ns);
    struct arena *arena = journal->unsaved->arena;
    record->body_hash = wire_data(bytes_copy(arena, wire_bytes(member->body_hash)));
    record->n_fragment_ids = member->n_fragment_ids;
    record->fragment_ids =
        arena_copy(arena, member->fragment_ids, member->n_fragment_ids * sizeof(uint64_t));
}

static void remember_receipts(struct journal *journal, const struct change *change,
                              const Pb__Member *member, int64_t age_ns)
{
    for (size_t i = 0; i < member->n_receipts; i++) {
        const Pb__Receipt *receipt = member->receipts[i];
        Pb__KeyRecord *record =
            add_record(journal, change, member->caller, 'r', receipt->key, age_ns);
        struct arena *arena = journal->unsaved->arena;
        record->body_hash = wire_data(bytes_copy(arena, wire_bytes(receipt->digest)));
        record->n_counts = receipt->n_counts;
        record->counts = arena_copy(arena, receipt->counts, receipt->n_counts * sizeof(uint64_t));
    }
}

void journal_absorb(struct journal *journal, const struct change *change, int64_t age_ns)
{
    size_t member_count = change->transaction == NULL ? 0 : change->transaction->n_members;
    pthread_mutex_lock(&journal->lock);
    Pb__JournalSegment state = journal->state;
    unsigned lost = state.features & ~change->features;
    if (member_count == 0 && lost != 0) {
        state.features_lost |= lost;
        state.features_lost_at =
            state.features_lost_at != 0 ? state.features_lost_at : change->version;
    } else if (member_count > 0 && change->operation == OPERATION_RESTORE) {
        state.features_lost = 0;
        state.features_lost_at = 0;
    }
    assert(change->version > state.version);
    state.version = change->version;
    state.latest_time_ns = MAX(state.latest_time_ns, change->time_ns);
    state.features = change->features;
    state.transaction_file = (char *)change->transaction_file;
    journal_set_state(journal, &state);
    journal->has_news = true;
    for (size_t i = 0; i < member_count; i++) {
        const Pb__Member *member = change->transaction->members[i];
        remember(journal, change, member, 'k', member->key, age_ns);
        remember(journal, change, member, 'u', member->transaction_uuid, age_ns);
        remember_receipts(journal, change, member, age_ns);
    }
    pthread_mutex_unlock(&journal->lock);
}

uint64_t journal_reported(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t reported = journal->reported;
    pthread_mutex_unlock(&journal->lock);
    return reported;
}

void journal_set_reported(struct journal *journal, uint64_t version)
{
    bool is_started = journal_is_started(journal);
    pthread_mutex_lock(&journal->lock);
    journal->reported = version;
    if (!is_started)
        journal->audited = version;
    journal->has_news = true;
    pthread_mutex_unlock(&journal->lock);
}

static bool has_current_gap(const struct journal *journal)
{
    return journal->state.gap_end_version != 0 &&
           !journal_has_expired(journal, journal->state.gap_end_ns,
                                system_monotonic_ns() - journal->gap_noted_ns);
}

void journal_note_gap(struct journal *journal, uint64_t version, int64_t modified_ns)
{
    pthread_mutex_lock(&journal->lock);
    journal->state.gap_is_undated = (journal->state.gap_is_undated && has_current_gap(journal)) ||
                                    modified_ns < journal->state.latest_time_ns - skew_ns;
    journal->state.gap_end_version = version;
    journal->state.gap_end_ns = MAX(journal->state.gap_end_ns, modified_ns);
    journal->gap_noted_ns = system_monotonic_ns();
    pthread_mutex_unlock(&journal->lock);
}

bool journal_has_expired(const struct journal *journal, int64_t time_ns, int64_t age_ns)
{
    return age_ns > journal->window_ns && time_ns < system_now_ns() - journal->window_ns;
}

/* A checkpoint that may have the key. */
struct candidate {
    const char *name;
    int64_t age_ns;
};

typedef LIST(struct candidate) candidate_list;

/* Looks in memory, and names the checkpoints to look in next. */
static const Pb__KeyRecord *find_unsaved(struct journal *journal, struct arena *arena,
                                         struct bytes scope, candidate_list *candidates)
{
    const Pb__KeyRecord *found = NULL;
    uint64_t hash = load_le(scope.data, sizeof(hash));
    pthread_mutex_lock(&journal->lock);
    for (const struct unsaved *at = journal->unsaved; at != NULL && found == NULL; at = at->next)
        found = map_get(&at->by_scope, scope);
    if (found != NULL)
        found = journal_has_expired(journal, found->time_ns, found->age_ns)
                    ? NULL
                    : wire_copy(arena, found);
    for (const struct segment *at = journal->segments; at != NULL && found == NULL; at = at->next) {
        if (!at->disowned &&
            bsearch(&hash, at->hashes, at->count, sizeof(hash), compare_u64) != NULL)
            LIST_PUSH(arena, candidates,
                      (struct candidate){arena_strdup(arena, at->name),
                                         system_monotonic_ns() - at->written_ns});
    }
    pthread_mutex_unlock(&journal->lock);
    return found;
}

static enum status find_once(struct journal *journal, struct arena *arena, struct bytes scope,
                             const Pb__KeyRecord **out, struct error *err)
{
    candidate_list candidates = {0};
    *out = find_unsaved(journal, arena, scope, &candidates);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < candidates.count && *out == NULL && status == STATUS_OK; i++) {
        struct arena *scratch = arena_new();
        Pb__JournalSegment *segment;
        status = segment_read(journal, scratch, candidates.items[i].name, &segment, err);
        for (size_t j = 0; status == STATUS_OK && j < segment->n_keys; j++) {
            const Pb__KeyRecord *key = segment->keys[j];
            if (bytes_equal(wire_bytes(key->scope), scope) &&
                !journal_has_expired(journal, key->time_ns,
                                     key->age_ns + candidates.items[i].age_ns))
                *out = wire_copy(arena, key);
        }
        arena_free(scratch);
    }
    return status;
}

static enum status find(struct journal *journal, struct arena *arena, struct bytes scope,
                        const Pb__KeyRecord **out, struct error *err)
{
    for (int reloads = 0; reloads < reloads_max; reloads++) {
        enum status status = find_once(journal, arena, scope, out, err);
        if (status != STATUS_NOT_FOUND)
            return status;
        TRY(journal_load(journal, err));
    }
    return error_set(err, STATUS_UNAVAILABLE, "the record of idempotency keys keeps changing");
}

static const char *uuid_of(const struct commit_request *request)
{
    return request->staged == NULL && *request->transaction->uuid != '\0'
               ? request->transaction->uuid
               : NULL;
}

enum status journal_find(struct journal *journal, struct arena *arena,
                         const struct commit_request *request, const Pb__KeyRecord **out,
                         struct error *err)
{
    const char *caller = request->caller == NULL ? "" : request->caller;
    *out = NULL;
    if (request->key != NULL)
        TRY(find(journal, arena, scope_of(arena, 'k', caller, request->key), out, err));
    if (*out == NULL && uuid_of(request) != NULL)
        TRY(find(journal, arena, scope_of(arena, 'u', caller, uuid_of(request)), out, err));
    return STATUS_OK;
}

enum status journal_find_receipt(struct journal *journal, struct arena *arena, const char *caller,
                                 const char *key, Pb__Receipt **out, struct error *err)
{
    const Pb__KeyRecord *record;
    *out = NULL;
    TRY(find(journal, arena, scope_of(arena, 'r', caller == NULL ? "" : caller, key), &record,
             err));
    if (record == NULL)
        return STATUS_OK;
    Pb__Receipt *receipt = *out = wire_new(arena, &pb__receipt__descriptor);
    receipt->key = arena_strdup(arena, key);
    receipt->digest = record->body_hash;
    receipt->n_counts = record->n_counts;
    receipt->counts = record->counts;
    receipt->version = record->version;
    return STATUS_OK;
}

bool journal_doubts(const struct journal *journal, const struct commit_request *request,
                    int64_t newest_file_ns)
{
    const Pb__JournalSegment *state = &journal->state;
    if (!has_current_gap(journal) || (request->key == NULL && uuid_of(request) == NULL) ||
        request->staged != NULL)
        return false;
    /* It cannot have landed before it read the table. */
    uint64_t read_version = request->transaction->read_version;
    if (read_version != 0)
        return read_version + 1 < state->gap_end_version;
    /* Nor before its files were written, which is all that is known without a read_version. Their
     * times prove nothing once a clock is seen to have stepped back. */
    return state->gap_end_version > 1 &&
           (state->gap_is_undated || newest_file_ns <= state->gap_end_ns ||
            newest_file_ns > system_now_ns() + skew_ns);
}
