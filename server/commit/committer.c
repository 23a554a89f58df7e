/* The way of a group of requests, and what it guarantees:
 *
 * 1. Learn from the cached head which files to read.
 * 2. Read those that were not read ahead, and in the same batch find the true head, the catalog
 *    entry and the policy.
 * 3. Follow the versions that others wrote, and answer repeats from the journal.
 * 4. Plan for real, reading more as core/ asks.
 * 5. Write the side objects, then the manifest with create-if-absent. That write is the commit.
 *    Meanwhile the next group's files are read. If another writer took the number, go back to 1.
 *
 * Nobody is answered, not even refused, from a head that was not confirmed after they arrived.
 * Success is reported only once the manifest is durable. While an outcome is unknown nothing is
 * deleted, and a repeat competes for the same version number, so at most one can land. */
#include "server/commit/committer.h"

#include "server/base/system.h"
#include "server/commit/fairness.h"
#include "server/commit/fetch.h"
#include "server/commit/prefetch.h"
#include "server/commit/publish.h"
#include "server/metrics.h"
#include "server/table/object_cache.h"

#include <inttypes.h>
#include <string.h>

enum {
    races_max = 100,
    races_before_turn = 2,
    races_per_turn = 8, /* by then it may have been taken from us */
    race_pause_ms_max = 200,
    planning_rounds_max = 64,
    hold_ms = 1000,         /* for a Lance client to come back after losing a race to our route */
    hold_doublings_max = 3, /* its pause grows with every loss, and with the store's latency */
};

struct group {
    struct table *table;
    struct store *store;
    struct follower_context surroundings;
    struct arena *arena; /* the jobs own it too, for their results */
    struct commit_job **jobs;
    struct commit_slot *slots;
    size_t count; /* of those without a final answer, which come first */
    struct snapshot snapshot;
    int64_t seen_ns;
    struct inputs *inputs;
    input_list uncached;
    bool was_read_ahead; /* some inputs may be older than some requests */
    struct commit_plan plan;
    bool must_yield;  /* another daemon has the turn */
    const char *turn; /* while we have it */
};

static void start_inputs(struct group *group)
{
    group->inputs = NEW(group->arena, struct inputs);
    group->inputs->arena = group->arena;
    group->uncached = (input_list){0};
    group->was_read_ahead = false;
}

/* Takes job `i`, which has its answer, out of the group. The others keep their order. */
static void retire(struct group *group, size_t i)
{
    group->count--;
    memmove(group->jobs + i, group->jobs + i + 1, (group->count - i) * sizeof(*group->jobs));
}

/* On success the plan lives in the group's arena. */
static enum status plan_once(struct group *group)
{
    const Pb__JournalSegment *journal = journal_state(group->table->follower.journal);
    struct arena *arena = arena_new();
    struct commit_context *context = NEW(arena, struct commit_context);
    *context = (struct commit_context){.inputs = group->inputs,
                                       .location = group->snapshot.binding->location,
                                       .head = group->snapshot.head,
                                       .files = group->table->follower.files,
                                       .policy = group->snapshot.binding->policy,
                                       .horizon = &group->snapshot.binding->cleanup.horizon,
                                       .branch = group->table->branch,
                                       .features_lost_at = journal->features_lost_at,
                                       .features_lost = journal->features_lost,
                                       .now_ns = system_now_ns()};
    system_random(context->seed, sizeof(context->seed));
    for (size_t i = 0; i < group->count; i++) {
        struct commit_job *job = group->jobs[i];
        group->slots[i] = (struct commit_slot){&job->request, &job->result, &job->error};
    }
    enum status status = commit_plan(arena, context, group->slots, group->count, &group->plan);
    if (status == STATUS_OK) {
        manifest_give(arena, manifest_ref(group->snapshot.head));
        shared_keep(arena, group->snapshot.binding->shared);
        arena_adopt(group->arena, arena);
        return status;
    }
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->result =
            (struct commit_result){.operation = group->jobs[i]->result.operation};
    arena_free(arena);
    return status;
}

