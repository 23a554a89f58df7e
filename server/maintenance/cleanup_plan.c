#include "server/maintenance/cleanup_plan.h"

#include "core/format/rowset.h"
#include "server/base/system.h"
#include "server/catalog/readers.h"

#include <inttypes.h>
#include <string.h>

enum status cleanup_plan_check_stop(const atomic_bool *stopping, struct error *err)
{
    if (stopping != NULL && atomic_load(stopping))
        return error_set(err, STATUS_BUSY, "the daemon is stopping");
    return STATUS_OK;
}

static enum status add_version(const struct version_log *log, const struct version *read,
                               const struct manifest *earlier, struct references *references,
                               struct error *err)
{
    /* What it needed may now be needed by versions that were not listed. */
    if (read->status == STATUS_VERSION_NOT_FOUND)
        return error_set(err, STATUS_BUSY,
                         "another cleanup has just removed version %" PRIu64 "; try again later",
                         read->number);
    if (read->status != STATUS_OK)
        return error_set(err, read->status, "%s", read->failure);
    struct inputs inputs = {.arena = arena_new()};
    enum status status;
    while ((status = references_add(references, &inputs, log->location, read->manifest, earlier,
                                    err)) == STATUS_NEEDS_INPUTS)
        versions_fetch(log, read->manifest, &inputs);
    arena_free(inputs.arena);
    return status;
}

/* Also gives the time in the last of the versions. */
static enum status add_versions(const struct version_log *log, const u64_list *numbers,
                                const atomic_bool *stopping, struct references *references,
                                int64_t *last_time_ns, struct error *err)
{
    const struct manifest *earlier = NULL;
    enum status status = STATUS_OK;
    for (size_t at = 0; at < numbers->count && status == STATUS_OK;) {
        struct arena *scratch = arena_new();
        size_t count = earlier == NULL ? 1 : MIN(versions_batch_size(earlier), numbers->count - at);
        struct version *read = NEW_ARRAY(scratch, struct version, count);
        for (size_t i = 0; i < count; i++)
            read[i].number = numbers->items[at++];
        versions_read(log, scratch, earlier, read, count);
        status = cleanup_plan_check_stop(stopping, err);
        for (size_t i = 0; i < count && status == STATUS_OK; i++) {
            status = add_version(log, &read[i], earlier, references, err);
            manifest_unref(earlier);
            earlier = manifest_ref(read[i].manifest);
        }
        arena_free(scratch);
    }
    *last_time_ns = earlier == NULL ? INT64_MAX : manifest_time_ns(earlier);
    manifest_unref(earlier);
    return status;
}

enum status cleanup_plan_add_references(const struct version_log *log, const u64_list *numbers,
                                        const atomic_bool *stopping, struct references *references,
                                        struct error *err)
{
    int64_t last_time_ns;
    return add_versions(log, numbers, stopping, references, &last_time_ns, err);
}

static rowset *referenced_positions(const struct cleanup_plan *plan,
                                    const struct branch_inventory *branch)
{
    struct map named = {0};
    for (enum ref_kind kind = REF_TAG; kind <= REF_BRANCH; kind++) {
        for (size_t i = 0; i < plan->inventory.refs[kind].count; i++) {
            struct ref *ref = &plan->inventory.refs[kind].items[i];
            if (inventory_ref_is_on(ref, branch))
                map_put(plan->arena, &named, map_key_u64(&ref->version), ref);
        }
    }
    rowset *positions = rowset_new(plan->arena);
    for (uint32_t i = 0; i < branch->versions.count; i++) {
        if (map_get(&named, map_key_u64(&branch->versions.items[i].version)) != NULL)
            roaring_bitmap_add(positions, i);
    }
    return positions;
}

