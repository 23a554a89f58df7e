/* The calls that make files durable. Each returns what its system call does. Any thread. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum { disk_syncs_max = 32 };

/* From now on the calls below do nothing, in the whole process. It is for a warehouse that is
 * thrown away. Call it before any other thread starts. */
void disk_skip_syncs(void);

int disk_sync(int fd);
int disk_sync_data(int fd);
/* The same for up to disk_syncs_max files, which then share the device's flushes and the journal's
 * commits. Each of `errnos` becomes 0, or the cause of that file's failure. */
void disk_sync_data_of_all(const int *fds, int *errnos, size_t count);
/* Only a hint: starts writing this range to the device. A length of 0 reaches to the end. */
void disk_start_write_back(int fd, off_t offset, off_t length);
/* Only a hint: drops a file that has been synced from the page cache. */
void disk_uncache(int fd);