static void fetch(struct group *group, struct store_call *extra, size_t extra_count)
{
    struct version_log log = snapshot_log(group->store, &group->snapshot);
    object_cache_supply(group->table->tables->service->objects, group->inputs, &group->uncached);
    fetch_inputs(&log, group->snapshot.head, &group->table->follower.recent, group->inputs, extra,
                 extra_count);
}

static void fetch_and_probe(struct group *group, struct probe *probe)
{
    struct store_call *calls = NEW_ARRAY(group->arena, struct store_call, probe->count + 1);
    probe->calls = memcpy(calls, probe->calls, probe->count * sizeof(*calls));
    calls[probe->count] = turn_probe(group->store, group->arena, group->snapshot.binding);
    fetch(group, calls, probe->count + 1);
    group->must_yield = group->turn == NULL && calls[probe->count].status == STATUS_OK;
}

static bool is_of_appends(const struct group *group)
{
    return group->count > 0 && group->jobs[0]->request.operation == OPERATION_APPEND;
}

static void want_files(struct group *group)
{
    if (!is_of_appends(group) || group->snapshot.head == NULL) {
        (void)!plan_once(group);
        return;
    }
    for (size_t i = 0; i < group->count; i++)
        commit_foresee(group->inputs, group->snapshot.binding->location, group->snapshot.head,
                       &group->jobs[i]->request);
}

static enum status find_head(struct group *group, struct error *err)
{
    struct table *table = group->table;
    struct probe probe = {0};
    uint64_t resets = table->follower.resets;
    if (group->snapshot.binding != NULL && follower_is_at(&table->follower, &group->snapshot)) {
        want_files(group);
        probe = snapshot_probe(group->arena, &group->snapshot);
    }
    group->seen_ns = system_monotonic_ns();
    if (probe.count > 0)
        fetch_and_probe(group, &probe);
    TRY(snapshot_refresh(group->store, &table->id, table->branch, &group->snapshot,
                         probe.count > 0 ? &probe : NULL, err));
    table->moved_by_our_route &= follower_is_at(&table->follower, &group->snapshot);
    TRY(follower_follow(&table->follower, &group->surroundings, &group->snapshot, err));
    if (table->follower.resets != resets)
        start_inputs(group);
    return STATUS_OK;
}

static enum status check_built_upon(struct group *group, uint64_t version, int64_t modified_ns,
                                    struct error *err)
{
    struct version_log log = snapshot_log(group->store, &group->snapshot);
    struct store_call stat = {
        .verb = STORE_STAT,
        .location = path_of_manifest(group->arena, log.location, log.naming, version + 1)};
    if (store_do(group->store, group->arena, &stat, err) == STATUS_UNAVAILABLE)
        return STATUS_UNAVAILABLE;
    if (!version_is_stranded(modified_ns, stat.status, stat.modified_ns))
        return STATUS_OK;
    return error_set(err, STATUS_OUTCOME_UNKNOWN,
                     "this manifest is version %" PRIu64 ", but the table does not show that later "
                     "versions were built on it; look at the newest before committing again",
                     version);
}

/* Each of the next three returns STATUS_NEEDS_INPUTS if the job has yet to be planned. */

static enum status check_staged_repeat(struct group *group, struct commit_job *job)
{
    const struct staged_manifest *staged = job->request.staged;
    const struct manifest *head = group->snapshot.head;
    if (head != NULL && staged->naming != group->snapshot.naming)
        return error_set(
            &job->error, STATUS_INVALID,
            "the table names its manifests in the scheme V%d, and Lance cannot open a mixture",
            group->snapshot.naming);
    if (head == NULL || staged->version > head->version)
        return STATUS_NEEDS_INPUTS;
    struct version_log log = snapshot_log(group->store, &group->snapshot);
    struct store_call get = {
        .verb = STORE_GET,
        .location = path_of_manifest(group->arena, log.location, log.naming, staged->version),
        .bytes_max = staged->file.len};
    enum status status = store_do(group->store, group->arena, &get, &job->error);
    if (status == STATUS_UNAVAILABLE)
        return status;
    if (status != STATUS_OK || !bytes_equal(get.content, staged->file))
        return STATUS_NEEDS_INPUTS;
    if (staged->version < head->version)
        TRY(check_built_upon(group, staged->version, get.modified_ns, &job->error));
    job->result = (struct commit_result){
        .operation = job->result.operation, .version = staged->version, .replayed = true};
    job->manifest_tag = get.tag;
    return STATUS_OK;
}

