#include "server/table/versions.h"

#include "core/history/transaction.h"
#include "server/base/budget.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { batch_bytes = 16 << 20, batch_size_max = 64, list_slack = 16 };
enum {
    expected_bytes_min = 256 << 10, /* a manifest's size is not known until it has been read */
    bytes_per_file_byte = 3,        /* the file, and the parsed manifest */
};

static struct budget budget = BUDGET_INITIALIZER(SIZE_MAX);

void versions_set_budget(size_t bytes)
{
    budget.bytes_max = bytes;
}

void versions_charge(struct arena *arena, size_t bytes)
{
    budget_charge(&budget, arena, arena, bytes);
}

size_t versions_budget(void)
{
    return budget.bytes_max;
}

static int compare_versions(const void *a, const void *b)
{
    return compare_u64(&((const struct version_entry *)a)->version,
                       &((const struct version_entry *)b)->version);
}

enum status versions_in_listing(struct arena *arena, const struct store_call *list,
                                enum manifest_naming *naming, version_list *versions,
                                struct error *err)
{
    for (size_t i = 0; i < list->entries.count; i++) {
        const struct store_entry *found = &list->entries.items[i];
        struct version_entry entry = {0, found->size, found->modified_ns};
        enum manifest_naming scheme;
        if (found->is_folder || !path_parse_manifest_name(found->name, &entry.version, &scheme))
            continue;
        if (versions->count > 0 && scheme != *naming)
            return error_set(err, STATUS_DAMAGED,
                             "%s mixes both schemes of manifest names, which Lance cannot open",
                             list->location);
        *naming = scheme;
        LIST_PUSH(arena, versions, entry);
    }
    return STATUS_OK;
}

enum status versions_list(struct version_log *log, struct arena *arena, bool details,
                          version_list *out, struct error *err)
{
    struct store_call list = {.verb = STORE_LIST,
                              .location = arena_printf(arena, "%s/_versions", log->location),
                              .details = details};
    TRY(store_do(log->store, arena, &list, err));
    *out = (version_list){0};
    TRY(versions_in_listing(arena, &list, &log->naming, out, err));
    if (out->count > 0)
        qsort(out->items, out->count, sizeof(*out->items), compare_versions);
    return STATUS_OK;
}

enum status versions_list_before(struct version_log *log, struct arena *arena, uint64_t before,
                                 size_t limit, version_list *out, struct error *err)
{
    *out = (version_list){0};
    if (log->naming == NAMING_V1) {
        version_list all;
        TRY(versions_list(log, arena, false, &all, err));
        for (size_t i = all.count; i > 0 && out->count < limit; i--) {
            if (all.items[i - 1].version < before)
                LIST_PUSH(arena, out, all.items[i - 1]);
        }
        return STATUS_OK;
    }
    struct store_call list = {.verb = STORE_LIST,
                              .location = arena_printf(arena, "%s/_versions", log->location),
                              .after =
                                  strrchr(path_of_manifest(arena, "", NAMING_V2, before), '/') + 1,
                              .limit = limit + list_slack};
    do {
        TRY(store_do(log->store, arena, &list, err));
        for (size_t i = 0; i < list.entries.count && out->count < limit; i++) {
            struct version_entry entry = {0};
            enum manifest_naming naming;
            list.after = list.entries.items[i].name;
            if (path_parse_manifest_name(list.after, &entry.version, &naming) &&
                naming == NAMING_V2)
                LIST_PUSH(arena, out, entry);
        }
    } while (list.more && out->count < limit);
    return STATUS_OK;
}

size_t versions_batch_size(const struct manifest *like)
{
    size_t fitting = like == NULL ? batch_size_max : batch_bytes / like->file_size;
    return MIN(MAX(fitting, 1), batch_size_max);
}

static void take_transaction(struct arena *arena, struct version *version, struct bytes encoded)
{
    Pb__Transaction *transaction;
    struct error ignored;
    if (transaction_unpack(arena, encoded, &transaction, &ignored) == STATUS_OK)
        version->transaction = transaction;
}

