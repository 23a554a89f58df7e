/* Checks locations against the roots, and hands each call to the disk or the S3 store. */
#include "server/store/store.h"

#include "server/store/aws_config.h"
#include "server/store/disk.h"
#include "server/store/s3.h"
#include "server/store/s3_operation.h"
#include "server/system.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

struct root {
    const char *location; /* with no "/" at the end, so empty for the top of the file system */
    const char *alias;    /* as it was given, which may pass through links; or NULL */
    const char *bucket;   /* NULL on disk */
    int fd;
    const char *unwritable; /* why nothing may be written there, or NULL */
};

struct store {
    struct arena *arena;
    LIST(struct root) roots; /* the warehouse comes first */
    struct s3 *s3;           /* NULL unless a root needs it */
    atomic_uint_least64_t call_counts[STORE_LIST + 1];
};

static const char s3_scheme[] = "s3://";

static const char *without_file_scheme(const char *location)
{
    const char *path = text_after(location, "file://");
    return path != NULL && *path == '/' ? path : location;
}

/* What is wrong with a relative path, or NULL. One "/" may end it. */
static const char *path_fault(const char *path)
{
    if (strlen(path) >= PATH_MAX)
        return "the path is too long";
    while (*path != '\0') {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return "the path has an empty, \".\" or \"..\" part";
        if (length > NAME_MAX)
            return "a part of the path is longer than 255 bytes";
        path += length + (path[length] == '/');
    }
    return NULL;
}

static const char *path_under(const char *location, const char *root)
{
    const char *rest = root != NULL ? text_after(location, root) : NULL;
    if (rest == NULL || (*rest != '\0' && *rest != '/'))
        return NULL;
    return rest + (*rest == '/');
}

/* The innermost root that holds the location, and the path from there. */
static const struct root *find_root(const struct store *store, const char *location,
                                    const char **path)
{
    const struct root *best = NULL;
    location = without_file_scheme(location);
    for (size_t i = 0; i < store->roots.count; i++) {
        const struct root *root = &store->roots.items[i];
        const char *rest = path_under(location, root->location);
        rest = rest != NULL ? rest : path_under(location, root->alias);
        if (rest != NULL && (best == NULL || rest > *path)) {
            best = root;
            *path = rest;
        }
    }
    return best;
}

bool store_allows(const struct store *store, const char *location)
{
    const char *path = NULL;
    return find_root(store, location, &path) != NULL && path_fault(path) == NULL;
}

static char *without_end_slashes(struct arena *arena, const char *text)
{
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == '/')
        length--;
    return arena_strndup(arena, text, length);
}

/* Clears the call's results, and either fills in the task or fails the call. */
static bool prepare(const struct store *store, struct arena *arena, struct store_call *call,
                    struct store_task *task)
{
    size_t results_at = offsetof(struct store_call, status);
    memset((char *)call + results_at, 0, sizeof(*call) - results_at);
    const char *path = NULL;
    const struct root *root = find_root(store, call->location, &path);
    const char *fault = root != NULL ? path_fault(path) : NULL;
    if (root == NULL) {
        call_fail(arena, call, STATUS_FORBIDDEN, "it is outside the warehouse and allowed roots");
    } else if (fault != NULL) {
        call_fail(arena, call, STATUS_INVALID, "%s", fault);
    } else if (call_writes(call) && root->unwritable != NULL) {
        call_fail(arena, call, STATUS_FORBIDDEN, "%s", root->unwritable);
    } else if (call_writes(call) && *path == '\0') {
        call_fail(arena, call, STATUS_FORBIDDEN, "a root itself cannot be changed");
    } else {
        if (root->bucket != NULL) {
            path = path_under(call->location + strlen(s3_scheme), root->bucket);
            call->stamp = 0;
        }
        path = text_ends_with(path, "/") ? without_end_slashes(arena, path) : path;
        *task = (struct store_task){call, root->fd, root->bucket, path};
    }
    return call->status == STATUS_OK;
}

