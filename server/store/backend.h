/* The method table behind a store. store.c checks each location against the roots, and hands the
 * call to the backend of its root. Methods may be called from any thread once the store is open. */
#pragma once

#include "server/store/task.h"

struct store_backend {
    const char *scheme; /* how its locations start, such as "s3://"; "" for paths */

    /* Makes what all the backend's roots share, which lives and closes with `arena`. May be NULL.
     */
    enum status (*open)(struct arena *arena, const struct store_settings *settings, void **state,
                        struct error *err);
    /* Fills in the root from the location as the operator gave it. `make` allows creating it. */
    enum status (*open_root)(struct arena *arena, const char *given, bool make,
                             struct store_root *root, struct error *err);
    /* Tests what commits will rely on, once every root is open. May be NULL. */
    enum status (*probe_root)(struct store *store, struct arena *arena,
                              const struct store_settings *settings, struct store_root *root,
                              struct error *err);
    /* Runs the tasks, in parallel and in no order. */
    void (*run)(void *state, struct arena *arena, const struct store_task *tasks, size_t count);

    /* Each of the rest may be NULL. */

    /* Runs the tasks, of which the last takes effect only if the gate admits it. Without this
     * method the store makes two calls of `run`. */
    void (*run_gated)(struct arena *arena, const struct store_task *tasks, size_t count,
                      const struct store_gate *gate);
    /* Removes what the task names, and all in it. Without it the store lists and deletes. */
    void (*remove_tree)(struct arena *arena, const struct store_task *task);
    /* As store_client_options. */
    text_list (*client_options)(void *state, struct arena *arena, const struct store_root *root);
    /* As store_issue_keys, for the roots that have `issues_keys`. */
    enum status (*issue_keys)(void *state, struct arena *arena, const struct store_scope *scope,
                              struct store_keys *out, struct error *err);
};