static enum status take_manifest(struct arena *arena, const struct manifest *like,
                                 struct version *version, const struct store_call *get,
                                 struct bytes *transaction, struct error *err)
{
    if (get->status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_VERSION_NOT_FOUND,
                         "version %" PRIu64 " does not exist, or has been cleaned up",
                         version->number);
    TRY(store_call_status(get, err));
    const struct manifest *manifest;
    if (manifest_parse(get->content, like, &manifest, transaction, err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "version %" PRIu64 " (%s)", version->number,
                          get->location);
    manifest_give(arena, manifest);
    versions_charge(arena, manifest_memory(manifest, like));
    if (manifest->version != version->number)
        return error_set(err, STATUS_DAMAGED,
                         "%s is named for version %" PRIu64 ", but says version %" PRIu64,
                         get->location, version->number, manifest->version);
    version->manifest = manifest;
    version->tag = arena_strdup(arena, get->tag);
    version->modified_ns = get->modified_ns;
    return STATUS_OK;
}

static void fail(struct arena *arena, struct version *version, const struct error *err)
{
    version->status = err->status;
    version->failure = arena_strdup(arena, err->message);
}

static bool reserve(struct arena *owner, struct arena *scratch, struct store_call *gets,
                    size_t count, uint64_t file_bytes)
{
    if (budget_reserve(&budget, owner, scratch, count * file_bytes * bytes_per_file_byte))
        return true;
    for (size_t i = 0; i < count; i++) {
        gets[i].status = STATUS_UNAVAILABLE;
        gets[i].failure = "the manifests that are being read fill the memory that --max-buffered "
                          "allows; try again";
    }
    return false;
}

/* A manifest that is much larger than `usual_bytes` is measured, and then read by itself. */
static void get_within_budget(struct store *store, struct arena *owner, struct arena *scratch,
                              struct store_call *gets, size_t count, uint64_t usual_bytes)
{
    if (!reserve(owner, scratch, gets, count, usual_bytes))
        return;
    store_run(store, scratch, gets, count);
    for (struct store_call *get = gets; get < gets + count; get++) {
        if (get->status != STATUS_TOO_LARGE)
            continue;
        struct store_call stat = {.verb = STORE_STAT, .location = get->location};
        store_run(store, scratch, &stat, 1);
        get->bytes_max = manifest_bytes_max;
        if (reserve(owner, scratch, get, 1, MIN(stat.size, manifest_bytes_max)))
            store_run(store, scratch, get, 1);
    }
}

void versions_read(const struct version_log *log, struct arena *arena, const struct manifest *like,
                   struct version *versions, size_t count)
{
    struct arena *scratch = arena_new();
    uint64_t expected = MAX(like == NULL ? 0 : 2 * like->file_size, expected_bytes_min);
    struct store_call *gets = NEW_ARRAY(scratch, struct store_call, count);
    for (size_t i = 0; i < count; i++) {
        versions[i] = (struct version){.number = versions[i].number,
                                       .make_durable = versions[i].make_durable};
        gets[i] = (struct store_call){
            .verb = STORE_GET,
            .location = path_of_manifest(scratch, log->location, log->naming, versions[i].number),
            .bytes_max = MIN(expected, manifest_bytes_max),
            .make_durable = versions[i].make_durable};
    }
    get_within_budget(log->store, arena, scratch, gets, count, like == NULL ? 0 : like->file_size);

    struct error err;
    LIST(struct store_call) files = {0};
    LIST(struct version *) owners = {0};
    for (size_t i = 0; i < count; i++) {
        struct bytes inlined;
        if (take_manifest(arena, like, &versions[i], &gets[i], &inlined, &err) != STATUS_OK) {
            fail(arena, &versions[i], &err);
            continue;
        }
        like = versions[i].manifest;
        const char *name = like->header->transaction_file;
        if (inlined.len > 0)
            take_transaction(arena, &versions[i], inlined);
        if (versions[i].transaction == NULL && path_is_plain(name)) {
            const char *location =
                arena_printf(scratch, "%s/_transactions/%s", log->location, name);
            LIST_PUSH(scratch, &files,
                      (struct store_call){.verb = STORE_GET,
                                          .location = location,
                                          .bytes_max = manifest_bytes_max});
            LIST_PUSH(scratch, &owners, &versions[i]);
        }
    }
    if (files.count > 0)
        store_run(log->store, scratch, files.items, files.count);
    for (size_t i = 0; i < files.count; i++) {
        enum status status = store_call_status(&files.items[i], &err);
        if (status == STATUS_OK)
            take_transaction(arena, owners.items[i], files.items[i].content);
        else if (status == STATUS_UNAVAILABLE)
            fail(arena, owners.items[i], &err);
    }
    arena_free(scratch);
}

enum status versions_read_one(const struct version_log *log, struct arena *arena,
                              const struct manifest *like, uint64_t number, struct version *out,
                              struct error *err)
{
    *out = (struct version){.number = number};
    versions_read(log, arena, like, out, 1);
    return out->status == STATUS_OK ? STATUS_OK : error_set(err, out->status, "%s", out->failure);
}
