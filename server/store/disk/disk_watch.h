/* Stamps for large folders in which others make and remove files that are of no interest. The
 * kernel reports each change, so that such files need not cost a listing. Any thread. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* From now on, if it can, stamps the folder by the names that end in `suffix`, which must last. */
void disk_watch_start(int folder_fd, const char *suffix);
/* 0 unless the folder is watched. */
uint64_t disk_watch_stamp(const struct stat *folder);
