/* The store on a local file system. Any thread. */
#pragma once

#include "server/store/task.h"

#include <sys/stat.h>

/* Opens a root, made first if `make`. `*resolved` is its path without symbolic links. */
MUST_USE enum status disk_open_root(struct arena *arena, const char *path, bool make, int *fd,
                                    const char **resolved, struct error *err);
/* `gate` is for the last task, or NULL. */
void disk_run(struct arena *arena, const struct store_task *tasks, size_t count,
              const struct store_gate *gate);
/* Removes what the task names, and all in it. */
void disk_remove_tree(struct arena *arena, const struct store_task *task);

/* Shared by the disk store's own files. */

/* Starts the names of files that are being written. Listings leave them out. */
#define DISK_TEMPORARY_PREFIX ".commitd-tmp-"

/* Fails the call with what errno says of `action`. */
void disk_fail(struct arena *arena, struct store_call *call, const char *action);
int64_t disk_time_ns(struct timespec time);
uint64_t disk_folder_stamp(int folder_fd);
void disk_list(struct arena *arena, const struct store_task *task);
