#include "server/table/follower.h"

#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/base/system.h"
#include "server/metrics.h"
#include "server/table/origins.h"

enum { versions_reread_max = 4096 };

void follower_release(struct follower *follower)
{
    snapshot_release(&follower->tip);
    file_index_free(follower->files);
    recent_free(follower->recent);
    journal_unref(follower->journal);
    *follower = (struct follower){.resets = follower->resets + 1};
}

size_t follower_memory(const struct follower *follower)
{
    if (follower->journal == NULL)
        return 0;
    return file_index_memory(follower->files) + recent_memory(follower->recent) +
           journal_memory(follower->journal);
}

static bool same_table(const struct snapshot *a, const struct snapshot *b)
{
    return a->binding == b->binding ||
           (a->binding != NULL && text_equal(a->binding->entry.uid, b->binding->entry.uid) &&
            text_equal(a->binding->location, b->binding->location));
}

static uint64_t version_of(const struct snapshot *snapshot)
{
    return snapshot->head == NULL ? 0 : snapshot->head->version;
}

bool follower_is_at(const struct follower *follower, const struct snapshot *snapshot)
{
    return same_table(&follower->tip, snapshot) &&
           version_of(&follower->tip) == version_of(snapshot) &&
           text_equal(follower->tip.head_tag, snapshot->head_tag);
}

static int64_t age_of(const struct change *change)
{
    int64_t now_ns = system_now_ns();
    return now_ns - MIN(MAX(change->time_ns, 0), now_ns);
}

static void absorb(struct follower *follower, const struct follower_context *context,
                   const struct snapshot *snapshot, const struct manifest *manifest,
                   const Pb__Transaction *transaction, const struct version_origin *origin)
{
    recent_offer_change(follower->recent, manifest, transaction);
    key_hint_note_version(&follower->key_hint, transaction);
    struct journal *journal = follower->journal;
    if (manifest->version <= journal_reported(journal))
        return;
    struct arena *scratch = arena_new();
    const struct change *change = change_new(scratch, manifest, transaction);
    /* What happened before the journal was started is not the daemon's record. */
    bool started = journal_is_started(journal);
    if (started)
        audit_version(context->audit, context->id->text, snapshot->binding->entry.uid,
                      context->branch, change, origin);
    if (started && origin != NULL && origin->author == NULL &&
        (transaction == NULL || transaction->n_members == 0))
        metrics_outside_version(origin->broken.count > 0);
    /* The keys of a table that comes from elsewhere have only its manifests' times to go by. */
    bool is_adopted = !started && !follower->replaced_keys;
    if (manifest->version > journal_state(journal)->version)
        journal_absorb(journal, change, is_adopted ? age_of(change) : 0);
    journal_set_reported(journal, manifest->version);
    if (started)
        checkpointer_add(context->checkpointer, journal);
    arena_free(scratch);
}

static void move_tip(struct follower *follower, const struct snapshot *snapshot)
{
    if (snapshot->head != NULL)
        file_index_advance(follower->files, follower->tip.head, snapshot->head);
    recent_offer_manifest(follower->recent, follower->tip.head, snapshot->head);
    snapshot_release(&follower->tip);
    follower->tip = snapshot_copy(snapshot);
}

/* A version vouches for its keys only if the head was built on it. It may be a slow write that took
 * a number which cleanup had freed, and whose daemon did not get to remove it. `next` may be NULL.
 */
static enum status find_landing(struct landing_reader *reader, const struct version *version,
                                const struct version *next, enum landing *out, struct error *err)
{
    *out = LANDING_BUILT_ON;
    if (version->transaction == NULL || version->transaction->n_members == 0)
        return STATUS_OK;
    return landing_read(reader, version, next, out, err);
}

/* Where a checkpoint has the keys already, only the audit log is behind, and doubt is no reason to
 * leave a version out of that. */
static bool may_absorb(const struct follower *follower, uint64_t version, enum landing landing)
{
    return landing == LANDING_BUILT_ON ||
           (landing == LANDING_UNKNOWN && version <= journal_state(follower->journal)->version);
}