/* `gate` is for the last call, which is then on disk as all the others are; or NULL. */
static void run(struct store *store, struct arena *arena, struct store_call *calls, size_t count,
                const struct store_gate *gate)
{
    /* Disk tasks fill the array from the front and S3 tasks from the back. */
    struct store_task *tasks = NEW_ARRAY(arena, struct store_task, count);
    size_t on_disk = 0, on_s3 = 0;
    for (size_t i = 0; i < count; i++) {
        struct store_task task;
        if (!prepare(store, arena, &calls[i], &task))
            continue;
        atomic_fetch_add_explicit(&store->call_counts[calls[i].verb], 1, memory_order_relaxed);
        tasks[task.bucket == NULL ? on_disk++ : count - ++on_s3] = task;
    }
    disk_run(arena, tasks, on_disk,
             gate != NULL && calls[count - 1].status == STATUS_OK ? gate : NULL);
    if (on_s3 > 0)
        s3_run(store->s3, arena, tasks + count - on_s3, on_s3);
    for (size_t i = 0; i < count; i++) {
        if (calls[i].status != STATUS_OK)
            calls[i].stamp = 0;
    }
}

void store_run(struct store *store, struct arena *arena, struct store_call *calls, size_t count)
{
    run(store, arena, calls, count, NULL);
}

void store_run_then_create(struct store *store, struct arena *arena, struct store_call *calls,
                           size_t count, int64_t until_ns)
{
    struct store_gate gate = {calls, count - 1, until_ns};
    bool on_disk = true;
    for (size_t i = 0; i < count; i++)
        on_disk &= text_after(calls[i].location, s3_scheme) == NULL;
    if (on_disk) {
        run(store, arena, calls, count, &gate);
        return;
    }
    store_run(store, arena, calls, gate.count);
    if (gate_admits(arena, &gate, &calls[gate.count]))
        store_run(store, arena, &calls[gate.count], 1);
}

enum status store_call_status(const struct store_call *call, struct error *err)
{
    if (call->status == STATUS_OK)
        return STATUS_OK;
    return error_set(err, call->status, "%s: %s", call->location, call->failure);
}

enum status store_do(struct store *store, struct arena *arena, struct store_call *call,
                     struct error *err)
{
    store_run(store, arena, call, 1);
    return store_call_status(call, err);
}

static enum status remove_objects(struct store *store, const char *folder, struct error *err)
{
    enum status status = STATUS_OK;
    for (bool more = true; more && status == STATUS_OK;) {
        struct arena *arena = arena_new();
        struct store_call list = {
            .verb = STORE_LIST, .location = folder, .recursive = true, .limit = 1000};
        status = store_do(store, arena, &list, err);
        size_t count = status == STATUS_OK ? list.entries.count : 0;
        struct store_call *calls = NEW_ARRAY(arena, struct store_call, count);
        for (size_t i = 0; i < count; i++) {
            calls[i].verb = STORE_DELETE;
            calls[i].location = arena_printf(arena, "%s/%s", folder, list.entries.items[i].name);
        }
        store_run(store, arena, calls, count);
        for (size_t i = 0; i < count && status == STATUS_OK; i++)
            status = store_call_status(&calls[i], err);
        more = list.more;
        arena_free(arena);
    }
    return status;
}

enum status store_remove_tree(struct store *store, const char *location, struct error *err)
{
    struct arena *arena = arena_new();
    struct store_call call = {.verb = STORE_DELETE, .location = location};
    struct store_task task = {0};
    if (prepare(store, arena, &call, &task) && task.bucket == NULL)
        disk_remove_tree(arena, &task);
    enum status status = task.bucket != NULL
                             ? remove_objects(store, without_end_slashes(arena, location), err)
                             : store_call_status(&call, err);
    arena_free(arena);
    return status;
}

