/* The committer is the state machine in `transitions` below. It guarantees:
 *
 * - Nobody is answered, not even refused, from a head that was not confirmed after they arrived.
 *   The exception is a staged manifest whose version we have just given to another (winners.h).
 * - Success is reported only once the manifest is durable and the head descends from it.
 * - While an outcome is unknown nothing is deleted, and a repeat of the request competes for the
 *   same version number, so at most one of them can land.
 *
 * A group fails as a whole if storage fails, or if it has had to start over too often. A request
 * that breaks a rule is refused alone, and leaves the others in the plan. */
#include "server/commit/committer.h"

#include "server/base/system.h"
#include "server/commit/fairness.h"
#include "server/commit/publish.h"
#include "server/commit/repair.h"
#include "server/commit/repeats.h"
#include "server/table/fetch.h"
#include "server/table/object_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { attempts_max = 100, planning_rounds_max = 64 };

enum state {
    STATE_NONE,          /* no transition leads here */
    STATE_TOO_LATE,      /* refuse a staged manifest that is known to have lost */
    STATE_FIND_HEAD,     /* read the new files, and in the same batch confirm the head and policy */
    STATE_REPEATS,       /* answer the requests that have been carried out already */
    STATE_PLAN,          /* have core/ build and check the next version */
    STATE_FETCH,         /* read what core/ has asked for */
    STATE_PUBLISH,       /* write the version, while the next group's files are read */
    STATE_BACK_OFF,      /* pause before starting over */
    STATE_TAKE_LEASE,    /* wait until other daemons let us go first */
    STATE_STOP_CLEANUPS, /* these two put back a horizon that lies in the future */
    STATE_LOWER_HORIZON,
    STATE_ANSWER, /* the end */
};

/* Any step can also end in OUTCOME_FAILED, which leads to STATE_ANSWER. */
static const enum state transitions[STATE_ANSWER][OUTCOME_COUNT] = {
    [STATE_TOO_LATE] = {[OUTCOME_DONE] = STATE_FIND_HEAD},
    [STATE_FIND_HEAD] = {[OUTCOME_DONE] = STATE_REPEATS},
    [STATE_REPEATS] = {[OUTCOME_DONE] = STATE_PLAN},
    [STATE_PLAN] = {[OUTCOME_DONE] = STATE_PUBLISH,
                    [OUTCOME_NEEDS_INPUTS] = STATE_FETCH,
                    [OUTCOME_NO_VERSION] = STATE_ANSWER,
                    [OUTCOME_STALE] = STATE_BACK_OFF,
                    [OUTCOME_DEFERRED] = STATE_BACK_OFF,
                    [OUTCOME_CHECK_CLOCK] = STATE_STOP_CLEANUPS},
    [STATE_FETCH] = {[OUTCOME_DONE] = STATE_PLAN},
    [STATE_PUBLISH] = {[OUTCOME_DONE] = STATE_ANSWER,
                       [OUTCOME_STALE] = STATE_BACK_OFF,
                       [OUTCOME_UNSYNCED] = STATE_PLAN,
                       [OUTCOME_LOST_RACE] = STATE_BACK_OFF},
    [STATE_BACK_OFF] = {[OUTCOME_DONE] = STATE_TAKE_LEASE},
    [STATE_TAKE_LEASE] = {[OUTCOME_DONE] = STATE_FIND_HEAD, [OUTCOME_DEFERRED] = STATE_TAKE_LEASE},
    [STATE_STOP_CLEANUPS] = {[OUTCOME_DONE] = STATE_PLAN, [OUTCOME_STALE] = STATE_LOWER_HORIZON},
    [STATE_LOWER_HORIZON] = {[OUTCOME_DONE] = STATE_FIND_HEAD},
};

struct committer {
    const struct service *service;
    struct table *table;
    struct follower_context context;
    struct follower follower;
    struct fairness fairness;
    /* When we set out to test the snapshot that the last group ended with; 0 if that failed. */
    int64_t confirmed_ns;
    char confirmed_tag[head_tag_bytes]; /* of the head that the test found */

    /* The group at hand. */
    struct group group;
    enum state state;
    unsigned pause_ms; /* before the next step */
    struct shared_arena *shared;
    struct commit_job **all_jobs;
    size_t all_count;
    struct commit_slot *slots;
    unsigned planning_rounds;
    input_list uncached;
    const struct prefetched *prefetched; /* if some inputs may be older than some requests */
    bool checked_clock;
    struct stored_horizon lowered;
};

