/* The steps that make a plan the table's next version:
 *
 * 1. If the plan brings back old files, pin the cleanup horizon (see horizons.h).
 * 2. For the first commit to a table, checkpoint its journal, so that no later version goes unseen.
 * 3. Write the side objects: the transaction file, deletion files and assignment state. For a
 *    staged manifest, write its author (see authors.h). On disk, sync the clients' new files in the
 *    same batch.
 * 4. Create the manifest if its name is absent. That write is the commit. If step 3 was slow, look
 *    at the head once more first. On S3, if step 3 has only the transaction file or the author,
 *    the two steps share one round trip: the version is whole without either.
 * 5. If the write was slow, or others changed the folder meanwhile, confirm that it did not land
 *    behind the head (see landing.h).
 * 6. Hand the version to the cache, the journal and the audit log.
 *
 * The ways of failing:
 *
 * - Cleanup has moved the horizon by step 1. The plan is stale, and nothing was written.
 * - Storage fails in steps 1 to 3. No manifest was written, and side objects may stay as garbage.
 * - A client's file cannot be synced. No manifest was written, and our objects are deleted. The
 *   group is planned again, which refuses only the requests that need that file.
 * - Step 3 fails beside step 4. The object is written once more, and the commit stands regardless.
 * - The name is taken in step 4, or step 5 finds the manifest stranded. The race is lost, and our
 *   objects are deleted.
 * - Step 4 gets no answer and reading back does not settle it, or step 5 cannot tell. The
 *   outcome is unknown, so the side objects, the manifest and the pin all stay. */
#include "server/commit/publish.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/catalog/authors.h"
#include "server/metrics.h"
#include "server/table/tables.h"

#include <assert.h>
#include <inttypes.h>

/* Longer than this after looking, others may have committed twice and cleaned up our number. */
enum { snapshot_lasts_ms = 1000, snapshot_lasts_round_trips = 8 };
/* Each batch has the store's deadline to itself. */
enum { objects_per_batch = 1024 };

static int64_t stale_at_ns(const struct group *group)
{
    return group->seen_ns + (int64_t)snapshot_lasts_ms * NS_PER_MS;
}

static bool is_staged(const struct group *group)
{
    return group->jobs[0]->request.staged != NULL;
}

/* As it does of its transaction. Readers look there first. */
static bool manifest_has_copy(const struct commit_plan *plan, struct bytes content)
{
    for (size_t i = 0; i < plan->file.count; i++) {
        if (bytes_equal(plan->file.items[i], content))
            return true;
    }
    return false;
}

/* With room for `spare` more calls at the end. */
static struct store_call *side_object_calls(const struct group *group, enum store_verb verb,
                                            size_t spare)
{
    const side_object_list *objects = &group->plan.side_objects;
    struct store_call *calls = NEW_ARRAY(group->arena, struct store_call, objects->count + spare);
    for (size_t i = 0; i < objects->count; i++)
        calls[i] = (struct store_call){.verb = verb,
                                       .location = objects->items[i].location,
                                       .parts = &objects->items[i].content,
                                       .part_count = 1,
                                       .unreferenced = true};
    return calls;
}

/* Step 3, with room for the author and the manifest. */
static struct store_call *side_objects_and_syncs(const struct group *group, size_t *count)
{
    const input_list *unsynced = &group->inputs->unsynced;
    struct store_call *calls = side_object_calls(group, STORE_CREATE, unsynced->count + 2);
    *count = group->plan.side_objects.count;
    if (*count == 1)
        calls->may_trail = manifest_has_copy(&group->plan, *calls->parts);
    for (size_t i = 0; i < unsynced->count; i++)
        calls[(*count)++] = (struct store_call){
            .verb = STORE_STAT, .location = unsynced->items[i]->location, .make_durable = true};
    return calls;
}

