#include "server/table/ledger.h"

#include "server/governance/audit.h"
#include "server/log.h"

void ledger_release(struct ledger *ledger)
{
    sight_release(&ledger->tip);
    file_index_free(ledger->files);
    recent_free(ledger->recent);
    journal_unref(ledger->journal);
    *ledger = (struct ledger){.resets = ledger->resets + 1};
}

size_t ledger_memory(const struct ledger *ledger)
{
    if (ledger->journal == NULL)
        return 0;
    return file_index_memory(ledger->files) + recent_memory(ledger->recent) +
           journal_memory(ledger->journal);
}

static bool same_table(const struct sight *a, const struct sight *b)
{
    return a->binding == b->binding ||
           (a->binding != NULL && text_equal(a->binding->entry.uid, b->binding->entry.uid) &&
            text_equal(a->binding->location, b->binding->location));
}

static uint64_t version_of(const struct sight *sight)
{
    return sight->head == NULL ? 0 : sight->head->version;
}

bool ledger_is_at(const struct ledger *ledger, const struct sight *sight)
{
    return same_table(&ledger->tip, sight) && version_of(&ledger->tip) == version_of(sight) &&
           text_equal(ledger->tip.head_tag, sight->head_tag);
}

static void absorb(struct ledger *ledger, const struct ledger_context *context,
                   const struct sight *sight, const struct manifest *manifest,
                   const Pb__Transaction *transaction)
{
    recent_offer_change(ledger->recent, manifest, transaction);
    if (manifest->version <= journal_state(ledger->journal)->version)
        return;
    struct arena *scratch = arena_new();
    const struct change *change = change_new(scratch, manifest, transaction);
    /* What happened before the daemon first commits to a table is not its record. */
    bool started = journal_is_started(ledger->journal);
    if (started)
        audit_version(context->audit, context->id->text, sight->binding->entry.uid, context->branch,
                      change);
    journal_absorb(ledger->journal, change);
    if (started)
        checkpointer_add(context->checkpointer, ledger->journal);
    arena_free(scratch);
}

static void move_tip(struct ledger *ledger, const struct sight *sight)
{
    if (sight->head != NULL)
        file_index_advance(ledger->files, ledger->tip.head, sight->head);
    recent_offer_manifest(ledger->recent, ledger->tip.head, sight->head);
    sight_release(&ledger->tip);
    ledger->tip = sight_copy(sight);
}

/* Whether the version may be a slow write that took a number which cleanup had freed, and whose
 * daemon did not get to remove it. Nothing was built on it, so it must not vouch for its keys. */
static bool is_stranded(const struct version *version, const struct version *next)
{
    return version->transaction != NULL && version->transaction->n_members > 0 &&
           version_is_stranded(version->modified_ns, next->status, next->modified_ns);
}

/* Whether the journal's newest version is not one of this table's: the folder has been removed
 * and a table made anew, without the catalog's knowing. */
static enum status journal_is_foreign(const struct ledger *ledger, struct version_log *log,
                                      const struct sight *sight, struct arena *arena, bool *foreign,
                                      struct error *err)
{
    const Pb__JournalSegment *state = journal_state(ledger->journal);
    struct version last = {.manifest = sight->head};
    *foreign = false;
    if (state->version == 0)
        return STATUS_OK;
    enum status status =
        state->version == version_of(sight)
            ? STATUS_OK
            : versions_read_one(log, arena, sight->head, state->version, &last, err);
    if (status == STATUS_OK)
        *foreign =
            text_after(last.manifest->header->transaction_file, state->transaction_file) == NULL;
    if (*foreign && state->version < version_of(sight)) {
        struct version next;
        status = versions_read_one(log, arena, sight->head, state->version + 1, &next, err);
        *foreign = !is_stranded(&last, &next);
    }
    if (status == STATUS_VERSION_NOT_FOUND && state->version > version_of(sight)) {
        /* Another daemon may have committed and checkpointed since the sight was taken. */
        version_list all;
        TRY(versions_list(log, arena, false, &all, err));
        *foreign = all.count == 0 || all.items[all.count - 1].version < state->version;
    }
    return status == STATUS_UNAVAILABLE ? status : STATUS_OK;
}

static enum status open_ledger(struct ledger *ledger, const struct ledger_context *context,
                               const struct sight *sight, struct arena *arena, struct error *err)
{
    ledger_release(ledger);
    ledger->files = file_index_new();
    ledger->journal =
        journal_new(context->store, sight->binding->entry.uid, context->branch, context->window_ns);
    TRY(journal_load(ledger->journal, err));
    struct version_log log = sight_log(context->store, sight);
    bool foreign;
    TRY(journal_is_foreign(ledger, &log, sight, arena, &foreign, err));
    if (foreign)
        journal_disown(ledger->journal);
    return STATUS_OK;
}

