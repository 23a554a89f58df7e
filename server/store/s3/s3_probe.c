/* The probes, in order, and what a failure means:
 *
 *   list the root                 the bucket, the region, the keys or the clock is wrong
 *   create an object twice        the store would lose commits
 *   list objects just written     if they come in another order, listings allow for that; if some
 *                                 never come, the store would hide the newest version
 *   read a missing object         a 403 in place of 404 means that a permission is missing
 *   use vended keys               the role lacks a permission, or the store ignores the policy
 *
 * A store that is opened read-only is not written to, and nor is a root beside a warehouse on S3.
 * There a 403 for the missing object is only a warning: the keys may rightly be limited to the
 * tables' own folders. */
#include "server/store/s3/s3_probe.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/store/backend.h"
#include "server/store/s3/s3_batch.h"
#include "server/store/s3/s3_operation.h"
#include "server/store/s3/s3_vending.h"

#include <string.h>

/* In key order. The first three sort the other way round as names of folders. */
static const char *const sample[] = {"a-b/", "a.b/", "a/", "b", "c", "d", "e"};
enum { sample_count = ARRAY_LEN(sample), listing_count = sample_count + 1 };

static const char *scratch_name(struct arena *arena, const char *root)
{
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    return arena_printf(arena, "%s/.commitd-probe-%s", root, uuid_format(arena, unique));
}

/* Every commit rests on create-if-absent, and some stores ignore the condition without a word. */
static enum status prove_create_if_absent(struct store *store, struct arena *arena,
                                          const char *root, struct error *err)
{
    struct bytes content = bytes_of_text("first");
    struct store_call call = {.verb = STORE_CREATE,
                              .location = scratch_name(arena, root),
                              .parts = &content,
                              .part_count = 1};
    TRY(store_do(store, arena, &call, err));

    content = bytes_of_text("second");
    enum status status = STATUS_EXISTS;
    bool proven = false;
    /* A try that failed in some other way and was read back has shown nothing. */
    for (int tries = 0; tries < 5 && status == STATUS_EXISTS && !proven; tries++) {
        status = store_do(store, arena, &call, err);
        proven = status == STATUS_EXISTS && text_equal(call.failure, s3_condition_failed);
    }
    call.verb = STORE_DELETE;
    store_run(store, arena, &call, 1);
    if (status != STATUS_OK && status != STATUS_EXISTS)
        return status;
    return proven ? STATUS_OK
                  : error_set(err, STATUS_UNSUPPORTED,
                              "%s: the store does not honour create-if-absent (If-None-Match: *), "
                              "so writers would overwrite each other's commits",
                              root);
}

/* Whether the sample's first entry, its first two and so on, and the rest after its first and its
 * second, all come as they should. A store with no order passes once in 5,040 times, and is then
 * found out by its first page that is not sorted. */
static enum status lists_sample(struct store *store, struct arena *arena, const char *folder,
                                bool *out, struct error *err)
{
    struct store_call calls[listing_count];
    size_t first[listing_count] = {[sample_count - 1] = 1, [sample_count] = 2};
    for (size_t i = 0; i < listing_count; i++)
        calls[i] = (struct store_call){.verb = STORE_LIST,
                                       .location = folder,
                                       .after = first[i] > 0 ? sample[first[i] - 1] : NULL,
                                       .limit = first[i] > 0 ? 0 : i + 1};
    store_run(store, arena, calls, listing_count);
    *out = true;
    for (size_t i = 0; i < listing_count; i++) {
        TRY(store_call_status(&calls[i], err));
        *out &= calls[i].entries.count == (first[i] > 0 ? sample_count - first[i] : i + 1);
        for (size_t j = 0; *out && j < calls[i].entries.count; j++) {
            const struct store_entry *entry = &calls[i].entries.items[j];
            *out = text_equal(arena_printf(arena, "%s%s", entry->name, entry->is_folder ? "/" : ""),
                              sample[first[i] + j]);
        }
    }
    return STATUS_OK;
}

/* Settles on the cheapest way of listing that gives the right answers. */
static enum status choose_order(struct store *store, struct arena *arena, const char *folder,
                                struct s3_dialect *dialect, bool *right, struct error *err)
{
    *right = false;
    for (enum listing_order order = ORDER_OF_KEYS; order <= ORDER_NONE && !*right; order++) {
        if (dialect->order != ORDER_NONE)
            dialect->order = order;
        TRY(lists_sample(store, arena, folder, right, err));
    }
    return STATUS_OK;
}