/* Whether the version holds a request that the journal has under the same number. It is then an
 * earlier attempt at that commit, which landed late and looks as if the head were built on it. */
static enum status is_other_attempt(struct journal *journal, struct arena *arena,
                                    const struct version *version, bool *out, struct error *err)
{
    const Pb__Transaction *transaction = version->transaction;
    *out = false;
    for (size_t i = 0; transaction != NULL && i < transaction->n_members && !*out; i++) {
        const Pb__Member *member = transaction->members[i];
        struct commit_request request = {.transaction =
                                             &(Pb__Transaction){.uuid = member->transaction_uuid},
                                         .key = *member->key == '\0' ? NULL : member->key,
                                         .caller = member->caller};
        const Pb__KeyRecord *record;
        TRY(journal_find(journal, arena, &request, &record, err));
        *out = record != NULL && record->version == version->manifest->version &&
               bytes_equal(wire_bytes(record->body_hash), wire_bytes(member->body_hash));
    }
    return STATUS_OK;
}

/* Whether the journal's newest version is not one of this table's: the folder has been removed
 * and a table made anew, without the catalog's knowing. */
static enum status journal_is_foreign(const struct follower *follower,
                                      struct landing_reader *reader,
                                      const struct snapshot *snapshot, bool *foreign,
                                      struct error *err)
{
    const Pb__JournalSegment *state = journal_state(follower->journal);
    struct version_log *log = &reader->log;
    struct arena *arena = reader->arena;
    struct version last = {.manifest = snapshot->head};
    *foreign = false;
    if (state->version == 0)
        return STATUS_OK;
    enum status status =
        state->version == version_of(snapshot)
            ? STATUS_OK
            : versions_read_one(log, arena, snapshot->head, state->version, &last, err);
    if (status == STATUS_OK)
        *foreign =
            text_after(last.manifest->header->transaction_file, state->transaction_file) == NULL;
    if (*foreign && state->version < version_of(snapshot)) {
        enum landing landing;
        TRY(find_landing(reader, &last, NULL, &landing, err));
        bool is_ours;
        TRY(is_other_attempt(follower->journal, arena, &last, &is_ours, err));
        *foreign = landing == LANDING_BUILT_ON && !is_ours;
    }
    if (status == STATUS_VERSION_NOT_FOUND && state->version > version_of(snapshot)) {
        /* Another daemon may have committed and checkpointed since the snapshot was taken. */
        version_list all;
        TRY(versions_list(log, arena, false, &all, err));
        *foreign = all.count == 0 || all.items[all.count - 1].version < state->version;
    }
    return status == STATUS_UNAVAILABLE ? status : STATUS_OK;
}

static enum status open_follower(struct follower *follower, const struct follower_context *context,
                                 const struct snapshot *snapshot, struct arena *arena,
                                 struct error *err)
{
    follower_release(follower);
    follower->files = file_index_new();
    follower->journal = journal_new(context->store, snapshot->binding->entry.uid, context->branch,
                                    context->window_ns);
    TRY(journal_load(follower->journal, err));
    struct landing_reader reader =
        snapshot_landing_reader(context->store, arena, snapshot, context->branch);
    bool foreign;
    TRY(journal_is_foreign(follower, &reader, snapshot, &foreign, err));
    follower->replaced_keys = foreign && journal_has_keys(follower->journal);
    if (foreign)
        journal_disown(follower->journal);
    return STATUS_OK;
}