/* Dooms the branch's expired versions below `oldest_read`, and returns the others. */
static u64_list expire_versions(struct cleanup_plan *plan, const struct branch_inventory *branch,
                                uint64_t oldest_read)
{
    struct arena *arena = plan->arena;
    const version_list *versions = &branch->versions;
    int64_t *written_ns = NEW_ARRAY(arena, int64_t, versions->count);
    for (size_t i = 0; i < versions->count; i++)
        written_ns[i] = versions->items[i].modified_ns;
    size_t expired =
        retention_expired_count(&plan->retention, plan->now_ns, written_ns, versions->count);
    /* Later versions stay too, since whoever asks whether a write landed relies on that order. */
    while (expired > 0 && versions->items[expired - 1].version >= oldest_read)
        expired--;
    const rowset *referenced = referenced_positions(plan, branch);
    const struct branch_horizon *limit = horizon_of_branch(plan->limit, branch->name);

    struct branch_horizon horizon = {.branch = branch->name, .recorded_ns = system_now_ns()};
    u64_list kept = {0};
    for (uint32_t i = 0; i < versions->count; i++) {
        const struct version_entry *entry = &versions->items[i];
        horizon.recorded_ns = MAX(horizon.recorded_ns, entry->modified_ns);
        if (roaring_bitmap_contains(referenced, i))
            LIST_PUSH(arena, &horizon.spared, entry->version);
        if (i >= expired || roaring_bitmap_contains(referenced, i) ||
            (plan->limit != NULL && !horizon_expires(limit, entry->version))) {
            LIST_PUSH(arena, &kept, entry->version);
            continue;
        }
        horizon.first_version = entry->version + 1;
        LIST_PUSH(arena, &plan->versions,
                  (struct doomed){.location = path_of_manifest(arena, branch->log.location,
                                                               branch->log.naming, entry->version),
                                  .size = entry->size,
                                  .kind = OBJECT_OTHER});
    }
    LIST_PUSH(arena, &plan->horizon.branches, horizon);
    plan->kept_versions += kept.count;
    return kept;
}

/* An index or a data file with its sidecars goes as a whole, once all of it is old. */
static enum status doom_files(struct cleanup_plan *plan, const struct branch_inventory *branch,
                              const struct references *needed, struct error *err)
{
    struct arena *arena = plan->arena;
    int64_t before_ns = plan->now_ns - (int64_t)plan->retention.grace_ms * NS_PER_MS;
    if (plan->limit != NULL)
        before_ns = MIN(before_ns, plan->limit->files_before_ns);
    struct map young = {0};
    const char *owner;
    for (size_t i = 0; i < branch->objects.count; i++) {
        const struct store_entry *object = &branch->objects.items[i];
        if (object_classify(arena, object->name, &owner) == OBJECT_DETACHED)
            return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                             "%s is a detached version, and lance-commitd does not know how long "
                             "those are needed",
                             object->name);
        if (object->modified_ns >= before_ns)
            map_put(arena, &young, bytes_of_text(owner), plan);
    }
    for (size_t i = 0; i < branch->objects.count; i++) {
        const struct store_entry *object = &branch->objects.items[i];
        enum object_kind kind = object_classify(arena, object->name, &owner);
        if (kind == OBJECT_OTHER || map_get(&young, bytes_of_text(owner)) != NULL)
            continue;
        if (kind == OBJECT_BLOB && (needed->any_blob || plan->borrowed->any_blob))
            continue;
        const char *whole = arena_printf(arena, "%s/%s", branch->log.location, owner);
        const char *location = arena_printf(arena, "%s/%s", branch->log.location, object->name);
        if (references_has(needed, whole) || references_has(needed, location) ||
            references_has(plan->borrowed, whole))
            continue;
        LIST_PUSH(
            arena, &plan->files,
            (struct doomed){location, object->size, kind, kind == OBJECT_INDEX ? whole : NULL});
        plan->horizon.files_before_ns = MAX(plan->horizon.files_before_ns, object->modified_ns + 1);
    }
    return STATUS_OK;
}

enum status cleanup_plan_make(struct cleanup_plan *plan, struct error *err)
{
    TRY(inventory_take(plan->store, plan->arena, plan->table, true, &plan->inventory, err));
    struct references needed = {.arena = plan->arena};
    plan->head_time_ns = INT64_MAX;
    for (size_t i = 0; i < plan->inventory.branches.count; i++) {
        const struct branch_inventory *branch = &plan->inventory.branches.items[i];
        uint64_t oldest_read = UINT64_MAX;
        if (plan->retention.readers_ms != 0)
            TRY(readers_oldest(plan->store, plan->arena, plan->uid, branch->name,
                               plan->tidies_readers, &oldest_read, err));
        u64_list kept = expire_versions(plan, branch, oldest_read);
        int64_t head_time_ns;
        TRY(add_versions(&branch->log, &kept, plan->stopping, &needed, &head_time_ns, err));
        plan->head_time_ns = MIN(plan->head_time_ns, head_time_ns);
    }
    for (size_t i = 0; i < plan->inventory.branches.count; i++)
        TRY(doom_files(plan, &plan->inventory.branches.items[i], &needed, err));
    return STATUS_OK;
}
