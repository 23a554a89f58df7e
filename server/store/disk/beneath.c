#include "server/store/disk/beneath.h"

#include "server/store/disk/disk_sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { safe_flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY };

/* A link where a folder should be is reported as ENOTDIR, which would read as "missing". */
static int open_name(int folder_fd, const char *name, int flags)
{
    int fd = openat(folder_fd, name, flags | safe_flags);
    if (fd < 0 && errno == ENOTDIR) {
        struct stat info;
        bool is_link =
            fstatat(folder_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode);
        errno = is_link ? ELOOP : ENOTDIR;
    }
    return fd;
}

static int open_or_make_name(int folder_fd, const char *name, int flags)
{
    int fd = open_name(folder_fd, name, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    /* Sync even if another thread made it: that one may not have got so far. */
    if ((mkdirat(folder_fd, name, 0777) != 0 && errno != EEXIST) || disk_sync(folder_fd) != 0)
        return -1;
    return open_name(folder_fd, name, flags);
}

static int walk(int root_fd, const char *path, int flags, int (*step)(int, const char *, int))
{
    for (int folder_fd = root_fd;;) {
        size_t length = strcspn(path, "/");
        bool last = path[length] == '\0';
        char name[NAME_MAX + 1];
        int fd = -1;
        errno = ENAMETOOLONG;
        if (length < sizeof(name)) {
            memcpy(name, path, length);
            name[length] = '\0';
            fd = step(folder_fd, length > 0 ? name : ".", last ? flags : O_RDONLY | O_DIRECTORY);
        }
        int cause = errno;
        if (folder_fd != root_fd)
            close(folder_fd);
        errno = cause;
        if (fd < 0 || last)
            return fd;
        folder_fd = fd;
        path += length + 1;
    }
}

int beneath_open(int root_fd, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | safe_flags) & ~(unsigned)O_NOFOLLOW,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, root_fd, *path != '\0' ? path : ".", &how, sizeof(how));
    /* Kernels before 5.6 and some container filters lack the call; EAGAIN is a racing rename. */
    if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
        return walk(root_fd, path, flags, open_name);
    return fd;
}

int beneath_make_folder(int root_fd, const char *path)
{
    int fd = beneath_open(root_fd, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && errno == ENOENT)
        return walk(root_fd, path, O_RDONLY | O_DIRECTORY, open_or_make_name);
    return fd;
}