static enum status check_repeat(struct group *group, struct commit_job *job)
{
    const struct commit_request *request = &job->request;
    const Pb__KeyRecord *earlier;
    TRY(journal_find(group->table->follower.journal, group->arena, request, &earlier, &job->error));
    if (earlier == NULL)
        return STATUS_NEEDS_INPUTS;
    job->result = (struct commit_result){.operation = job->result.operation};
    if (!bytes_equal(wire_bytes(earlier->body_hash),
                     (struct bytes){request->body_hash, sizeof(request->body_hash)}))
        return error_set(
            &job->error, STATUS_KEY_REUSED,
            "this Idempotency-Key or transaction uuid committed another body as version %" PRIu64
            "; give each commit a key of its own",
            earlier->version);
    job->result.version = earlier->version;
    job->result.fragment_ids =
        (u64_list){earlier->fragment_ids, earlier->n_fragment_ids, earlier->n_fragment_ids};
    job->result.replayed = true;
    return STATUS_OK;
}

static enum status check_early(struct group *group, struct commit_job *job)
{
    const struct binding *binding = group->snapshot.binding;
    shared_keep(job->arena, binding->shared);
    job->location = binding->location;
    job->uid = binding->entry.uid;
    if (job->request.table_uid != NULL && !text_equal(job->request.table_uid, job->uid))
        return error_conflict(
            &job->error, 0, false,
            "\"%s\" now stands for the table %s, not %.64s, which was dropped or renamed",
            job->id.text, job->uid, job->request.table_uid);
    return job->request.staged != NULL ? check_staged_repeat(group, job) : check_repeat(group, job);
}

/* Whether a request can get this outcome because it has already been carried out. */
static bool could_be_repeat(enum status status)
{
    return status == STATUS_OK || status == STATUS_CONFLICT || status == STATUS_FILE_MISMATCH ||
           status == STATUS_TABLE_EXISTS || status == STATUS_VERSION_NOT_FOUND ||
           status == STATUS_COLUMN_NOT_FOUND || status == STATUS_INDEX_NOT_FOUND;
}

/* Takes out the jobs that may have succeeded before, unrecorded. Returns whether there were any. */
static bool retire_doubted(struct group *group)
{
    const struct journal *journal = group->table->follower.journal;
    size_t before = group->count;
    for (size_t i = group->count; i > 0; i--) {
        struct commit_job *job = group->jobs[i - 1];
        if (!could_be_repeat(job->error.status) ||
            !journal_doubts(journal, &job->request, job->result.newest_file_ns))
            continue;
        const char *refusal =
            job->error.status == STATUS_OK
                ? ""
                : arena_printf(group->arena, " (as a new request: %.600s)", job->error.message);
        error_set(
            &job->error, STATUS_OUTCOME_UNKNOWN,
            "versions before %" PRIu64 " were cleaned up before their keys were recorded, and this "
            "request may be among them; look at the table, and if it is not there send it again "
            "with the newest version as read_version%s",
            journal_state(journal)->gap_end_version, refusal);
        retire(group, i - 1);
    }
    return group->count < before;
}

static enum status plan(struct group *group, struct error *err)
{
    for (size_t i = group->count; i > 0; i--) {
        struct commit_job *job = group->jobs[i - 1];
        job->error.status = check_early(group, job);
        if (job->error.status != STATUS_NEEDS_INPUTS)
            retire(group, i - 1);
    }
    group->plan = (struct commit_plan){0};
    for (int round = 0; round < planning_rounds_max; round++) {
        if (plan_once(group) == STATUS_NEEDS_INPUTS)
            fetch(group, NULL, 0);
        else if (!retire_doubted(group))
            return STATUS_OK;
    }
    return error_set(err, STATUS_INTERNAL, "the commit needed over %d rounds of reading",
                     planning_rounds_max);
}

