#include "server/commit/repair.h"

#include "server/base/log.h"
#include "server/base/system.h"

#include <inttypes.h>

enum { damaged_versions_max = 16, clock_grain_s = 2 };

static enum status renumber(struct arena *arena, const struct manifest *manifest, uint64_t version,
                            const struct manifest **out, struct error *err)
{
    Pb__Manifest *header = CLONE(arena, manifest->header);
    header->version = version;
    struct manifest_parts parts = {.header = header,
                                   .indices = manifest->indices,
                                   .dictionaries = manifest->dictionaries,
                                   .base = &manifest->fragments,
                                   .edits = &(edit_list){0}};
    TRY(manifest_build(arena, &parts, NULL, out, &(bytes_list){0}, err));
    manifest_give(arena, *out);
    return STATUS_OK;
}

enum status repair_stand_in_for_head(struct group *group, struct error *err)
{
    struct snapshot *snapshot = &group->snapshot;
    const struct commit_request *request = group->count == 1 ? &group->jobs[0]->request : NULL;
    if (request == NULL || request->operation != OPERATION_RESTORE || snapshot->binding == NULL)
        return err->status;
    struct error damage = *err;
    struct version_log log = snapshot_log(group->context->store, snapshot);
    version_list newest;
    TRY(versions_list_before(&log, group->arena, UINT64_MAX, damaged_versions_max + 1, &newest,
                             err));
    struct version good = {.status = STATUS_DAMAGED};
    size_t tried = 0;
    while (tried < newest.count && good.status == STATUS_DAMAGED) {
        if (versions_read_one(&log, group->arena, NULL, newest.items[tried++].version, &good,
                              err) == STATUS_UNAVAILABLE)
            return err->status;
    }
    /* If the newest can be read, the damage is elsewhere. */
    if (good.status != STATUS_OK || tried == 1 ||
        request->transaction->restore->version > good.number)
        return error_copy(err, &damage);

    uint64_t number = newest.items[0].version;
    struct store_call stat = {.verb = STORE_STAT,
                              .location =
                                  path_of_manifest(group->arena, log.location, log.naming, number)};
    TRY(store_do(log.store, group->arena, &stat, err));
    snapshot_set_head(snapshot, good.manifest, good.tag);
    TRY(follower_follow(group->follower, group->context, snapshot, err));
    const struct manifest *stand_in;
    TRY(renumber(group->arena, good.manifest, number, &stand_in, err));
    snapshot_set_head(snapshot, stand_in, stat.tag);
    group->stand_in = stand_in;
    return STATUS_OK;
}

bool repair_suspects_horizon(const struct group *group)
{
    bool refused_a_file = false;
    for (size_t i = 0; i < group->count; i++)
        refused_a_file |= group->jobs[i]->error.status == STATUS_FILE_MISMATCH;
    return refused_a_file && group->snapshot.binding->cleanup.horizon.files_before_ns != 0;
}

/* A failure in either step leaves the refusal as it is, and the next commit tries again. */
bool repair_stop_cleanups(struct group *group, struct stored_horizon *lowered)
{
    int64_t now_ns;
    struct error ignored;
    if (horizons_read_clock(group->context->store, group->arena, group->snapshot.binding->entry.uid,
                            &now_ns, lowered, &ignored) != STATUS_OK ||
        lowered->horizon.files_before_ns <= now_ns + (int64_t)clock_grain_s * NS_PER_SECOND ||
        horizons_write(group->context->store, group->arena, group->snapshot.binding->entry.uid,
                       lowered, &ignored) != STATUS_OK)
        return false;
    log_line(LOG_LEVEL_WARN, NULL,
             "cleanup's horizon for \"%s\" is %" PRId64
             " seconds ahead of the store's clock, and is put back",
             group->context->id->text, (lowered->horizon.files_before_ns - now_ns) / NS_PER_SECOND);
    lowered->horizon.files_before_ns = MAX(now_ns - HORIZON_OLD_FILE_NS, 0);
    return true;
}

void repair_lower_horizon(struct group *group, struct stored_horizon *lowered)
{
    struct error err;
    if (horizons_write(group->context->store, group->arena, group->snapshot.binding->entry.uid,
                       lowered, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the horizon of \"%s\" stays: %s", group->context->id->text,
                 err.message);
}
