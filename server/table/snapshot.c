#include "server/table/snapshot.h"

#include "server/catalog/refs.h"
#include "server/policy/policies.h"

#include <stdio.h>

/* Newest first under V2 names, but staged manifests lie in between. */
enum { first_page_entries = 8, next_page_entries = 1000, attempts_max = 8 };

struct snapshot snapshot_copy(const struct snapshot *snapshot)
{
    if (snapshot->binding != NULL)
        shared_ref(snapshot->binding->shared);
    manifest_ref(snapshot->head);
    return *snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (snapshot->binding != NULL)
        shared_unref(snapshot->binding->shared);
    manifest_unref(snapshot->head);
    *snapshot = (struct snapshot){0};
}

struct version_log snapshot_log(struct store *store, const struct snapshot *snapshot)
{
    return (struct version_log){store, snapshot->binding->location, snapshot->naming};
}

struct landing_reader snapshot_landing_reader(struct store *store, struct arena *arena,
                                              const struct snapshot *snapshot, const char *branch)
{
    return (struct landing_reader){.arena = arena,
                                   .log = snapshot_log(store, snapshot),
                                   .table = snapshot->binding->entry.location,
                                   .branch = branch};
}

void snapshot_set_head(struct snapshot *snapshot, const struct manifest *head, const char *tag)
{
    manifest_ref(head);
    manifest_unref(snapshot->head);
    snapshot->head = head;
    snprintf(snapshot->head_tag, sizeof(snapshot->head_tag), "%s", tag);
}

/* Works in `scratch` and copies what is kept, so that a cached table takes little memory. */
static enum status bind(struct store *store, const struct object_id *id, const char *branch,
                        struct arena *scratch, struct binding *binding, struct error *err)
{
    struct arena *arena = binding->shared->arena;
    struct table_entry entry;
    text_list watches = {0};
    TRY(catalog_resolve(store, scratch, id, &entry, &watches, err));
    TRY(policies_resolve(store, scratch, id, &entry, &binding->policy, &watches, err));
    TRY(horizons_read(store, scratch, entry.uid, &binding->cleanup, &watches, err));
    binding->entry = entry;
    binding->entry.location = arena_strdup(arena, entry.location);
    binding->entry.uid = arena_strdup(arena, entry.uid);
    binding->location = refs_branch_location(arena, binding->entry.location, branch);
    for (size_t i = 0; i < watches.count; i++)
        LIST_PUSH(arena, &binding->watches, arena_strdup(arena, watches.items[i]));
    return STATUS_OK;
}

static enum status rebind(struct store *store, const struct object_id *id, const char *branch,
                          struct snapshot *snapshot, struct error *err)
{
    struct shared_arena *shared = shared_new();
    struct arena *scratch = arena_new();
    struct binding *binding = NEW(shared->arena, struct binding);
    binding->shared = shared;
    enum status status = bind(store, id, branch, scratch, binding, err);
    if (binding->policy != NULL || binding->cleanup.generation != 0)
        arena_adopt(shared->arena, scratch);
    else
        arena_free(scratch);
    if (status != STATUS_OK) {
        shared_unref(shared);
        return status;
    }
    if (snapshot->binding != NULL && text_equal(snapshot->binding->location, binding->location))
        shared_unref(snapshot->binding->shared);
    else
        snapshot_release(snapshot);
    snapshot->binding = binding;
    snapshot->naming = snapshot->naming != 0 ? snapshot->naming : NAMING_V2;
    return STATUS_OK;
}

/* The calls are the listing, the head, the name after it, then the watches. A folder's stamp is
 * too coarse to go without the third; where there are no stamps the listing says it all. */
struct probe snapshot_probe(struct arena *arena, const struct snapshot *snapshot)
{
    const struct binding *binding = snapshot->binding;
    struct probe probe = {NEW_ARRAY(arena, struct store_call, 4 + binding->watches.count), 0};
    probe.calls[probe.count++] = (struct store_call){
        .verb = STORE_LIST,
        .location = arena_printf(arena, "%s/_versions", binding->location),
        .limit = snapshot->naming == NAMING_V2 ? first_page_entries : 0,
        .stamp = snapshot->head != NULL ? snapshot->stamp : 0,
        .stamp_suffix = ".manifest",
    };
    for (uint64_t ahead = 0; snapshot->head != NULL && ahead <= (snapshot->stamp != 0); ahead++)
        probe.calls[probe.count++] = (struct store_call){
            .verb = STORE_STAT,
            .location = path_of_manifest(arena, binding->location, snapshot->naming,
                                         snapshot->head->version + ahead)};
    for (size_t i = 0; i < binding->watches.count; i++)
        probe.calls[probe.count++] =
            (struct store_call){.verb = STORE_STAT, .location = binding->watches.items[i]};
    return probe;
}

static bool head_stands(const struct snapshot *snapshot, const struct probe *probe)
{
    const struct store_call *head = &probe->calls[1];
    return snapshot->head != NULL && head->status == STATUS_OK &&
           text_after(head->tag, snapshot->head_tag);
}

