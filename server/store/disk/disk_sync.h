/* The calls that make files durable. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { disk_syncs_max = 128 };

/* From now on the calls below do nothing, in the whole process. It is for a warehouse that is
 * thrown away. Call it before any other thread starts. */
void disk_skip_syncs(void);
bool disk_skips_syncs(void);

/* As fsync and fdatasync. */
int disk_sync(int fd);
int disk_sync_data(int fd);

struct disk_sync {
    int fd;
    bool data_only;
    int *failure; /* becomes the errno if the sync fails */
};

/* Runs up to disk_syncs_max in no order, so that they share the device's flushes and the journal's
 * commits. */
void disk_sync_all(const struct disk_sync *syncs, size_t count);

/* Only a hint: starts writing this range to the device. A length of 0 reaches to the end. */
void disk_start_write_back(int fd, off_t offset, off_t length);
/* Only a hint: drops a file that has been synced from the page cache. */
void disk_uncache(int fd);
