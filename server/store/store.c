/* Checks locations against the roots, and hands each call to its root's backend. */
#include "server/store/store.h"

#include "server/base/system.h"
#include "server/store/disk/disk.h"
#include "server/store/s3/s3.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

struct store {
    struct arena *arena;
    LIST(struct store_root) roots; /* the warehouse comes first */
    atomic_uint_least64_t call_counts[STORE_LIST + 1];
};

static const char *without_file_scheme(const char *location)
{
    const char *path = text_after(location, "file://");
    return path != NULL && *path == '/' ? path : location;
}

static const char *path_under(const char *location, const char *root)
{
    const char *rest = root != NULL ? text_after(location, root) : NULL;
    if (rest == NULL || (*rest != '\0' && *rest != '/'))
        return NULL;
    return rest + (*rest == '/');
}

/* The innermost root that holds the location, and the path from there. */
static const struct store_root *find_root(const struct store *store, const char *location,
                                          const char **path)
{
    const struct store_root *best = NULL;
    location = without_file_scheme(location);
    for (size_t i = 0; i < store->roots.count; i++) {
        const struct store_root *root = &store->roots.items[i];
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

/* Clears the call's results. Either fills in the task and returns its root, or fails the call. */
static const struct store_root *prepare(const struct store *store, struct arena *arena,
                                        struct store_call *call, struct store_task *task)
{
    size_t results_at = offsetof(struct store_call, status);
    memset((char *)call + results_at, 0, sizeof(*call) - results_at);
    const char *path = NULL;
    const struct store_root *root = find_root(store, call->location, &path);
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
            path = path_under(call->location + strlen(root->backend->scheme), root->bucket);
            call->stamp = 0;
        }
        path = text_ends_with(path, "/") ? path_without_end_slashes(arena, path) : path;
        *task = (struct store_task){call, root->fd, root->bucket, path};
        return root;
    }
    return NULL;
}

/* Runs the tasks that share the first one's backend, and clears their `roots`. `gate` is for the
 * last task, or NULL. */
static void run_on(struct store *store, struct arena *arena, const struct store_root **roots,
                   const struct store_task *prepared, size_t count, const struct store_gate *gate)
{
    const struct store_root *first = roots[0];
    assert(first != NULL);
    struct store_task *tasks = NEW_ARRAY(arena, struct store_task, count);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        if (roots[i] == NULL || roots[i]->backend != first->backend)
            continue;
        atomic_fetch_add_explicit(&store->call_counts[prepared[i].call->verb], 1,
                                  memory_order_relaxed);
        tasks[taken++] = prepared[i];
        roots[i] = NULL;
    }
    if (gate != NULL)
        first->backend->run_gated(arena, tasks, taken, gate);
    else
        first->backend->run(first->state, arena, tasks, taken);
}

static void run(struct store *store, struct arena *arena, struct store_call *calls, size_t count,
                const struct store_gate *gate)
{
    struct store_task *tasks = NEW_ARRAY(arena, struct store_task, count);
    const struct store_root **roots = NEW_ARRAY(arena, const struct store_root *, count);
    for (size_t i = 0; i < count; i++)
        roots[i] = prepare(store, arena, &calls[i], &tasks[i]);
    if (gate != NULL && roots[count - 1] == NULL)
        gate = NULL;
    for (size_t i = 0; i < count; i++) {
        if (roots[i] != NULL)
            run_on(store, arena, roots + i, tasks + i, count - i, gate);
    }
    for (size_t i = 0; i < count; i++) {
        if (calls[i].status != STATUS_OK)
            calls[i].stamp = 0;
    }
}

void store_run(struct store *store, struct arena *arena, struct store_call *calls, size_t count)
{
    run(store, arena, calls, count, NULL);
}

/* Whether one backend has all the calls, and can hold the last one back by itself. */
static bool can_gate(const struct store *store, const struct store_call *calls, size_t count)
{
    const struct store_backend *backend = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *path = NULL;
        const struct store_root *root = find_root(store, calls[i].location, &path);
        if (root == NULL || (backend != NULL && root->backend != backend))
            return false;
        backend = root->backend;
    }
    return backend != NULL && backend->run_gated != NULL;
}

