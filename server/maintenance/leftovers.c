/* A dropped table goes in two steps:
 *
 * 1. When its period is over, claim it for deletion and delete its files. An undrop competes for
 * the same generation of the claim, so one of the two wins.
 * 2. A grace period later, remove what the catalog holds under its uid, and last the drop's note.
 *    The uid can never come back, and a daemon that still has it cached is watching the name's
 *    record, which stays.
 *
 * Old horizon generations need more care. A daemon that has generation n cached believes it for as
 * long as n + 1 is absent, so removing n + 1 would revive a stale answer. Therefore:
 *
 * 1. Note the newest generation.
 * 2. Write the table's policy record again, unchanged. Every daemon, of any release, watches that
 *    record too, and reads it before the horizon. So whoever has an answer from before this step
 *    drops it, and whoever reads afresh gets the generation of step 1 or a later one.
 * 3. Wait for the commits that looked at one record before step 2 and at the other after step 4. A
 *    commit looks again if more than a second has passed.
 * 4. Remove the generations before that of step 1.
 *
 * The ways of failing:
 *
 * - A crash leaves some of the removals undone, and the next run starts from step 1.
 * - A drop or a purge stopped while it was deleting files. We take over and finish it.
 * - A cleanup that was paused writes its horizon under a number that we freed. It then finds that
 *   its generation is not the newest, and gives up before it removes anything. */
#include "server/maintenance/leftovers.h"

#include "core/base/map.h"
#include "core/policy/rules.h"
#include "server/audit/audit.h"
#include "server/base/system.h"
#include "server/catalog/drops.h"
#include "server/catalog/horizons.h"
#include "server/catalog/layout.h"
#include "server/policy/policies.h"

#include <assert.h>

enum { settle_ms = 2000, abandoned_after_ms = 3600000 };

static bool removes(const struct leftovers *leftovers)
{
    return leftovers->cleanup->audit != NULL;
}

static bool is_older(int64_t time_ns, uint64_t age_ms)
{
    assert(age_ms <= RETENTION_MS_MAX);
    return time_ns <= system_now_ns() - (int64_t)age_ms * NS_PER_MS;
}

/* Lets the work go on, and keeps the first failure in `first`. */
static void note_failure(enum status status, const struct error *failure, const char *name,
                         struct error *first)
{
    if (status != STATUS_OK && first->status == STATUS_OK)
        error_wrap(first, error_copy(first, failure), "\"%s\"", name);
}

static enum status grace_of(const struct leftovers *leftovers, struct arena *arena,
                            const struct object_id *id, const struct table_entry *entry,
                            uint64_t *out, struct error *err)
{
    *out = leftovers->grace_ms;
    if (*out != GRACE_BY_POLICY)
        return STATUS_OK;
    const struct policy *policy;
    TRY(policies_resolve(leftovers->cleanup->store, arena, id, entry, &policy, NULL, err));
    *out = policy != NULL && policy->retention != NULL ? policy->retention->grace_ms
                                                       : RETENTION_DEFAULT.grace_ms;
    return STATUS_OK;
}

static enum status remove_records(struct leftovers *leftovers, struct arena *arena, const char *uid,
                                  struct error *err)
{
    struct store *store = leftovers->cleanup->store;
    leftovers->forgotten++;
    if (!removes(leftovers))
        return STATUS_OK;
    TRY(store_remove_tree(store, layout_table_policy(store, arena, uid), err));
    TRY(store_remove_tree(store, layout_receipts(store, arena, uid), err));
    return store_remove_tree(store, layout_table(store, arena, uid), err);
}

static enum status purge(const struct cleanup *cleanup, struct arena *arena,
                         const struct drop *drop, struct error *err)
{
    enum status status = drop_purge(cleanup->store, arena, drop, err);
    if (status == STATUS_OK || status == STATUS_OUTCOME_UNKNOWN)
        audit_record(cleanup->audit, &(struct audit_event){.object = drop->intent.id.text,
                                                           .is_table = true,
                                                           .action = "purge_table",
                                                           .caller = cleanup->caller,
                                                           .detail = drop->entry.location});
    return status;
}

/* Takes the drop as far as its age allows. */
static enum status advance_drop(struct leftovers *leftovers, struct arena *arena,
                                struct arena *scratch, const struct drop *drop, struct error *err)
{
    struct store *store = leftovers->cleanup->store;
    enum drop_state state;
    struct claim claim;
    TRY(drop_read_state(store, scratch, drop, &state, &claim, err));
    if (state == DROP_KEPT && is_older(drop->kept_until_ns, 0)) {
        enum status status =
            removes(leftovers) ? purge(leftovers->cleanup, scratch, drop, err) : STATUS_OK;
        if (status != STATUS_OK)
            return status == STATUS_TABLE_NOT_FOUND ? STATUS_OK : status;
        LIST_PUSH(arena, &leftovers->purged, drop->intent.id.text);
        TRY(drop_read_state(store, scratch, drop, &state, &claim, err));
    }
    /* A pending drop has done nothing, and turns void with the name's next change. */
    if (state == DROP_PENDING || state == DROP_KEPT)
        return STATUS_OK;
    if (state != DROP_VOID) {
        uint64_t grace_ms;
        int64_t claimed_ns;
        TRY(grace_of(leftovers, scratch, &drop->intent.id, &drop->entry, &grace_ms, err));
        TRY(claim_written_at(store, scratch, &claim, &claimed_ns, err));
        if (!is_older(claimed_ns, state == DROP_DELETING
                                      ? MIN(grace_ms, (uint64_t)abandoned_after_ms)
                                      : grace_ms))
            return STATUS_OK;
        if (state == DROP_DELETING && removes(leftovers))
            TRY(drop_take_over(store, scratch, drop, &claim, err));
        TRY(remove_records(leftovers, scratch, drop->entry.uid, err));
    }
    return removes(leftovers) ? drop_forget(store, scratch, drop, err) : STATUS_OK;
}