static void cache_side_objects(const struct group *group)
{
    const side_object_list *objects = &group->plan.side_objects;
    for (size_t i = 0; i < objects->count; i++) {
        if (objects->items[i].read_soon)
            object_cache_put(group->table->tables->service->objects, objects->items[i].location,
                             objects->items[i].content, system_now_ns());
    }
}

static enum status write_version(struct group *group, struct error *err)
{
    struct table *table = group->table;
    const struct commit_request *first = &group->jobs[0]->request;
    bool creates = group->snapshot.head == NULL;
    if (creates)
        group->snapshot.naming = first->staged != NULL      ? first->staged->naming
                                 : first->v1_manifest_names ? NAMING_V1
                                                            : NAMING_V2;
    /* From its first checkpoint on, a journal notices versions that vanish unread. */
    if (!journal_is_started(table->follower.journal) &&
        checkpointer_save_now(table->tables->checkpointer, table->follower.journal, err) !=
            STATUS_OK)
        return error_set(err,
                         err->status == STATUS_OUTCOME_UNKNOWN ? STATUS_UNAVAILABLE : err->status,
                         "%s", err->message);

    struct publication publication = {group->store, &table->id, table->branch, &group->plan,
                                      group->seen_ns};
    TRY(publish(&publication, group->arena, &group->snapshot, err));
    cache_side_objects(group);
    table_offer_snapshot(table, &group->snapshot, NULL);
    follower_record(&table->follower, &group->surroundings, &group->snapshot,
                    group->plan.transaction);
    metrics_version(group->plan.transaction->n_members, group->plan.manifest->file_size);
    table->moved_by_our_route = first->staged == NULL;
    table->hold_until_ns = 0;
    if (first->staged != NULL)
        table->holds_in_a_row = 0;
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->manifest_tag =
            arena_strdup(group->jobs[i]->arena, group->snapshot.head_tag);

    const struct table_entry *entry = &group->snapshot.binding->entry;
    enum status status =
        creates && table->branch == NULL && !entry->declared
            ? catalog_confirm(group->store, group->arena, &table->id, entry->location, err)
            : STATUS_OK;
    if (status == STATUS_UNAVAILABLE)
        return error_wrap(err, STATUS_OUTCOME_UNKNOWN,
                          "the table was written, but its name could not be confirmed");
    return status;
}

/* The plan may have had the version from memory, which Lance's own cleanup does not reach. */
static enum status check_restored(struct group *group, struct error *err)
{
    if (operation_of(group->plan.transaction) != OPERATION_RESTORE)
        return STATUS_OK;
    struct version_log log = snapshot_log(group->store, &group->snapshot);
    struct version restored;
    return versions_read_one(&log, group->arena, group->snapshot.head,
                             group->plan.transaction->restore->version, &restored, err);
}

/* A commit that reaches back to old files holds cleanup off: see horizons.h. */
static enum status write_pinned(struct group *group, struct error *err)
{
    bool reaches_back = false;
    for (size_t i = 0; i < group->count; i++)
        reaches_back |=
            group->jobs[i]->error.status == STATUS_OK && group->jobs[i]->result.reaches_back;
    if (!reaches_back)
        return write_version(group, err);
    const struct binding *binding = group->snapshot.binding;
    const char *hold;
    struct stored_horizon now;
    TRY(horizons_pin(group->store, group->arena, binding->entry.uid, &hold, &now, err));
    enum status status = now.generation == binding->cleanup.generation ? check_restored(group, err)
                                                                       : STATUS_NEEDS_INPUTS;
    if (status == STATUS_OK)
        status = write_version(group, err);
    horizons_unpin(group->store, hold, status);
    return status;
}

static bool has_refusal(const struct group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        if (group->jobs[i]->error.status != STATUS_OK)
            return true;
    }
    return false;
}

/* STATUS_NEEDS_INPUTS after a lost race. */
static enum status attempt(struct group *group, struct error *err)
{
    size_t count = group->count;
    TRY(find_head(group, err));
    TRY(plan(group, err));
    /* A file may have been mended since it was read for a request that is not in the plan. */
    if (group->was_read_ahead && (group->count < count || has_refusal(group))) {
        start_inputs(group);
        return STATUS_NEEDS_INPUTS;
    }
    if (group->plan.manifest == NULL || group->jobs[0]->request.dry_run)
        return STATUS_OK;
    /* A staged manifest cannot be rebased, so to wait would be to lose. */
    if (group->must_yield && group->jobs[0]->request.staged == NULL)
        return STATUS_NEEDS_INPUTS;
    prefetch_start(group->table, &group->snapshot);
    return write_pinned(group, err);
}