static void start_inputs(struct committer *committer)
{
    struct group *group = &committer->group;
    group->inputs = NEW(group->arena, struct inputs);
    group->inputs->arena = group->arena;
    committer->uncached = (input_list){0};
    committer->prefetched = NULL;
}

static void fetch(struct committer *committer, struct store_call *extra, size_t extra_count)
{
    struct group *group = &committer->group;
    struct version_log log = snapshot_log(committer->service->store, &group->snapshot);
    object_cache_supply(committer->service->objects, group->inputs, &committer->uncached);
    fetch_inputs(&log, group->snapshot.head, &committer->follower.recent, group->inputs, extra,
                 extra_count);
}

/* Returns false if core/ needs inputs. Otherwise the plan lives in the group's arena. */
static bool try_plan(struct committer *committer)
{
    struct group *group = &committer->group;
    const struct binding *binding = group->snapshot.binding;
    const Pb__JournalSegment *journal = journal_state(committer->follower.journal);
    struct arena *arena = arena_new();
    struct commit_context *context = NEW(arena, struct commit_context);
    *context = (struct commit_context){.inputs = group->inputs,
                                       .location = binding->location,
                                       .head = group->snapshot.head,
                                       .files = committer->follower.files,
                                       .policy = binding->policy,
                                       .horizon = &binding->cleanup.horizon,
                                       .branch = committer->context.branch,
                                       .features_lost_at = journal->features_lost_at,
                                       .features_lost = journal->features_lost,
                                       .now_ns = system_now_ns()};
    system_random(context->seed, sizeof(context->seed));
    for (size_t i = 0; i < group->count; i++) {
        struct commit_job *job = group->jobs[i];
        committer->slots[i] = (struct commit_slot){&job->request, &job->result, &job->error};
    }
    if (commit_plan(arena, context, committer->slots, group->count, &group->plan) == STATUS_OK) {
        manifest_give(arena, manifest_ref(group->snapshot.head));
        shared_keep(arena, binding->shared);
        arena_adopt(group->arena, arena);
        return true;
    }
    for (size_t i = 0; i < group->count; i++)
        group->jobs[i]->result =
            (struct commit_result){.operation = group->jobs[i]->result.operation};
    arena_free(arena);
    return false;
}

/* Plans for as long as memory has all that core/ asks for. */
static void plan_from_memory(struct committer *committer)
{
    struct group *group = &committer->group;
    for (unsigned round = 0; round < planning_rounds_max && !try_plan(committer); round++) {
        fetch_from_memory(group->snapshot.head, committer->follower.recent, group->inputs);
        if (group->inputs->wanted.count > 0)
            return;
    }
}

/* Learns from the cached head which files to read, and reads them together with the probe that
 * tests that head. If the head still holds, planning then needs no further round trip. */
static struct probe fetch_and_probe(struct committer *committer)
{
    struct group *group = &committer->group;
    const struct binding *binding = group->snapshot.binding;
    if (group->count > 0 && group->jobs[0]->request.operation == OPERATION_APPEND &&
        group->snapshot.head != NULL) {
        for (size_t i = 0; i < group->count; i++) {
            if (!prefetch_has_footers(committer->prefetched, group->jobs[i]))
                commit_ask_for_footers(group->inputs, binding->location, group->snapshot.head,
                                       &group->jobs[i]->request);
        }
    } else {
        plan_from_memory(committer);
    }
    struct probe probe = fairness_probe(committer->service->store, group->arena, &group->snapshot);
    group->seen_ns = system_monotonic_ns();
    fetch(committer, probe.calls, probe.count + 1);
    fairness_note_lease_probe(&committer->fairness, &probe.calls[probe.count]);
    return probe;
}

static enum outcome refuse_if_too_late(struct committer *committer, struct error *err)
{
    const struct commit_job *job = committer->group.jobs[0];
    bool has_lost =
        job->reads_winner && table_check_winners(committer->table, job->request.staged->version,
                                                 job->staged_at, err) != STATUS_OK;
    return has_lost ? OUTCOME_FAILED : OUTCOME_DONE;
}

static void forget_stand_in(struct group *group)
{
    if (group->stand_in != NULL && group->snapshot.head == group->stand_in)
        snapshot_set_head(&group->snapshot, NULL, "");
    group->stand_in = NULL;
}

/* The table's creator may have stalled or died before it confirmed the name. Until somebody does,
 * the name can move away from whatever we commit or report as a repeat. */
