/* The order of a cleanup, which is what makes it safe:
 *
 * 1. Plan the cleanup, to learn how far the horizon has to move. On a full disk, make some room.
 * 2. Bring the journal and the audit log up to the head, since they are read from the versions.
 * 3. Record the horizon, and wait for the commits that may have checked the old one.
 * 4. Plan again. Only what both the horizon and this plan give up is removed.
 * 5. Remove versions, oldest first, and files only after all of them. So whatever version is
 *    still there, at any moment, reads in full.
 *
 * The ways of failing:
 *
 * - The table has something that we do not understand, or has lost a feature, in step 1 or 2. It is
 *   refused, and nothing has been recorded or removed.
 * - Another cleanup writes a horizon during step 3 or 4, or a pin stays. We give up as busy. Our
 *   horizon stays, so commits are refused what it gives up, although nothing has been removed.
 * - Storage fails, the horizon is recorded anew, or we are stopped or killed, in step 5. The audit
 * log already has the event, and the next cleanup removes the rest. */
#include "server/maintenance/cleanup.h"

#include "server/audit/audit.h"
#include "server/base/system.h"
#include "server/catalog/authors.h"
#include "server/catalog/horizons.h"
#include "server/catalog/receipts.h"
#include "server/maintenance/full_disk.h"
#include "server/maintenance/temporaries.h"
#include "server/table/follower.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { deletes_per_batch = 256, settle_ms = 2000, receipt_life_ms_min = 86400000 };

static enum status save_follower(const struct cleanup *cleanup,
                                 const struct follower_context *context,
                                 const struct listed_table *table, struct follower *follower,
                                 struct snapshot *snapshot, struct error *err)
{
    TRY(snapshot_refresh(cleanup->store, &table->id, context->branch, snapshot, NULL, err));
    if (!text_equal(snapshot->binding->entry.uid, table->entry.uid))
        return error_set(err, STATUS_BUSY, "it has been dropped or renamed meanwhile");
    TRY(follower_follow(follower, context, snapshot, err));
    uint64_t lost_at = journal_state(follower->journal)->features_lost_at;
    if (lost_at != 0)
        return error_set(
            err, STATUS_DAMAGED,
            "version %" PRIu64
            " lost a feature flag, and the versions before it are the way back; restore one first",
            lost_at);
    if (!journal_is_started(follower->journal))
        return STATUS_OK;
    TRY(audit_flush(cleanup->audit, err));
    return checkpointer_save_now(context->checkpointer, follower->journal, err);
}

static enum status checkpoint(const struct cleanup *cleanup, const struct listed_table *table,
                              struct cleanup_plan *plan, struct error *err)
{
    const struct inventory *inventory = &plan->inventory;
    /* Only a daemon knows its idempotency window, so no key expires here. */
    struct follower_context context = {cleanup->store,
                                       cleanup->audit,
                                       checkpointer_start(cleanup->audit),
                                       (int64_t)RETENTION_MS_MAX * NS_PER_MS,
                                       &table->id,
                                       NULL};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < inventory->branches.count && status == STATUS_OK; i++) {
        struct follower follower = {0};
        struct snapshot snapshot = {0};
        context.branch = inventory->branches.items[i].name;
        status = save_follower(cleanup, &context, table, &follower, &snapshot, err);
        /* A writer's clock may have been ahead of ours. */
        int64_t *recorded_ns = &plan->horizon.branches.items[i].recorded_ns;
        if (status == STATUS_OK)
            *recorded_ns = MAX(*recorded_ns, journal_state(follower.journal)->latest_time_ns);
        follower_release(&follower);
        snapshot_release(&snapshot);
    }
    checkpointer_stop(context.checkpointer);
    return status;
}

/* A horizon never moves back, since another cleanup may be acting on it. It starts afresh for a
 * branch that has been made anew. */
static struct horizon advance(const struct horizon *old, const struct cleanup_plan *plan)
{
    struct horizon next = plan->horizon;
    next.files_before_ns = MAX(next.files_before_ns, old->files_before_ns);
    for (size_t i = 0; i < next.branches.count; i++) {
        struct branch_horizon *branch = &next.branches.items[i];
        const struct branch_horizon *was = horizon_of_branch(old, branch->branch);
        assert(next.branches.count == plan->inventory.branches.count);
        const version_list *versions = &plan->inventory.branches.items[i].versions;
        if (was != NULL && versions->items[0].modified_ns <= was->recorded_ns &&
            versions->items[versions->count - 1].version >= was->first_version) {
            branch->first_version = MAX(branch->first_version, was->first_version);
            branch->recorded_ns = MAX(branch->recorded_ns, was->recorded_ns);
        }
    }
    return next;
}

