#include "server/maintenance/full_disk.h"

#include "server/idempotency/journal.h"
#include "server/store/disk/disk_space.h"

/* For a checkpoint, a horizon and an audit segment, also while daemons are retrying their own. */
enum { room_bytes = 512 << 10 };

static bool has_room(const struct cleanup_plan *plan)
{
    return disk_has_room(store_warehouse(plan->store), room_bytes);
}

static enum status remove_one(const struct cleanup_plan *plan, struct doomed doomed,
                              doomed_list *removed, struct error *err)
{
    struct store_call delete = {.verb = STORE_DELETE, .location = doomed.location};
    TRY(store_do(plan->store, plan->arena, &delete, err));
    LIST_PUSH(plan->arena, removed, doomed);
    return STATUS_OK;
}

/* The versions below this one are in the stored journal and audit log, and no way back to a lost
 * feature leads through them. */
static enum status first_needed(const struct cleanup_plan *plan, const char *uid,
                                const char *branch, uint64_t *out, struct error *err)
{
    struct journal *journal = journal_new(plan->store, uid, branch, 0);
    enum status status = journal_load(journal, err);
    *out = !journal_is_started(journal)                    ? UINT64_MAX
           : journal_state(journal)->features_lost_at != 0 ? 0
                                                           : journal_reported(journal);
    journal_unref(journal);
    return status;
}

enum status full_disk_make_room(const struct cleanup_plan *plan, const char *uid,
                                doomed_list *versions, doomed_list *files, struct error *err)
{
    /* No commit brings files of these kinds back into use. */
    bool is_full = !has_room(plan);
    for (size_t i = 0; i < plan->files.count && is_full; i++) {
        enum object_kind kind = plan->files.items[i].kind;
        if (kind != OBJECT_STAGED && kind != OBJECT_TRANSACTION)
            continue;
        TRY(remove_one(plan, plan->files.items[i], files, err));
        is_full = !has_room(plan);
    }
    /* A restore of one of these either has read it, and finds all its files, or is refused. */
    for (size_t i = 0; i < plan->inventory.branches.count && is_full; i++) {
        const struct branch_inventory *branch = &plan->inventory.branches.items[i];
        uint64_t end;
        TRY(first_needed(plan, uid, branch->name, &end, err));
        for (size_t j = 0; j < branch->versions.count && is_full; j++) {
            const struct version_entry *entry = &branch->versions.items[j];
            if (entry->version >= end ||
                !horizon_expires(&plan->horizon.branches.items[i], entry->version))
                continue;
            const char *location = path_of_manifest(plan->arena, branch->log.location,
                                                    branch->log.naming, entry->version);
            TRY(remove_one(plan, (struct doomed){location, entry->size, OBJECT_OTHER, NULL},
                           versions, err));
            is_full = !has_room(plan);
        }
    }
    return STATUS_OK;
}