static enum status confirm_name(struct group *group, struct error *err)
{
    const struct follower_context *context = group->context;
    const struct table_entry *entry = &group->snapshot.binding->entry;
    if (!entry->may_move || group->snapshot.head == NULL)
        return STATUS_OK;
    enum status status = catalog_confirm(context->store, group->arena, context->id, entry, err);
    if (status == STATUS_TABLE_EXISTS || status == STATUS_OUTCOME_UNKNOWN)
        return error_wrap(err, STATUS_UNAVAILABLE, "nothing was committed, so try again");
    TRY(status);
    return snapshot_refresh(context->store, context->id, context->branch, &group->snapshot, NULL,
                            err);
}

static bool follower_has_snapshot(const struct committer *committer)
{
    const struct snapshot *snapshot = &committer->group.snapshot;
    return snapshot->binding == committer->follower.tip.binding &&
           follower_is_at(&committer->follower, snapshot);
}

/* A dry run that was waiting when the last group tested the head needs no test of its own. */
static bool is_confirmed_already(const struct committer *committer)
{
    const struct group *group = &committer->group;
    return group->count == 1 && group->jobs[0]->request.dry_run &&
           committer->fairness.retries == 0 && !committer->checked_clock &&
           group->jobs[0]->queued_ns < committer->confirmed_ns && follower_has_snapshot(committer);
}

static bool arrived_by(const struct group *group, int64_t time_ns)
{
    for (size_t i = 0; i < group->count; i++) {
        if (group->jobs[i]->queued_ns > time_ns)
            return false;
    }
    return true;
}

static void note_confirmed(struct committer *committer)
{
    const struct group *group = &committer->group;
    committer->confirmed_ns = group->stand_in == NULL ? group->seen_ns : 0;
    memcpy(committer->confirmed_tag, group->snapshot.head_tag, sizeof(committer->confirmed_tag));
}

/* Whether the group's head is the very one that was probed, or the last group built it on that. */
static bool follows_probed_head(const struct committer *committer, const struct snapshot *probed)
{
    const struct snapshot *snapshot = &committer->group.snapshot;
    if (committer->confirmed_ns == 0 || !follower_has_snapshot(committer))
        return false;
    return probed->head == snapshot->head ||
           (*probed->head_tag != '\0' && text_equal(probed->head_tag, committer->confirmed_tag));
}

/* A group needs no test of its own if all of it was waiting when its prefetch tested the table. */
static bool confirm_by_prefetch(struct committer *committer)
{
    struct group *group = &committer->group;
    const struct prefetched *early = committer->prefetched;
    if (early == NULL || early->probe.count == 0 || committer->fairness.retries > 0)
        return false;
    /* A lease that it saw may have been the last group's own. */
    const struct store_call *lease = &early->probe.calls[early->probe.count];
    if (lease->status == STATUS_OK || early->snapshot.binding->entry.may_move ||
        !arrived_by(group, early->started_ns) ||
        !follows_probed_head(committer, &early->snapshot) ||
        !snapshot_probe_vouches(group->arena, &early->probe, &early->snapshot, &group->snapshot))
        return false;
    fairness_note_lease_probe(&committer->fairness, lease);
    group->seen_ns = early->started_ns;
    group->probe_ns = early->took_ns;
    note_confirmed(committer);
    return true;
}

static enum outcome find_head(struct committer *committer, struct error *err)
{
    struct group *group = &committer->group;
    struct follower *follower = &committer->follower;
    const struct follower_context *context = &committer->context;
    uint64_t resets = follower->resets;
    forget_stand_in(group);
    committer->planning_rounds = 0;
    group->probe_ns = INT64_MAX;
    if (is_confirmed_already(committer) || confirm_by_prefetch(committer))
        return OUTCOME_DONE;
    committer->confirmed_ns = 0;
    bool is_cached = group->snapshot.binding != NULL && follower_is_at(follower, &group->snapshot);
    group->seen_ns = system_monotonic_ns();
    struct probe probe = is_cached ? fetch_and_probe(committer) : (struct probe){0};
    enum status status = snapshot_refresh(context->store, context->id, context->branch,
                                          &group->snapshot, is_cached ? &probe : NULL, err);
    if (status == STATUS_OK && confirm_name(group, err) != STATUS_OK)
        return OUTCOME_FAILED;
    if (!follower_is_at(follower, &group->snapshot))
        fairness_note_foreign_version(&committer->fairness);
    if (status == STATUS_OK)
        status = follower_follow(follower, context, &group->snapshot, err);
    else if (status == STATUS_DAMAGED)
        status = repair_stand_in_for_head(group, err);
    if (status != STATUS_OK)
        return OUTCOME_FAILED;
    if (follower->resets != resets)
        start_inputs(committer);
    note_confirmed(committer);
    return OUTCOME_DONE;
}