/* A tag or a branch that came between the two plans keeps its version, which must stay usable. */
static bool spare_newcomers(struct arena *arena, struct horizon *recorded,
                            const struct cleanup_plan *plan)
{
    bool changed = false;
    for (size_t i = 0; i < recorded->branches.count; i++) {
        struct branch_horizon *branch = &recorded->branches.items[i];
        const struct branch_horizon *now = horizon_of_branch(&plan->horizon, branch->branch);
        for (size_t j = 0; now != NULL && j < now->spared.count; j++) {
            if (!horizon_expires(branch, now->spared.items[j]))
                continue;
            LIST_PUSH(arena, &branch->spared, now->spared.items[j]);
            qsort(branch->spared.items, branch->spared.count, sizeof(uint64_t), compare_u64);
            changed = true;
        }
    }
    return changed;
}

static enum status refuse_rival(struct error *err)
{
    return error_set(err, STATUS_BUSY,
                     "another cleanup of this table is under way; try again later");
}

static enum status record(const struct cleanup_plan *plan, const char *uid,
                          struct stored_horizon *stored, struct error *err)
{
    enum status status = horizons_write(plan->store, plan->arena, uid, stored, err);
    return status == STATUS_CONFLICT ? refuse_rival(err) : status;
}

static enum status check_no_rival(struct store *store, const char *uid, uint64_t generation,
                                  struct error *err)
{
    struct arena *scratch = arena_new();
    struct stored_horizon now;
    enum status status = horizons_read(store, scratch, uid, &now, NULL, err);
    arena_free(scratch);
    TRY(status);
    return now.generation == generation ? STATUS_OK : refuse_rival(err);
}

/* Whether a commit could be bringing a doomed file without a pin. It takes one for a file that is
 * old by its own clock or beside the head, and only the second holds whatever the clocks do. */
static bool dooms_young_files(const struct cleanup_plan *plan)
{
    return plan->horizon.files_before_ns >
           MIN(plan->now_ns, plan->head_time_ns) - 2 * HORIZON_OLD_FILE_NS;
}

/* Steps 3 and 4. `plan` comes as it was set up, and `first` is its first run. */
static enum status close_in(struct cleanup_plan *plan, const struct cleanup_plan *first,
                            const char *uid, struct stored_horizon *stored, struct error *err)
{
    assert(plan->limit == NULL && plan->now_ns == first->now_ns);
    stored->horizon = advance(&stored->horizon, first);
    TRY(record(plan, uid, stored, err));
    /* A commit without a pin looks again if over a second has passed. */
    bool has_settled = dooms_young_files(first);
    if (has_settled)
        system_sleep_ms(settle_ms);
    TRY(horizons_await_pins(plan->store, plan->arena, uid, err));

    plan->limit = &stored->horizon;
    struct cleanup_plan blank = *plan;
    TRY(cleanup_plan_make(plan, err));
    if (!has_settled && dooms_young_files(plan)) {
        system_sleep_ms(settle_ms);
        *plan = blank;
        TRY(cleanup_plan_make(plan, err));
    }
    /* A listing made while a later cleanup deletes could lack both the old head and the new. */
    TRY(check_no_rival(plan->store, uid, stored->generation, err));
    return spare_newcomers(plan->arena, &stored->horizon, plan) ? record(plan, uid, stored, err)
                                                                : STATUS_OK;
}

static enum status remove_batch(struct store *store, struct arena *scratch,
                                const struct doomed *doomed, size_t count, struct error *err)
{
    struct store_call *calls = NEW_ARRAY(scratch, struct store_call, count);
    for (size_t i = 0; i < count; i++)
        calls[i] = (struct store_call){.verb = STORE_DELETE, .location = doomed[i].location};
    store_run(store, scratch, calls, count);
    for (size_t i = 0; i < count; i++) {
        TRY(store_call_status(&calls[i], err));
        bool ends_folder =
            doomed[i].folder != NULL && (i + 1 == count || doomed[i + 1].folder == NULL ||
                                         !text_equal(doomed[i].folder, doomed[i + 1].folder));
        if (ends_folder && *doomed[i].folder == '/')
            TRY(store_remove_tree(store, doomed[i].folder, err));
    }
    return STATUS_OK;
}