/* Whether the snapshot's head comes after the tip, rather than from another table. */
static enum status continues(const struct follower *follower,
                             const struct follower_context *context,
                             const struct snapshot *snapshot, struct arena *arena, bool *out,
                             struct error *err)
{
    const struct snapshot *tip = &follower->tip;
    *out = same_table(tip, snapshot) && version_of(snapshot) > version_of(tip) &&
           tip->head != NULL && journal_is_started(follower->journal);
    if (!*out)
        return STATUS_OK;
    struct store_call stat = {.verb = STORE_STAT,
                              .location = path_of_manifest(arena, tip->binding->location,
                                                           tip->naming, tip->head->version)};
    enum status status = store_do(context->store, arena, &stat, err);
    /* If the tip has been cleaned up, so may later versions, which other daemons' checkpoints have.
     */
    *out = status == STATUS_OK && text_after(stat.tag, tip->head_tag) != NULL;
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

/* Absorbs a batch of versions from `*next` on, up to the first that cannot be read. */
static enum status read_batch(struct follower *follower, const struct follower_context *context,
                              const struct snapshot *snapshot, struct landing_reader *reader,
                              uint64_t *next, bool after_gap, struct error *err)
{
    struct arena *arena = arena_new();
    /* The last of a batch is only there to be compared with, unless it is the head. */
    size_t count =
        MIN(versions_batch_size(snapshot->head) + 1, snapshot->head->version - *next + 1);
    struct version *versions = NEW_ARRAY(arena, struct version, count);
    /* We are about to answer for these, and their writer may have died before syncing them. */
    for (size_t i = 0; i < count; i++)
        versions[i] = (struct version){.number = *next + i, .make_durable = true};
    versions_read(&reader->log, arena, snapshot->head, versions, count);
    struct authors authors = {context->store, snapshot->binding->entry.uid, context->branch};
    struct version_origin *origins = NULL;
    enum status status =
        journal_is_started(follower->journal)
            ? origins_read(&authors, &reader->log, arena, snapshot->binding->policy, versions,
                           count, &origins, err)
            : STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        if (versions[i].status != STATUS_OK) {
            status = error_set(err, versions[i].status, "%s", versions[i].failure);
            continue;
        }
        if (*next < snapshot->head->version) {
            if (i + 1 == count)
                break;
            enum landing landing;
            status = find_landing(reader, &versions[i], &versions[i + 1], &landing, err);
            if (status == STATUS_OK && !may_absorb(follower, *next, landing))
                status = STATUS_VERSION_NOT_FOUND;
            if (status != STATUS_OK)
                break;
        }
        if (after_gap && i == 0)
            journal_note_gap(follower->journal, *next, versions[i].modified_ns);
        absorb(follower, context, snapshot, versions[i].manifest, versions[i].transaction,
               origins == NULL ? NULL : &origins[i]);
        ++*next;
    }
    arena_free(arena);
    return status;
}

/* Moves `*next` past a version that is gone or unreadable. Sets `*gap` unless a checkpoint has it.
 */
static enum status skip_missing(struct follower *follower, const struct follower_context *context,
                                const struct snapshot *snapshot, struct arena *arena,
                                uint64_t *next, bool *gap, struct error *err)
{
    TRY(journal_load(follower->journal, err));
    uint64_t missing = *next;
    *gap = false;
    *next = MAX(missing, journal_reported(follower->journal)) + 1;
    if (journal_reported(follower->journal) >= missing)
        return STATUS_OK;
    if (missing == snapshot->head->version)
        return error_set(err, STATUS_UNAVAILABLE,
                         "the table's newest version vanished while it was being read");
    struct version_log log = snapshot_log(context->store, snapshot);
    version_list all;
    TRY(versions_list(&log, arena, false, &all, err));
    *next = snapshot->head->version;
    for (size_t i = all.count; i > 0 && all.items[i - 1].version > missing; i--)
        *next = MIN(*next, all.items[i - 1].version);
    *gap = *next > journal_state(follower->journal)->version + 1;
    return STATUS_OK;
}

/* Whether a daemon wrote one of the newest versions, as far as one batch of reads shows. */
static enum status has_recent_members(const struct follower_context *context,
                                      struct version_log *log, const struct manifest *head,
                                      bool *out, struct error *err)
{
    *out = false;
    if (manifest_time_ns(head) < system_now_ns() - context->window_ns)
        return STATUS_OK;
    struct arena *scratch = arena_new();
    size_t count = MIN(versions_batch_size(head), head->version);
    struct version *versions = NEW_ARRAY(scratch, struct version, count);
    for (size_t i = 0; i < count; i++)
        versions[i].number = head->version - i;
    versions_read(log, scratch, head, versions, count);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        *out |= versions[i].transaction != NULL && versions[i].transaction->n_members > 0;
        if (versions[i].status == STATUS_UNAVAILABLE)
            status = error_set(err, STATUS_UNAVAILABLE, "%s", versions[i].failure);
    }
    arena_free(scratch);
    return status;
}