/* For a uid that is neither a table's nor a noted drop's. The first release left no notes, and a
 * slow daemon can write a journal after its table has been forgotten. A deregistered table is
 * spared, since it gets its uid back if it is registered again. */
static enum status collect_unnoted(struct leftovers *leftovers, struct arena *arena,
                                   const char *uid, struct error *err)
{
    struct store *store = leftovers->cleanup->store;
    struct claim claim;
    TRY(claim_of_first_uid(store, arena, uid, &claim, err));
    if (claim.drops == 0 || claim.dropped_name == NULL)
        return STATUS_OK;
    struct object_id id;
    uint64_t grace_ms;
    int64_t claimed_ns;
    TRY(object_id_parse(arena, claim.dropped_name, NULL, &id, err));
    TRY(grace_of(leftovers, arena, &id,
                 &(struct table_entry){.location = claim.location, .uid = uid}, &grace_ms, err));
    TRY(claim_written_at(store, arena, &claim, &claimed_ns, err));
    for (uint64_t i = 0; i < claim.drops && is_older(claimed_ns, grace_ms); i++)
        TRY(remove_records(leftovers, arena, location_uid(store, arena, claim.location, i), err));
    return STATUS_OK;
}

enum status leftovers_of_drops(struct leftovers *leftovers, struct arena *arena, struct error *err)
{
    const struct cleanup *cleanup = leftovers->cleanup;
    drop_list drops;
    struct store_call uids = {.verb = STORE_LIST, .location = layout_tables(cleanup->store, arena)};
    TRY(drops_list(cleanup->store, arena, false, &drops, err));
    TRY(store_do(cleanup->store, arena, &uids, err));
    struct map known = {0};
    for (size_t i = 0; i < cleanup->tables->tables.count; i++)
        map_put(arena, &known, bytes_of_text(cleanup->tables->tables.items[i].entry.uid),
                leftovers);

    struct error failure;
    err->status = STATUS_OK;
    for (size_t i = 0; i < drops.count; i++) {
        TRY(cleanup_plan_check_stop(cleanup->stopping, err));
        struct arena *scratch = arena_new();
        map_put(arena, &known, bytes_of_text(drops.items[i].entry.uid), leftovers);
        note_failure(advance_drop(leftovers, arena, scratch, &drops.items[i], &failure), &failure,
                     drops.items[i].intent.id.text, err);
        arena_free(scratch);
    }
    for (size_t i = 0; i < uids.entries.count; i++) {
        const char *uid = uids.entries.items[i].name;
        if (!uids.entries.items[i].is_folder || map_get(&known, bytes_of_text(uid)) != NULL)
            continue;
        TRY(cleanup_plan_check_stop(cleanup->stopping, err));
        struct arena *scratch = arena_new();
        note_failure(collect_unnoted(leftovers, scratch, uid, &failure), &failure, uid, err);
        arena_free(scratch);
    }
    return err->status;
}

/* Steps 1 and 2 for one table. Adds the generations to `doomed`, in `arena`. */
static enum status doom_generations(const struct leftovers *leftovers, struct arena *arena,
                                    struct arena *scratch, const struct listed_table *table,
                                    text_list *doomed, struct error *err)
{
    struct store *store = leftovers->cleanup->store;
    struct old_generations old;
    uint64_t grace_ms;
    TRY(record_list_old(store, scratch, layout_horizon(store, scratch, table->entry.uid), &old,
                        err));
    if (old.locations.count == 0 || old.locations.count < leftovers->generations_min)
        return STATUS_OK;
    /* All go once the oldest is due, so that the policy record grows once in a grace period. */
    TRY(grace_of(leftovers, scratch, &table->id, &table->entry, &grace_ms, err));
    if (!is_older(old.oldest_ns, grace_ms))
        return STATUS_OK;
    if (removes(leftovers))
        TRY(policies_touch(store, scratch, &table->entry, err));
    for (size_t i = 0; i < old.locations.count; i++)
        LIST_PUSH(arena, doomed, arena_strdup(arena, old.locations.items[i]));
    return STATUS_OK;
}

enum status leftovers_of_horizons(struct leftovers *leftovers, struct arena *arena,
                                  const struct listed_table *tables, size_t count,
                                  struct error *err)
{
    const struct cleanup *cleanup = leftovers->cleanup;
    text_list doomed = {0};
    struct error failure;
    err->status = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        TRY(cleanup_plan_check_stop(cleanup->stopping, err));
        struct arena *scratch = arena_new();
        note_failure(doom_generations(leftovers, arena, scratch, &tables[i], &doomed, &failure),
                     &failure, tables[i].id.text, err);
        arena_free(scratch);
    }
    leftovers->generations += doomed.count;
    if (doomed.count == 0 || !removes(leftovers))
        return err->status;
    system_sleep_ms(settle_ms);
    TRY(records_delete(cleanup->store, &doomed, err));
    return err->status;
}