static enum outcome answer_repeats(struct committer *committer, struct error *err)
{
    (void)err;
    repeats_answer(&committer->group);
    return OUTCOME_DONE;
}

static bool all_are_in_the_plan(const struct committer *committer)
{
    const struct group *group = &committer->group;
    for (size_t i = 0; i < group->count; i++) {
        if (group->jobs[i]->error.status != STATUS_OK)
            return false;
    }
    return group->count == committer->all_count;
}

static enum outcome plan(struct committer *committer, struct error *err)
{
    (void)err;
    struct group *group = &committer->group;
    do {
        if (!try_plan(committer))
            return OUTCOME_NEEDS_INPUTS;
    } while (repeats_answer_doubted(group));
    /* A file may have been mended since it was read for a request that is not in the plan. */
    if (committer->prefetched != NULL && !all_are_in_the_plan(committer)) {
        start_inputs(committer);
        return OUTCOME_STALE;
    }
    if (!committer->checked_clock && repair_suspects_horizon(group))
        return OUTCOME_CHECK_CLOCK;
    if (group->plan.manifest == NULL || group->jobs[0]->request.dry_run)
        return OUTCOME_NO_VERSION;
    /* A staged manifest cannot be rebased, so to wait would be to lose. */
    if (fairness_defers(&committer->fairness) && group->jobs[0]->request.staged == NULL)
        return OUTCOME_DEFERRED;
    return OUTCOME_DONE;
}

static enum outcome fetch_wanted(struct committer *committer, struct error *err)
{
    if (++committer->planning_rounds > planning_rounds_max) {
        error_set(err, STATUS_INTERNAL, "the commit needed over %d rounds of reading",
                  planning_rounds_max);
        return OUTCOME_FAILED;
    }
    fetch(committer, NULL, 0);
    return OUTCOME_DONE;
}

static enum outcome publish(struct committer *committer, struct error *err)
{
    struct group *group = &committer->group;
    enum outcome outcome = publish_group(group, err);
    /* Linux reports a lost write once, so to start over would be to find the file sound. */
    if (outcome == OUTCOME_UNSYNCED)
        committer->prefetched = NULL;
    if (outcome != OUTCOME_DONE)
        return outcome;
    fairness_note_version(&committer->fairness, group->jobs[0]->request.staged != NULL,
                          system_monotonic_ns());
    const side_object_list *objects = &group->plan.side_objects;
    for (size_t i = 0; i < objects->count; i++) {
        if (objects->items[i].read_soon)
            object_cache_put(committer->service->objects, objects->items[i].location,
                             objects->items[i].content, system_now_ns());
    }
    /* A file that was not committed may yet be written anew. */
    if (all_are_in_the_plan(committer))
        object_cache_keep(committer->service->objects, &committer->uncached);
    return OUTCOME_DONE;
}

static enum outcome back_off(struct committer *committer, struct error *err)
{
    if (committer->fairness.retries + 1 >= attempts_max) {
        error_set(err, STATUS_BUSY,
                  "other writers of \"%s\" came first %d times; try again shortly",
                  committer->context.id->text, attempts_max);
        return OUTCOME_FAILED;
    }
    committer->pause_ms =
        fairness_back_off(&committer->fairness, committer->service->store, committer->group.arena);
    return OUTCOME_DONE;
}

static enum outcome take_lease(struct committer *committer, struct error *err)
{
    (void)err;
    struct group *group = &committer->group;
    committer->pause_ms = fairness_take_lease(&committer->fairness, committer->service->store,
                                              group->arena, group->snapshot.binding);
    return committer->pause_ms > 0 ? OUTCOME_DEFERRED : OUTCOME_DONE;
}

static enum outcome stop_cleanups(struct committer *committer, struct error *err)
{
    (void)err;
    committer->checked_clock = true;
    if (!repair_stop_cleanups(&committer->group, &committer->lowered))
        return OUTCOME_DONE;
    committer->pause_ms = repair_settle_ms;
    return OUTCOME_STALE;
}