static void fail(struct commit_job *job, const struct error *err)
{
    error_copy(&job->error, err);
    job->store_failed = err->status == STATUS_UNAVAILABLE;
    job->result = (struct commit_result){.operation = job->result.operation};
    if (err->status != STATUS_OUTCOME_UNKNOWN)
        return;
    bool keyed = job->request.staged != NULL || job->request.key != NULL ||
                 *job->request.transaction->uuid != '\0';
    error_set(&job->error, err->status, "%.800s; %s", err->message,
              keyed ? "send the same request again to learn the outcome"
                    : "look at the table's history before trying again, or send an Idempotency-Key "
                      "next time");
    job->error.retryable = keyed;
}

static void end_turn(struct group *group)
{
    if (group->turn != NULL)
        turn_release(group->store, group->arena, group->turn);
    group->turn = NULL;
}

static void pause_after_race(struct group *group, int races)
{
    uint32_t draw;
    system_random(&draw, sizeof(draw));
    if (races > races_before_turn)
        system_sleep_ms(draw % (unsigned)MIN(races * races, race_pause_ms_max));
    if (races % races_per_turn == 0)
        end_turn(group);
    if (group->turn == NULL && (group->must_yield || races >= races_before_turn))
        group->turn = turn_take(group->store, group->arena, group->snapshot.binding);
    group->must_yield = false;
}

void committer_run(struct table *table, struct commit_job **jobs, size_t count)
{
    const struct tables *tables = table->tables;
    struct shared_arena *shared = shared_new();
    struct group group = {
        .table = table,
        .store = tables->service->store,
        .surroundings = {tables->service->store, tables->service->audit, tables->checkpointer,
                         (int64_t)tables->settings.idempotency_window_s * NS_PER_SECOND, &table->id,
                         table->branch},
        .arena = shared->arena,
        .jobs = arena_copy(shared->arena, jobs, count * sizeof(*jobs)),
        .slots = NEW_ARRAY(shared->arena, struct commit_slot, count),
        .count = count,
        .snapshot = table_snapshot(table),
    };
    group.inputs = prefetch_take(table, group.arena);
    group.was_read_ahead = group.inputs != NULL;
    if (!group.was_read_ahead)
        start_inputs(&group);
    struct error err;
    enum status status = STATUS_NEEDS_INPUTS;
    for (int races = 0; status == STATUS_NEEDS_INPUTS && races < races_max; races++) {
        if (races > 0)
            pause_after_race(&group, races);
        status = attempt(&group, &err);
    }
    end_turn(&group);
    /* A file that was not committed may yet be written anew. */
    if (status == STATUS_OK && group.count == count && !has_refusal(&group) &&
        !jobs[0]->request.dry_run)
        object_cache_keep(tables->service->objects, &group.uncached);
    if (status == STATUS_NEEDS_INPUTS)
        status = error_set(&err, STATUS_BUSY,
                           "other writers of \"%s\" came first %d times; try again shortly",
                           table->id.text, races_max);
    for (size_t i = 0; status != STATUS_OK && i < group.count; i++)
        fail(group.jobs[i], &err);

    const struct staged_manifest *staged = jobs[0]->request.staged;
    if (staged != NULL && jobs[0]->error.status == STATUS_CONFLICT && table->moved_by_our_route &&
        table->hold_until_ns == 0) {
        table->hold_until_ns =
            system_monotonic_ns() + ((int64_t)hold_ms * NS_PER_MS << table->holds_in_a_row);
        table->holds_in_a_row += table->holds_in_a_row < hold_doublings_max;
    }
    for (size_t i = 0; i < count; i++)
        shared_keep(jobs[i]->arena, shared);
    table_offer_snapshot(table, &group.snapshot, NULL);
    snapshot_release(&group.snapshot);
    shared_unref(shared);
}