/* Where a journal without a checkpoint starts. That is the head, unless the table's versions hold
 * keys, as they do when its folder has come back from a backup. */
static enum status find_start(const struct follower *follower,
                              const struct follower_context *context, struct version_log *log,
                              const struct snapshot *snapshot, struct arena *arena, uint64_t *next,
                              bool *gap, struct error *err)
{
    *next = MAX(version_of(snapshot), 1);
    bool holds_keys = follower->replaced_keys;
    if (*next > 1 && !holds_keys)
        TRY(has_recent_members(context, log, snapshot->head, &holds_keys, err));
    if (*next == 1 || !holds_keys)
        return STATUS_OK;
    version_list older;
    TRY(versions_list_before(log, arena, *next, versions_reread_max, &older, err));
    if (older.count > 0)
        *next = older.items[older.count - 1].version;
    *gap = *next > 1 && follower->replaced_keys;
    return STATUS_OK;
}

static enum status follow(struct follower *follower, const struct follower_context *context,
                          const struct snapshot *snapshot, struct arena *arena, struct error *err)
{
    bool same;
    TRY(continues(follower, context, snapshot, arena, &same, err));
    /* Our own keys must reach storage before the journal is read from there again. */
    if (!same && follower->journal != NULL && journal_is_started(follower->journal))
        TRY(checkpointer_save_now(context->checkpointer, follower->journal, err));
    if (!same) {
        enum status status = open_follower(follower, context, snapshot, arena, err);
        if (status != STATUS_OK)
            follower_release(follower);
        TRY(status);
    }
    struct landing_reader reader =
        snapshot_landing_reader(context->store, arena, snapshot, context->branch);
    uint64_t next = journal_reported(follower->journal) + 1;
    bool gap = false;
    if (!journal_is_started(follower->journal))
        TRY(find_start(follower, context, &reader.log, snapshot, arena, &next, &gap, err));
    while (next <= version_of(snapshot)) {
        uint64_t first = next;
        enum status status = read_batch(follower, context, snapshot, &reader, &next, gap, err);
        gap &= next == first;
        if (status == STATUS_VERSION_NOT_FOUND || status == STATUS_DAMAGED)
            status = skip_missing(follower, context, snapshot, arena, &next, &gap, err);
        TRY(status);
    }
    move_tip(follower, snapshot);
    return STATUS_OK;
}

enum status follower_follow(struct follower *follower, const struct follower_context *context,
                            const struct snapshot *snapshot, struct error *err)
{
    if (!follower_is_at(follower, snapshot)) {
        struct arena *arena = arena_new();
        enum status status = follow(follower, context, snapshot, arena, err);
        arena_free(arena);
        TRY(status);
    }
    /* A table under a policy is on record from now on, even if every writer goes around us. */
    if (snapshot->head != NULL && snapshot->binding->policy != NULL &&
        !journal_is_started(follower->journal) &&
        checkpointer_save_now(context->checkpointer, follower->journal, err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the record of \"%s\" has yet to start: %s",
                 context->id->text, err->message);
    return STATUS_OK;
}

void follower_record(struct follower *follower, const struct follower_context *context,
                     const struct snapshot *snapshot, const Pb__Transaction *transaction)
{
    unsigned features = journal_state(follower->journal)->features;
    absorb(follower, context, snapshot, snapshot->head, transaction, NULL);
    move_tip(follower, snapshot);
    struct error err;
    if (journal_state(follower->journal)->features != features &&
        checkpointer_save_now(context->checkpointer, follower->journal, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the features of \"%s\" are not yet on record: %s",
                 context->id->text, err.message);
}
