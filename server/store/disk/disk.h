/* The store on a local file system. Any thread. */
#pragma once

#include "server/store/backend.h"

#include <sys/stat.h>

extern const struct store_backend disk_backend;

/* Shared by the disk store's own files. */

/* Starts the names of files that are being written. Listings leave them out. */
#define DISK_TEMPORARY_PREFIX ".commitd-tmp-"

/* Fails the call with what errno says of `action`. */
void disk_fail(struct arena *arena, struct store_call *call, const char *action);
int64_t disk_time_ns(struct timespec time);
uint64_t disk_folder_stamp(int folder_fd);
/* Removes what the task names, and all in it. */
void disk_remove_tree(struct arena *arena, const struct store_task *task);
void disk_list(struct arena *arena, const struct store_task *task);