/* A daemon that finds the horizon in the future stops us by recording another. */
static enum status remove_all(const struct cleanup *cleanup, const char *uid, uint64_t generation,
                              const doomed_list *doomed, struct error *err)
{
    for (size_t start = 0; start < doomed->count; start += deletes_per_batch) {
        TRY(cleanup_plan_check_stop(cleanup->stopping, err));
        TRY(check_no_rival(cleanup->store, uid, generation, err));
        struct arena *scratch = arena_new();
        enum status status = remove_batch(cleanup->store, scratch, doomed->items + start,
                                          MIN(deletes_per_batch, doomed->count - start), err);
        arena_free(scratch);
        TRY(status);
    }
    return STATUS_OK;
}

static struct cleanup_report report_of(const struct cleanup_plan *plan)
{
    struct cleanup_report report = {plan->versions, plan->files, plan->kept_versions, 0};
    for (size_t i = 0; i < report.versions.count; i++)
        report.bytes += report.versions.items[i].size;
    for (size_t i = 0; i < report.files.count; i++)
        report.bytes += report.files.items[i].size;
    return report;
}

static enum status carry_out(const struct cleanup *cleanup, struct arena *arena,
                             const struct listed_table *table, uint64_t generation,
                             const struct cleanup_report *report, struct error *err)
{
    /* On record first, so that a cleanup which is cut off still explains what is gone. */
    const char *detail =
        arena_printf(arena, "removes %zu versions and %zu files, %" PRIu64 " bytes in all",
                     report->versions.count, report->files.count, report->bytes);
    audit_record(cleanup->audit, &(struct audit_event){.object = table->id.text,
                                                       .is_table = true,
                                                       .action = "cleanup",
                                                       .caller = cleanup->caller,
                                                       .detail = detail});
    TRY(audit_flush(cleanup->audit, err));
    TRY(remove_all(cleanup, table->entry.uid, generation, &report->versions, err));
    return remove_all(cleanup, table->entry.uid, generation, &report->files, err);
}

enum status cleanup_table(const struct cleanup *cleanup, struct arena *arena,
                          const struct listed_table *table, const struct retention *retention,
                          struct cleanup_report *out, struct error *err)
{
    assert(retention->keep_versions >= 1 && retention->grace_ms <= RETENTION_MS_MAX);
    const char *uid = table->entry.uid;
    struct references borrowed = table_list_loans_of(cleanup->tables, table->entry.location);
    struct cleanup_plan first = {.store = cleanup->store,
                                 .arena = arena,
                                 .table = table->entry.location,
                                 .uid = uid,
                                 .retention = *retention,
                                 .now_ns = system_now_ns(),
                                 .borrowed = &borrowed,
                                 .stopping = cleanup->stopping,
                                 .tidies_readers = cleanup->audit != NULL};
    struct cleanup_plan second = first;
    struct stored_horizon stored;
    TRY(table_list_check_loans(cleanup->tables, table->entry.location, err));
    TRY(horizons_read(cleanup->store, arena, uid, &stored, NULL, err));
    TRY(cleanup_plan_make(&first, err));
    *out = report_of(&first);
    if (cleanup->audit == NULL)
        return STATUS_OK;
    int64_t receipt_life_ns = (int64_t)MAX(retention->grace_ms, receipt_life_ms_min) * NS_PER_MS;
    TRY(receipts_expire(cleanup->store, arena, uid, first.now_ns - receipt_life_ns, err));
    TRY(temporaries_remove(cleanup->store, table->entry.location, err));
    if (out->versions.count + out->files.count == 0)
        return STATUS_OK;
    TRY(full_disk_make_room(&first, uid, &second.versions, &second.files, err));
    TRY(checkpoint(cleanup, table, &first, err));
    TRY(close_in(&second, &first, uid, &stored, err));
    assert(second.limit == &stored.horizon && stored.generation > 0);
    *out = report_of(&second);
    TRY(carry_out(cleanup, arena, table, stored.generation, out, err));
    return authors_expire(cleanup->store, arena, uid, &stored.horizon, err);
}