static enum status prove_listing(struct store *store, struct arena *arena,
                                 const struct store_root *root, struct error *err)
{
    struct s3_dialect *dialect = &((struct s3 *)root->state)->dialect;
    const char *folder = scratch_name(arena, root->location);
    struct bytes content = bytes_of_text("probe");
    struct store_call calls[sample_count];
    for (size_t i = 0; i < sample_count; i++) {
        const char *name = sample[(i * 3 + 2) % sample_count]; /* a store may list by age */
        calls[i] =
            (struct store_call){.verb = STORE_CREATE,
                                .location = arena_printf(arena, "%s/%s%s", folder, name,
                                                         text_ends_with(name, "/") ? "x" : ""),
                                .parts = &content,
                                .part_count = 1};
    }
    store_run(store, arena, calls, sample_count);
    enum status status = STATUS_OK;
    for (size_t i = 0; i < sample_count; i++) {
        if (status == STATUS_OK)
            status = store_call_status(&calls[i], err);
        calls[i].verb = STORE_DELETE;
    }
    bool right = false;
    if (status == STATUS_OK)
        status = choose_order(store, arena, folder, dialect, &right, err);
    store_run(store, arena, calls, sample_count);
    TRY(status);
    if (!right)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s: the store's listings leave out objects that were just written, so "
                         "the newest version of a table could be missed",
                         root->location);
    if (dialect->order == ORDER_NONE)
        log_line(LOG_LEVEL_WARN, NULL,
                 "%s: the store lists in no order, so each request reads whole folders, and slows "
                 "down as a table gains versions",
                 root->location);
    return STATUS_OK;
}

static enum status prove_absence(struct store *store, struct arena *arena, const char *root,
                                 struct error *err)
{
    struct store_call call = {.verb = STORE_GET, .location = scratch_name(arena, root)};
    enum status status = store_do(store, arena, &call, err);
    if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        return STATUS_OK;
    if (text_after(call.failure, s3_access_denied) == NULL)
        return status;
    return error_set(err, STATUS_FORBIDDEN,
                     "%s: the store answers 403, not 404, for an object that is missing; allow "
                     "s3:ListBucket for every prefix below this one, as well as s3:GetObject",
                     root);
}

/* An STS that ignored the session policy would give every caller all that the role may do. */
static enum status prove_vending(struct arena *arena, const struct store_root *root,
                                 struct error *err)
{
    const char *table = arena_printf(arena, "%s.lance", scratch_name(arena, root->location));
    struct store_keys keys;
    TRY(s3_issue_keys(root->state, arena, &(struct store_scope){.table = table, .may_write = true},
                      &keys, err));
    const char *path = strchr(text_after(table, root->backend->scheme), '/') + 1;
    struct store_call own = {.verb = STORE_LIST, .limit = 1}, other = own;
    struct store_task tasks[] = {
        {.call = &own, .bucket = root->bucket, .path = path},
        {.call = &other, .bucket = root->bucket, .path = arena_printf(arena, "%s2", path)}};
    s3_batch_run_as(root->state, arena, &(struct aws_keys){keys.id, keys.secret, keys.token}, tasks,
                    ARRAY_LEN(tasks));
    if (own.status != STATUS_OK)
        return error_set(err, own.status, "the role's keys cannot list a table in %s: %s",
                         root->location, own.failure);
    if (other.status == STATUS_OK)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the store ignores session policies, so keys for one table would reach "
                         "the others");
    if (text_after(other.failure, s3_access_denied) == NULL)
        return error_set(err, other.status, "%s", other.failure);
    return STATUS_OK;
}

enum status s3_probe_root(struct store *store, struct arena *arena,
                          const struct store_settings *settings, struct store_root *root,
                          struct error *err)
{
    struct store_call list = {.verb = STORE_LIST, .location = root->location, .limit = 1};
    TRY(store_do(store, arena, &list, err));
    const char *warehouse = store_warehouse(store);
    bool is_warehouse = root->location == warehouse;
    /* One endpoint serves all buckets, so the warehouse's proofs stand for the rest. */
    bool writes = !settings->read_only &&
                  (is_warehouse || text_after(warehouse, root->backend->scheme) == NULL);
    enum status status =
        writes ? prove_create_if_absent(store, arena, root->location, err) : STATUS_OK;
    if (writes && status == STATUS_OK)
        status = prove_listing(store, arena, root, err);
    if (status == STATUS_OK)
        status = prove_absence(store, arena, root->location, err);
    if (status != STATUS_OK && !writes) {
        log_line(LOG_LEVEL_WARN, NULL, "%s", err->message);
        status = STATUS_OK;
    }
    if (status != STATUS_OK && is_warehouse)
        return status;
    if (status != STATUS_OK)
        root->unwritable = arena_strdup(arena, err->message);
    root->issues_keys = settings->s3_vend_role != NULL;
    if (root->issues_keys && prove_vending(arena, root, err) != STATUS_OK)
        return error_wrap(err, err->status, "--s3-vend-role");
    return STATUS_OK;
}