static enum status add_root(struct store *store, const char *given, bool make, struct error *err)
{
    struct arena *arena = store->arena;
    const char *path = without_file_scheme(given);
    LIST_PUSH(arena, &store->roots, (struct root){.fd = -1});
    struct root *root = &store->roots.items[store->roots.count - 1];
    const char *bucket = text_after(given, s3_scheme);
    if (bucket != NULL) {
        root->location = without_end_slashes(arena, given);
        root->bucket = arena_strndup(arena, bucket, strcspn(bucket, "/"));
        if (aws_word(root->bucket) == NULL ||
            path_fault(root->location + strlen(s3_scheme)) != NULL)
            return error_set(err, STATUS_INVALID, "%s: expected s3://bucket/prefix", given);
        return STATUS_OK;
    }
    if (*path == '\0' || strstr(path, "://") != NULL)
        return error_set(err, STATUS_INVALID, "\"%s\": expected a directory or s3://bucket/prefix",
                         given);
    const char *resolved = NULL;
    TRY(disk_open_root(arena, path, make, &root->fd, &resolved, err));
    root->location = without_end_slashes(arena, resolved);
    root->alias = *path == '/' ? without_end_slashes(arena, path) : NULL;
    return STATUS_OK;
}

/* Every commit rests on create-if-absent, and some stores ignore the condition without a word. */
static enum status prove_create_if_absent(struct store *store, const char *root, struct error *err)
{
    struct arena *arena = store->arena;
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    struct bytes content = bytes_of_text("first");
    struct store_call call = {
        .verb = STORE_CREATE,
        .location = arena_printf(arena, "%s/.commitd-probe-%s", root, uuid_format(arena, unique)),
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

static enum status check_s3_root(struct store *store, size_t index,
                                 const struct store_settings *settings, struct error *err)
{
    struct root *root = &store->roots.items[index];
    if (store->s3 == NULL)
        TRY(s3_open(store->arena, settings, &store->s3, err));
    struct store_call list = {.verb = STORE_LIST, .location = root->location, .limit = 1};
    TRY(store_do(store, store->arena, &list, err));
    /* One endpoint serves all buckets, so the warehouse's proof stands for the rest. */
    if (settings->read_only || (index > 0 && store->roots.items[0].bucket != NULL))
        return STATUS_OK;
    enum status status = prove_create_if_absent(store, root->location, err);
    if (status == STATUS_OK || index == 0)
        return status;
    root->unwritable = arena_strdup(store->arena, err->message);
    return STATUS_OK;
}

static enum status open_roots(struct store *store, const struct store_settings *settings,
                              struct error *err)
{
    TRY(add_root(store, settings->warehouse, !settings->read_only, err));
    for (size_t i = 0; i < settings->root_count; i++)
        TRY(add_root(store, settings->roots[i], false, err));
    for (size_t i = 0; i < store->roots.count; i++) {
        if (settings->read_only)
            store->roots.items[i].unwritable = "the warehouse was opened read-only";
        if (store->roots.items[i].bucket != NULL)
            TRY(check_s3_root(store, i, settings, err));
    }
    return STATUS_OK;
}

enum status store_open(const struct store_settings *settings, struct store **out, struct error *err)
{
    struct arena *arena = arena_new();
    struct store *store = NEW(arena, struct store);
    store->arena = arena;
    enum status status = open_roots(store, settings, err);
    if (status == STATUS_OK)
        *out = store;
    else
        store_close(store);
    return status;
}

void store_close(struct store *store)
{
    if (store == NULL)
        return;
    for (size_t i = 0; i < store->roots.count; i++) {
        if (store->roots.items[i].fd >= 0)
            close(store->roots.items[i].fd);
    }
    arena_free(store->arena);
}

const char *store_warehouse(const struct store *store)
{
    return store->roots.items[0].location;
}

text_list store_client_options(const struct store *store, struct arena *arena, const char *location)
{
    const char *path = NULL;
    const struct root *root = find_root(store, location, &path);
    if (root == NULL || root->bucket == NULL)
        return (text_list){0};
    return s3_client_options(store->s3, arena, root->bucket);
}

uint64_t store_call_count(const struct store *store, enum store_verb verb)
{
    return atomic_load_explicit(&store->call_counts[verb], memory_order_relaxed);
}