/* Whether the sight's head comes after the tip, rather than from another table. */
static enum status continues(const struct ledger *ledger, const struct ledger_context *context,
                             const struct sight *sight, struct arena *arena, bool *out,
                             struct error *err)
{
    const struct sight *tip = &ledger->tip;
    *out = same_table(tip, sight) && version_of(sight) > version_of(tip) && tip->head != NULL &&
           journal_is_started(ledger->journal);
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
static enum status read_batch(struct ledger *ledger, const struct ledger_context *context,
                              const struct sight *sight, uint64_t *next, bool after_gap,
                              struct error *err)
{
    struct arena *arena = arena_new();
    struct version_log log = sight_log(context->store, sight);
    /* The last of a batch is only there to be compared with, unless it is the head. */
    size_t count = MIN(versions_batch_size(sight->head) + 1, sight->head->version - *next + 1);
    struct version *versions = NEW_ARRAY(arena, struct version, count);
    /* We are about to answer for these, and their writer may have died before syncing them. */
    for (size_t i = 0; i < count; i++)
        versions[i] = (struct version){.number = *next + i, .make_durable = true};
    versions_read(&log, arena, sight->head, versions, count);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        if (versions[i].status != STATUS_OK) {
            status = error_set(err, versions[i].status, "%s", versions[i].failure);
            continue;
        }
        if (*next < sight->head->version) {
            if (i + 1 == count)
                break;
            if (versions[i + 1].status == STATUS_UNAVAILABLE)
                status = error_set(err, STATUS_UNAVAILABLE, "%s", versions[i + 1].failure);
            else if (is_stranded(&versions[i], &versions[i + 1]))
                status = STATUS_VERSION_NOT_FOUND;
            if (status != STATUS_OK)
                break;
        }
        if (after_gap && i == 0)
            journal_note_gap(ledger->journal, *next, versions[i].modified_ns);
        absorb(ledger, context, sight, versions[i].manifest, versions[i].transaction);
        ++*next;
    }
    arena_free(arena);
    return status;
}

/* Moves `*next` past a version that is gone or unreadable. Sets `*gap` unless a checkpoint has it.
 */
static enum status skip_missing(struct ledger *ledger, const struct ledger_context *context,
                                const struct sight *sight, struct arena *arena, uint64_t *next,
                                bool *gap, struct error *err)
{
    TRY(journal_load(ledger->journal, err));
    uint64_t missing = *next;
    *gap = journal_state(ledger->journal)->version < missing;
    *next = MAX(missing, journal_state(ledger->journal)->version) + 1;
    if (!*gap)
        return STATUS_OK;
    if (missing == sight->head->version)
        return error_set(err, STATUS_UNAVAILABLE,
                         "the table's newest version vanished while it was being read");
    struct version_log log = sight_log(context->store, sight);
    version_list all;
    TRY(versions_list(&log, arena, false, &all, err));
    *next = sight->head->version;
    for (size_t i = all.count; i > 0 && all.items[i - 1].version > missing; i--)
        *next = MIN(*next, all.items[i - 1].version);
    return STATUS_OK;
}

static enum status follow(struct ledger *ledger, const struct ledger_context *context,
                          const struct sight *sight, struct arena *arena, struct error *err)
{
    bool same;
    TRY(continues(ledger, context, sight, arena, &same, err));
    /* Our own keys must reach storage before the journal is read from there again. */
    if (!same && ledger->journal != NULL && journal_is_started(ledger->journal))
        TRY(checkpointer_save_now(context->checkpointer, ledger->journal, err));
    if (!same) {
        enum status status = open_ledger(ledger, context, sight, arena, err);
        if (status != STATUS_OK)
            ledger_release(ledger);
        TRY(status);
    }
    uint64_t next = journal_state(ledger->journal)->version + 1;
    if (!journal_is_started(ledger->journal))
        next = MAX(version_of(sight), 1);
    for (bool gap = false; next <= version_of(sight);) {
        uint64_t first = next;
        enum status status = read_batch(ledger, context, sight, &next, gap, err);
        gap &= next == first;
        if (status == STATUS_VERSION_NOT_FOUND || status == STATUS_DAMAGED)
            status = skip_missing(ledger, context, sight, arena, &next, &gap, err);
        TRY(status);
    }
    move_tip(ledger, sight);
    return STATUS_OK;
}

enum status ledger_follow(struct ledger *ledger, const struct ledger_context *context,
                          const struct sight *sight, struct error *err)
{
    if (ledger_is_at(ledger, sight))
        return STATUS_OK;
    struct arena *arena = arena_new();
    enum status status = follow(ledger, context, sight, arena, err);
    arena_free(arena);
    return status;
}

void ledger_record(struct ledger *ledger, const struct ledger_context *context,
                   const struct sight *sight, const Pb__Transaction *transaction)
{
    unsigned features = journal_state(ledger->journal)->features;
    absorb(ledger, context, sight, sight->head, transaction);
    move_tip(ledger, sight);
    struct error err;
    if (journal_state(ledger->journal)->features != features &&
        checkpointer_save_now(context->checkpointer, ledger->journal, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the features of \"%s\" are not yet on record: %s",
                 context->id->text, err.message);
}