/* Fails the inputs whose syncs have failed, and says whether there were any. */
static bool fail_unsynced(struct inputs *inputs, const struct store_call *syncs)
{
    size_t before = inputs->unsynced.count;
    inputs->unsynced.count = 0;
    for (size_t i = 0; i < before; i++) {
        struct input *input = inputs->unsynced.items[i];
        struct error err;
        if (store_call_status(&syncs[i], &err) == STATUS_OK)
            inputs->unsynced.items[inputs->unsynced.count++] = input;
        else
            inputs_fail(inputs, input, err.status, err.message);
    }
    return inputs->unsynced.count < before;
}

static enum status check_written(const struct store_call *calls, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        enum status status = store_call_status(&calls[i], err);
        if (status == STATUS_OUTCOME_UNKNOWN || status == STATUS_EXISTS)
            return error_set(err, STATUS_UNAVAILABLE, "%s", err->message);
        TRY(status);
    }
    return STATUS_OK;
}

/* For an object that was written beside a manifest which may have landed. */
static void mend_trailing(const struct group *group, struct store_call *call)
{
    struct error err;
    if (call->status != STATUS_OK &&
        store_do(group->context->store, group->arena, call, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "version %" PRIu64 " of \"%s\" lacks a record: %s",
                 group->plan.manifest->version, group->context->id->text, err.message);
}

/* Runs the calls of step 3, and writes the manifest unless the snapshot goes stale first. Says how
 * many round trips that took. After a failure there is no manifest. */
static enum status write_all(const struct group *group, struct store_call *calls, size_t count,
                             struct store_call *manifest, int64_t *trips, struct error *err)
{
    struct store *store = group->context->store;
    for (; count > objects_per_batch; count -= objects_per_batch, calls += objects_per_batch) {
        store_run(store, group->arena, calls, objects_per_batch);
        TRY(check_written(calls, objects_per_batch, err));
    }
    if (is_staged(group)) {
        assert(group->plan.transaction->n_members == 1);
        struct authors authors = {store, group->snapshot.binding->entry.uid,
                                  group->context->branch};
        calls[count] = authors_call(&authors, group->arena, group->plan.manifest,
                                    group->plan.transaction->members[0]);
        calls[count++].may_trail = true;
    }
    calls[count] = *manifest;
    bool together =
        store_run_then_create(store, group->arena, calls, count + 1, stale_at_ns(group));
    *manifest = calls[count];
    *trips = together ? 1 : 2;
    bool may_have_landed =
        manifest->status == STATUS_OK || manifest->status == STATUS_OUTCOME_UNKNOWN;
    if (together && may_have_landed)
        mend_trailing(group, calls);
    return together || may_have_landed ? STATUS_OK : check_written(calls, count, err);
}

/* No manifest names the side objects, and one that stays behind harms nothing. */
static void delete_side_objects(const struct group *group)
{
    store_run(group->context->store, group->arena, side_object_calls(group, STORE_DELETE, 0),
              group->plan.side_objects.count);
}

static enum outcome give_way(const struct group *group)
{
    delete_side_objects(group);
    return OUTCOME_LOST_RACE;
}

static enum status look_again(const struct group *group, struct snapshot *snapshot,
                              bool *is_unchanged, struct error *err)
{
    const struct follower_context *context = group->context;
    struct snapshot now = snapshot_copy(snapshot);
    enum status status =
        snapshot_refresh(context->store, context->id, context->branch, &now, NULL, err);
    *is_unchanged =
        status == STATUS_OK && now.binding == snapshot->binding && now.head == snapshot->head;
    if (*is_unchanged)
        snapshot->stamp = now.stamp;
    snapshot_release(&now);
    return status;
}

/* Step 5. `published` has our manifest, at `location`, for its head. */
static enum outcome confirm(const struct group *group, struct snapshot *published,
                            const char *location, struct error *err)
{
    struct store *store = group->context->store;
    struct landing_reader reader =
        snapshot_landing_reader(store, group->arena, published, group->context->branch);
    struct version ours = {.number = published->head->version,
                           .manifest = published->head,
                           .transaction = group->plan.transaction};
    enum landing landing = LANDING_BUILT_ON;
    bool is_head;
    if (look_again(group, published, &is_head, err) != STATUS_OK ||
        (!is_head && landing_read(&reader, &ours, NULL, &landing, err) != STATUS_OK)) {
        error_wrap(err, STATUS_OUTCOME_UNKNOWN,
                   "version %" PRIu64 " was written, but could not be confirmed", ours.number);
        return OUTCOME_FAILED;
    }
    if (landing == LANDING_BUILT_ON)
        return OUTCOME_DONE;
    struct store_call delete = {.verb = STORE_DELETE, .location = location};
    if (landing == LANDING_STRANDED && store_do(store, group->arena, &delete, err) == STATUS_OK)
        return give_way(group);
    error_set(err, STATUS_OUTCOME_UNKNOWN,
              "version %" PRIu64 " took so long to write that others committed and cleaned up "
              "meanwhile, and the table does not show whether they built on it",
              ours.number);
    return OUTCOME_FAILED;
}

/* Steps 3 to 5. */
static enum outcome write_version(struct group *group, struct error *err)
{
    const struct commit_plan *plan = &group->plan;
    struct snapshot *snapshot = &group->snapshot;
    int64_t sent_ns = system_monotonic_ns();
    int64_t round_trip_ns = MIN(sent_ns - group->seen_ns, group->probe_ns);
    int64_t trips;
    struct store_call create = {.verb = STORE_CREATE,
                                .location =
                                    path_of_manifest(group->arena, snapshot->binding->location,
                                                     snapshot->naming, plan->manifest->version),
                                .parts = plan->file.items,
                                .part_count = plan->file.count,
                                .stamp = snapshot->stamp};
    size_t count;
    struct store_call *calls = side_objects_and_syncs(group, &count);
    if (write_all(group, calls, count, &create, &trips, err) != STATUS_OK) {
        if (!fail_unsynced(group->inputs, calls + plan->side_objects.count))
            return OUTCOME_FAILED;
        delete_side_objects(group);
        return OUTCOME_UNSYNCED;
    }
    group->inputs->unsynced.count = 0;
    if (create.status == STATUS_SKIPPED) {
        bool is_unchanged;
        group->seen_ns = system_monotonic_ns();
        if (look_again(group, snapshot, &is_unchanged, err) != STATUS_OK)
            return OUTCOME_FAILED;
        if (!is_unchanged)
            return give_way(group);
        create.stamp = snapshot->stamp;
        sent_ns = system_monotonic_ns();
        trips = 1;
        store_run(group->context->store, group->arena, &create, 1);
    }

    enum status status = store_call_status(&create, err);
    int64_t now_ns = system_monotonic_ns();
    round_trip_ns = MIN(round_trip_ns, (now_ns - sent_ns) / trips);
    /* Without a stamp, only time tells whether others can have changed the folder twice over. */
    bool may_be_stranded = now_ns > stale_at_ns(group) ||
                           (snapshot->stamp != 0 ? create.stamp == 0
                                                 : now_ns - group->seen_ns >
                                                       snapshot_lasts_round_trips * round_trip_ns);
    snapshot->stamp = status == STATUS_OK ? create.stamp : 0;
    if (status != STATUS_OK)
        return status == STATUS_EXISTS ? give_way(group) : OUTCOME_FAILED;

    struct snapshot published = snapshot_copy(snapshot);
    snapshot_set_head(&published, plan->manifest, create.tag);
    enum outcome outcome =
        may_be_stranded ? confirm(group, &published, create.location, err) : OUTCOME_DONE;
    if (outcome != OUTCOME_DONE) {
        snapshot->stamp = 0;
        snapshot_release(&published);
        return outcome;
    }
    snapshot_release(snapshot);
    *snapshot = published;
    return OUTCOME_DONE;
}

/* Step 6. */
static enum status record_version(struct group *group, bool creates, struct error *err)
{
    const struct follower_context *context = group->context;
    assert(group->snapshot.head == group->plan.manifest);
    table_offer_snapshot(group->table, &group->snapshot, NULL);
    if (is_staged(group))
        table_add_winner(group->table, &group->snapshot, group->jobs[0]->staged_at);
    follower_record(group->follower, context, &group->snapshot, group->plan.transaction);
    metrics_version(group->plan.transaction->n_members, group->plan.manifest->file_size);
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->manifest_tag =
            arena_strdup(group->jobs[i]->arena, group->snapshot.head_tag);

    const struct table_entry *entry = &group->snapshot.binding->entry;
    if (!creates || context->branch != NULL)
        return STATUS_OK;
    enum status status = catalog_confirm(context->store, group->arena, context->id, entry, err);
    if (status == STATUS_UNAVAILABLE)
        return error_wrap(err, STATUS_OUTCOME_UNKNOWN,
                          "the table was written, but its name could not be confirmed");
    return status;
}

/* Steps 2 to 6. */
static enum outcome publish_pinned(struct group *group, struct error *err)
{
    const struct commit_request *first = &group->jobs[0]->request;
    bool creates = group->snapshot.head == NULL;
    if (creates)
        group->snapshot.naming = first->staged != NULL      ? first->staged->naming
                                 : first->v1_manifest_names ? NAMING_V1
                                                            : NAMING_V2;
    struct journal *journal = group->follower->journal;
    if (!journal_is_started(journal) &&
        checkpointer_save_now(group->context->checkpointer, journal, err) != STATUS_OK) {
        /* It is the checkpoint that may have landed, and not the commit. */
        if (err->status == STATUS_OUTCOME_UNKNOWN)
            error_set(err, STATUS_UNAVAILABLE, "%s", err->message);
        return OUTCOME_FAILED;
    }
    enum outcome outcome = write_version(group, err);
    if (outcome != OUTCOME_DONE)
        return outcome;
    return record_version(group, creates, err) == STATUS_OK ? OUTCOME_DONE : OUTCOME_FAILED;
}

/* The plan may have had the version from memory, which Lance's own cleanup does not reach. */
static enum status check_restored(struct group *group, struct error *err)
{
    if (operation_of(group->plan.transaction) != OPERATION_RESTORE)
        return STATUS_OK;
    struct version_log log = snapshot_log(group->context->store, &group->snapshot);
    struct version restored;
    return versions_read_one(&log, group->arena, group->snapshot.head,
                             group->plan.transaction->restore->version, &restored, err);
}

enum outcome publish_group(struct group *group, struct error *err)
{
    assert(group->plan.manifest != NULL);
    assert(group->stand_in != NULL || follower_is_at(group->follower, &group->snapshot));
    bool reaches_back = false;
    for (size_t i = 0; i < group->count; i++)
        reaches_back |=
            group->jobs[i]->error.status == STATUS_OK && group->jobs[i]->result.reaches_back;
    if (!reaches_back)
        return publish_pinned(group, err);

    struct store *store = group->context->store;
    const struct binding *binding = group->snapshot.binding;
    const char *pin;
    struct stored_horizon now;
    if (horizons_pin(store, group->arena, binding->entry.uid, &pin, &now, err) != STATUS_OK)
        return OUTCOME_FAILED;
    enum outcome outcome = OUTCOME_STALE;
    if (now.generation == binding->cleanup.generation)
        outcome =
            check_restored(group, err) == STATUS_OK ? publish_pinned(group, err) : OUTCOME_FAILED;
    horizons_unpin(store, pin, outcome == OUTCOME_FAILED ? err->status : STATUS_OK);
    return outcome;
}