/* 0 if there is none. */
static uint64_t newest_of(const version_list *versions)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < versions->count; i++)
        newest = MAX(newest, versions->items[i].version);
    return newest;
}

/* A version that the listing lacks was created after it, and was the head when it was created. */
bool snapshot_probe_vouches(struct arena *arena, const struct probe *probe,
                            const struct snapshot *earlier, const struct snapshot *later)
{
    const struct store_call *list = &probe->calls[0];
    /* A folder that has a stamp needs its own listing, to learn the stamp. */
    if (later->binding != earlier->binding || later->head == NULL || list->status != STATUS_OK ||
        list->stamp != 0 || !head_stands(earlier, probe))
        return false;
    for (size_t i = probe->count - earlier->binding->watches.count; i < probe->count; i++) {
        if (probe->calls[i].status != STATUS_NOT_FOUND)
            return false;
    }
    enum manifest_naming naming = earlier->naming;
    version_list versions = {0};
    struct error ignored; /* the next probe will say what is wrong */
    if (versions_in_listing(arena, list, &naming, &versions, &ignored) != STATUS_OK ||
        naming != earlier->naming || (list->more && naming != NAMING_V2))
        return false;
    uint64_t newest = newest_of(&versions);
    return newest >= earlier->head->version && newest <= later->head->version;
}

/* The newest version in a listing, reading on as far as that takes; 0 if there is none. */
static enum status find_newest(struct store *store, struct arena *arena, struct snapshot *snapshot,
                               struct store_call list, uint64_t *newest, struct error *err)
{
    *newest = 0;
    snapshot->stamp = list.stamp;
    for (version_list versions = {0};;) {
        TRY(versions_in_listing(arena, &list, &snapshot->naming, &versions, err));
        *newest = newest_of(&versions);
        if (!list.more || (*newest != 0 && snapshot->naming == NAMING_V2))
            return STATUS_OK;
        if (list.entries.count > 0)
            list.after = list.entries.items[list.entries.count - 1].name;
        list.limit = *newest != 0 ? 0 : next_page_entries;
        list.stamp = 0;
        TRY(store_do(store, arena, &list, err));
    }
}

/* Takes the answers to a probe. Leaves `*is_settled` false if another probe is needed. */
static enum status conclude(struct store *store, struct arena *arena, const struct object_id *id,
                            const char *branch, struct snapshot *snapshot,
                            const struct probe *probe, bool *is_settled, struct error *err)
{
    size_t first_watch = probe->count - snapshot->binding->watches.count;
    for (size_t i = first_watch; i < probe->count; i++) {
        if (probe->calls[i].status == STATUS_OK)
            return rebind(store, id, branch, snapshot, err);
    }
    for (size_t i = 0; i < probe->count; i++) {
        if (probe->calls[i].status != STATUS_NOT_FOUND)
            TRY(store_call_status(&probe->calls[i], err));
    }
    const struct store_call *list = &probe->calls[0];
    bool stands = head_stands(snapshot, probe);
    if (list->unchanged) {
        *is_settled = stands && probe->calls[2].status == STATUS_NOT_FOUND;
        snapshot->stamp = *is_settled ? snapshot->stamp : 0;
        return STATUS_OK;
    }

    uint64_t newest;
    TRY(find_newest(store, arena, snapshot, *list, &newest, err));
    if (newest == 0)
        snapshot_set_head(snapshot, NULL, "");
    *is_settled = newest == 0 || (stands && newest == snapshot->head->version);
    if (*is_settled)
        return STATUS_OK;
    struct version version;
    struct version_log log = snapshot_log(store, snapshot);
    enum status status = versions_read_one(&log, arena, snapshot->head, newest, &version, err);
    *is_settled = status == STATUS_OK;
    if (*is_settled)
        snapshot_set_head(snapshot, version.manifest, version.tag);
    else
        snapshot->stamp = 0;
    if (status == STATUS_DAMAGED)
        return error_set(err, status,
                         "%.800s; to go on, put the file back or restore an earlier version",
                         version.failure);
    return status == STATUS_VERSION_NOT_FOUND ? STATUS_OK : status;
}

enum status snapshot_refresh(struct store *store, const struct object_id *id, const char *branch,
                             struct snapshot *snapshot, const struct probe *probe,
                             struct error *err)
{
    if (snapshot->binding == NULL)
        TRY(rebind(store, id, branch, snapshot, err));
    enum status status = STATUS_OK;
    bool is_settled = false;
    for (int attempt = 0; status == STATUS_OK && !is_settled && attempt < attempts_max; attempt++) {
        struct arena *arena = arena_new();
        struct probe own;
        if (attempt > 0 || probe == NULL) {
            own = snapshot_probe(arena, snapshot);
            store_run(store, arena, own.calls, own.count);
        } else {
            own = *probe;
        }
        status = conclude(store, arena, id, branch, snapshot, &own, &is_settled, err);
        arena_free(arena);
    }
    if (is_settled)
        return STATUS_OK;
    snapshot->stamp = 0;
    TRY(status);
    return error_set(err, STATUS_UNAVAILABLE,
                     "the newest version of \"%s\" keeps changing or cannot be read", id->text);
}
