#include "server/store/disk/disk_sync.h"

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

static bool skipping;

void disk_skip_syncs(void)
{
    skipping = true;
}

int disk_sync(int fd)
{
    return skipping ? 0 : fsync(fd);
}

int disk_sync_data(int fd)
{
    return skipping ? 0 : fdatasync(fd);
}

void disk_start_write_back(int fd, off_t offset, off_t length)
{
    if (!skipping)
        (void)sync_file_range(fd, offset, length, SYNC_FILE_RANGE_WRITE);
}

void disk_uncache(int fd)
{
    /* On pages that were not synced, this would start the write-back. */
    if (!skipping)
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}