static bool all_may_trail(const struct store_call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!calls[i].may_trail)
            return false;
    }
    return true;
}

bool store_run_then_create(struct store *store, struct arena *arena, struct store_call *calls,
                           size_t count, int64_t until_ns)
{
    assert(count > 0 && calls[count - 1].verb == STORE_CREATE);
    struct store_gate gate = {calls, count - 1, until_ns};
    if (can_gate(store, calls, count)) {
        run(store, arena, calls, count, &gate);
        return false;
    }
    if (all_may_trail(calls, gate.count) && system_monotonic_ns() < until_ns) {
        store_run(store, arena, calls, count);
        return true;
    }
    store_run(store, arena, calls, gate.count);
    if (gate_admits(arena, &gate, &calls[gate.count]))
        store_run(store, arena, &calls[gate.count], 1);
    return false;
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
    const struct store_root *root = prepare(store, arena, &call, &task);
    bool by_objects = root != NULL && root->backend->remove_tree == NULL;
    if (root != NULL && !by_objects)
        root->backend->remove_tree(arena, &task);
    enum status status = by_objects
                             ? remove_objects(store, path_without_end_slashes(arena, location), err)
                             : store_call_status(&call, err);
    arena_free(arena);
    return status;
}

static enum status add_root(struct store *store, const struct store_settings *settings,
                            const char *given, bool make, struct error *err)
{
    struct store_root root = {.backend = settings->backend, .state = settings->backend_state};
    if (root.backend == NULL)
        root.backend = text_after(given, s3_backend.scheme) != NULL ? &s3_backend : &disk_backend;
    TRY(root.backend->open_root(store->arena, without_file_scheme(given), make, &root, err));
    for (size_t i = 0; i < store->roots.count; i++) {
        if (store->roots.items[i].backend == root.backend)
            root.state = store->roots.items[i].state;
    }
    if (root.state == NULL && root.backend->open != NULL)
        TRY(root.backend->open(store->arena, settings, &root.state, err));
    if (settings->read_only)
        root.unwritable = "the warehouse was opened read-only";
    LIST_PUSH(store->arena, &store->roots, root);
    return STATUS_OK;
}

static enum status open_roots(struct store *store, const struct store_settings *settings,
                              struct error *err)
{
    TRY(add_root(store, settings, settings->warehouse, !settings->read_only, err));
    for (size_t i = 0; i < settings->root_count; i++)
        TRY(add_root(store, settings, settings->roots[i], false, err));
    bool issues_keys = false;
    for (size_t i = 0; i < store->roots.count; i++) {
        struct store_root *root = &store->roots.items[i];
        if (root->backend->probe_root != NULL)
            TRY(root->backend->probe_root(store, store->arena, settings, root, err));
        issues_keys |= root->issues_keys;
    }
    if (settings->s3_vend_role != NULL && !issues_keys)
        return error_set(err, STATUS_INVALID, "--s3-vend-role needs a warehouse or a root on S3");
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
    if (store != NULL)
        arena_free(store->arena);
}

const char *store_warehouse(const struct store *store)
{
    return store->roots.items[0].location;
}

text_list store_client_options(const struct store *store, struct arena *arena, const char *location)
{
    const char *path = NULL;
    const struct store_root *root = find_root(store, location, &path);
    if (root == NULL || root->backend->client_options == NULL)
        return (text_list){0};
    return root->backend->client_options(root->state, arena, root);
}

bool store_issues_keys(const struct store *store, const char *location)
{
    const char *path = NULL;
    const struct store_root *root = find_root(store, location, &path);
    return root != NULL && root->issues_keys && path_fault(path) == NULL;
}

enum status store_issue_keys(struct store *store, struct arena *arena,
                             const struct store_scope *scope, struct store_keys *out,
                             struct error *err)
{
    assert(store_issues_keys(store, scope->table));
    const char *path = NULL;
    const struct store_root *root = find_root(store, scope->table, &path);
    return root->backend->issue_keys(root->state, arena, scope, out, err);
}

uint64_t store_call_count(const struct store *store, enum store_verb verb)
{
    return atomic_load_explicit(&store->call_counts[verb], memory_order_relaxed);
}
