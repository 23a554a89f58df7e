#include "server/store/disk/disk_space.h"

#include "core/base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static _Atomic uint64_t refused_bytes;

static bool means_full(int number)
{
    return number == ENOSPC || number == EDQUOT;
}

void disk_note_failed_write(uint64_t bytes)
{
    if (means_full(errno) && bytes > refused_bytes)
        refused_bytes = bytes;
}

/* Free blocks as statvfs counts them say nothing of quotas or inodes, so it tries. */
bool disk_has_room(const char *location, uint64_t bytes)
{
    if (*location != '/')
        return true;
    uint64_t refused = refused_bytes;
    int fd = open(location, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool is_full =
        (fd < 0 || fallocate(fd, 0, 0, (off_t)MAX(bytes, refused)) != 0) && means_full(errno);
    if (fd >= 0)
        close(fd);
    if (!is_full)
        refused_bytes = 0;
    return !is_full;
}
