#include "server/commit/publish.h"

#include "core/history/landing.h"
#include "server/base/system.h"

#include <inttypes.h>

/* Longer than this after looking, others may have committed twice and cleaned up our number. */
enum { snapshot_lasts_ms = 1000, snapshot_lasts_round_trips = 8 };
/* Each batch has the store's deadline to itself. */
enum { objects_per_batch = 1024 };

static int64_t stale_at_ns(int64_t seen_ns)
{
    return seen_ns + (int64_t)snapshot_lasts_ms * NS_PER_MS;
}

/* With room for one more call at the end. */
static struct store_call *side_object_calls(const struct commit_plan *plan, struct arena *arena,
                                            enum store_verb verb)
{
    const side_object_list *objects = &plan->side_objects;
    struct store_call *calls = NEW_ARRAY(arena, struct store_call, objects->count + 1);
    for (size_t i = 0; i < objects->count; i++)
        calls[i] = (struct store_call){.verb = verb,
                                       .location = objects->items[i].location,
                                       .parts = &objects->items[i].content,
                                       .part_count = 1,
                                       .unreferenced = true};
    return calls;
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

/* Writes the side objects, and then the manifest unless the snapshot has gone stale by then. */
static enum status write_all(const struct publication *publication, struct arena *arena,
                             struct store_call *manifest, struct error *err)
{
    size_t count = publication->plan->side_objects.count;
    struct store_call *calls = side_object_calls(publication->plan, arena, STORE_CREATE);
    for (; count > objects_per_batch; count -= objects_per_batch, calls += objects_per_batch) {
        store_run(publication->store, arena, calls, objects_per_batch);
        TRY(check_written(calls, objects_per_batch, err));
    }
    calls[count] = *manifest;
    store_run_then_create(publication->store, arena, calls, count + 1,
                          stale_at_ns(publication->seen_ns));
    *manifest = calls[count];
    return check_written(calls, count, err);
}

/* No manifest names the side objects, and one that stays behind harms nothing. */
static enum status give_way(const struct publication *publication, struct arena *arena)
{
    store_run(publication->store, arena, side_object_calls(publication->plan, arena, STORE_DELETE),
              publication->plan->side_objects.count);
    return STATUS_NEEDS_INPUTS;
}

static enum status look_again(const struct publication *publication, struct snapshot *snapshot,
                              bool *holds, struct error *err)
{
    struct snapshot now = snapshot_copy(snapshot);
    enum status status =
        snapshot_refresh(publication->store, publication->id, publication->branch, &now, NULL, err);
    *holds = status == STATUS_OK && now.binding == snapshot->binding && now.head == snapshot->head;
    if (*holds)
        snapshot->stamp = now.stamp;
    snapshot_release(&now);
    return status;
}

/* Contents can mislead either way, so the files' times and the parent's fate have a say. */
static enum status weigh_descent(const struct version_log *log, struct arena *arena, uint64_t ours,
                                 const struct version *later, enum descent *descent,
                                 struct error *err)
{
    struct store_call stats[2];
    for (size_t i = 0; i < ARRAY_LEN(stats); i++)
        stats[i] = (struct store_call){
            .verb = STORE_STAT,
            .location = path_of_manifest(arena, log->location, log->naming, ours - i)};
    store_run(log->store, arena, stats, ARRAY_LEN(stats));
    for (size_t i = 0; i < ARRAY_LEN(stats); i++) {
        if (stats[i].status != STATUS_NOT_FOUND)
            TRY(store_call_status(&stats[i], err));
    }
    if (stats[0].status != STATUS_OK)
        return STATUS_OK;
    bool parent_stands = stats[1].status == STATUS_OK;
    if (*descent == DESCENT_YES && !parent_stands && later->modified_ns < stats[0].modified_ns)
        *descent = DESCENT_UNSURE;
    else if (*descent == DESCENT_NO && parent_stands && later->modified_ns > stats[0].modified_ns)
        *descent = DESCENT_YES;
    return STATUS_OK;
}

static enum status find_descent(const struct publication *publication, struct arena *arena,
                                const struct manifest *parent, struct snapshot *snapshot,
                                enum descent *out, struct error *err)
{
    bool is_head;
    *out = DESCENT_YES;
    TRY(look_again(publication, snapshot, &is_head, err));
    if (is_head)
        return STATUS_OK;
    struct version_log log = snapshot_log(publication->store, snapshot);
    version_list all;
    uint64_t successor = 0;
    TRY(versions_list(&log, arena, false, &all, err));
    for (size_t i = all.count; i > 0 && all.items[i - 1].version > snapshot->head->version; i--)
        successor = all.items[i - 1].version;
    if (successor == 0)
        return STATUS_OK;
    struct version later;
    TRY(versions_read_one(&log, arena, snapshot->head, successor, &later, err));
    *out = descent_of(arena, parent, snapshot->head, later.manifest,
                      change_new(arena, later.manifest, later.transaction));
    return weigh_descent(&log, arena, snapshot->head->version, &later, out, err);
}

/* Makes sure that a manifest which took long to write did not land behind the head. */
static enum status confirm(const struct publication *publication, struct arena *arena,
                           const struct manifest *parent, struct snapshot *snapshot,
                           const char *location, struct error *err)
{
    enum descent descent;
    if (find_descent(publication, arena, parent, snapshot, &descent, err) != STATUS_OK)
        return error_wrap(err, STATUS_OUTCOME_UNKNOWN,
                          "version %" PRIu64 " was written, but could not be confirmed",
                          snapshot->head->version);
    if (descent == DESCENT_YES)
        return STATUS_OK;
    /* Either way it is not the head, and the versions around it have been cleaned up. Left in
     * place, it would vouch for its keys. */
    struct store_call delete = {.verb = STORE_DELETE, .location = location};
    if (store_do(publication->store, arena, &delete, err) == STATUS_OK && descent == DESCENT_NO)
        return give_way(publication, arena);
    return error_set(err, STATUS_OUTCOME_UNKNOWN,
                     "version %" PRIu64
                     " took so long to write that others committed and cleaned up "
                     "meanwhile, and the table does not show whether they built on it",
                     snapshot->head->version);
}

enum status publish(const struct publication *publication, struct arena *arena,
                    struct snapshot *snapshot, struct error *err)
{
    const struct commit_plan *plan = publication->plan;
    int64_t seen_ns = publication->seen_ns, sent_ns = system_monotonic_ns();
    int64_t round_trip_ns = sent_ns - seen_ns, trips = plan->side_objects.count > 0 ? 2 : 1;
    struct store_call create = {.verb = STORE_CREATE,
                                .location =
                                    path_of_manifest(arena, snapshot->binding->location,
                                                     snapshot->naming, plan->manifest->version),
                                .parts = plan->file.items,
                                .part_count = plan->file.count,
                                .stamp = snapshot->stamp};
    TRY(write_all(publication, arena, &create, err));
    if (create.status == STATUS_SKIPPED) {
        bool holds;
        seen_ns = system_monotonic_ns();
        TRY(look_again(publication, snapshot, &holds, err));
        if (!holds)
            return give_way(publication, arena);
        create.stamp = snapshot->stamp;
        sent_ns = system_monotonic_ns();
        trips = 1;
        store_run(publication->store, arena, &create, 1);
    }

    enum status status = store_call_status(&create, err);
    int64_t now_ns = system_monotonic_ns();
    round_trip_ns = MIN(round_trip_ns, (now_ns - sent_ns) / trips);
    /* Without a stamp, only time tells whether others can have changed the folder twice over. */
    bool in_doubt = snapshot->stamp != 0
                        ? create.stamp == 0
                        : now_ns - seen_ns > snapshot_lasts_round_trips * round_trip_ns;
    snapshot->stamp = status == STATUS_OK ? create.stamp : 0;
    if (status == STATUS_EXISTS)
        return give_way(publication, arena);
    TRY(status);

    struct snapshot published = snapshot_copy(snapshot);
    snapshot_set_head(&published, plan->manifest, create.tag);
    if (in_doubt || now_ns > stale_at_ns(seen_ns))
        status = confirm(publication, arena, snapshot->head, &published, create.location, err);
    if (status != STATUS_OK) {
        snapshot->stamp = 0;
        snapshot_release(&published);
        return status;
    }
    snapshot_release(snapshot);
    *snapshot = published;
    return STATUS_OK;
}