static enum outcome lower_horizon(struct committer *committer, struct error *err)
{
    (void)err;
    repair_lower_horizon(&committer->group, &committer->lowered);
    /* Those cleanups may have deleted a file since it was read. */
    start_inputs(committer);
    return OUTCOME_DONE;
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

static void pass_on_key_hint(struct committer *committer, struct commit_job *job)
{
    struct key_hint *hint = &committer->follower.key_hint;
    const struct manifest *head = committer->group.snapshot.head;
    if (job->result.recheck_keys && head != NULL)
        key_hint_note_refusal(hint, &job->request.keys, head->schema);
    else if (job->request.operation == OPERATION_APPEND)
        job->result.upsert_key = key_hint_field_ids(hint, committer->group.arena);
}

/* `failure` is NULL if each job has an outcome of its own. */
static void end_group(struct committer *committer, const struct error *failure)
{
    struct group *group = &committer->group;
    fairness_end_group(&committer->fairness, committer->service->store, group->arena);
    if (failure != NULL)
        committer->confirmed_ns = 0;
    for (size_t i = 0; failure != NULL && i < group->count; i++)
        fail(group->jobs[i], failure);
    const struct commit_job *first = committer->all_jobs[0];
    if (first->request.staged != NULL && first->error.status == STATUS_CONFLICT)
        fairness_note_staged_loss(&committer->fairness, system_monotonic_ns());
    for (size_t i = 0; i < committer->all_count; i++) {
        assert(committer->all_jobs[i]->error.status != STATUS_NEEDS_INPUTS);
        pass_on_key_hint(committer, committer->all_jobs[i]);
        shared_keep(committer->all_jobs[i]->arena, committer->shared);
    }
    forget_stand_in(group);
    table_offer_snapshot(committer->table, &group->snapshot, NULL);
    snapshot_release(&group->snapshot);
    shared_unref(committer->shared);
    committer->state = STATE_NONE;
}

enum committer_progress committer_run(struct committer *committer, int64_t *resume_ns)
{
    static enum outcome (*const steps[STATE_ANSWER])(struct committer *, struct error *) = {
        [STATE_TOO_LATE] = refuse_if_too_late, [STATE_FIND_HEAD] = find_head,
        [STATE_REPEATS] = answer_repeats,      [STATE_PLAN] = plan,
        [STATE_FETCH] = fetch_wanted,          [STATE_PUBLISH] = publish,
        [STATE_BACK_OFF] = back_off,           [STATE_TAKE_LEASE] = take_lease,
        [STATE_STOP_CLEANUPS] = stop_cleanups, [STATE_LOWER_HORIZON] = lower_horizon,
    };
    struct error err;
    enum outcome outcome = OUTCOME_DONE;
    while (committer->state != STATE_ANSWER) {
        assert(committer->state != STATE_NONE);
        committer->pause_ms = 0;
        outcome = steps[committer->state](committer, &err);
        committer->state =
            outcome == OUTCOME_FAILED ? STATE_ANSWER : transitions[committer->state][outcome];
        if (committer->pause_ms > 0) {
            *resume_ns = system_monotonic_ns() + (int64_t)committer->pause_ms * NS_PER_MS;
            return COMMITTER_PAUSED;
        }
        if (committer->state == STATE_PUBLISH)
            return COMMITTER_PLANNED;
    }
    end_group(committer, outcome == OUTCOME_FAILED ? &err : NULL);
    return COMMITTER_ANSWERED;
}

void committer_begin(struct committer *committer, struct commit_job **jobs, size_t count,
                     struct prefetch *prefetch)
{
    assert(committer->state == STATE_NONE && count > 0);
    committer->state = STATE_TOO_LATE;
    committer->shared = shared_new();
    committer->checked_clock = false;
    committer->all_jobs = jobs;
    committer->all_count = count;
    struct arena *arena = committer->shared->arena;
    const struct prefetched *prefetched = prefetch_take(prefetch, arena);
    committer->slots = NEW_ARRAY(arena, struct commit_slot, count);
    committer->group = (struct group){
        .table = committer->table,
        .follower = &committer->follower,
        .context = &committer->context,
        .arena = arena,
        .jobs = arena_copy(arena, jobs, count * sizeof(*jobs)),
        .count = count,
        .snapshot = table_snapshot(committer->table),
    };
    start_inputs(committer);
    committer->prefetched = prefetched;
    if (prefetched != NULL)
        committer->group.inputs = prefetched->inputs;
}

int64_t committer_held_until(const struct committer *committer)
{
    return fairness_held_until(&committer->fairness, system_monotonic_ns());
}

struct committer *committer_new(const struct commit_service *commit, struct table *table)
{
    struct committer *committer = heap_alloc(1, sizeof(*committer));
    committer->service = commit->service;
    committer->table = table;
    committer->context = (struct follower_context){commit->service->store, commit->service->audit,
                                                   commit->checkpointer,   commit->key_window_ns,
                                                   table_id(table),        table_branch(table)};
    return committer;
}

void committer_free(struct committer *committer)
{
    assert(committer->state == STATE_NONE);
    follower_release(&committer->follower);
    free(committer);
}

size_t committer_memory(const struct committer *committer)
{
    return sizeof(*committer) + follower_memory(&committer->follower);
}
