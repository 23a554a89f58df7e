#include "server/store/disk/disk_watch.h"

#include "core/base/bytes.h"

#include <errno.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { watches_max = 256, zfs_magic = 0x2fc12fc1 };

struct watch {
    uint64_t stamp; /* 0 while the place is free */
    dev_t device;
    ino_t inode;
    int descriptor;
    const char *suffix;
};

/* The kernel allows a user few inotify instances, so the process has one. */
static struct {
    pthread_mutex_t lock;
    _Atomic int fd;
    struct watch all[watches_max];
    size_t next;
    uint64_t last_stamp;
} watches = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};

/* Elsewhere, other machines may change a folder without this kernel's knowing. */
static bool is_local(int fd)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     zfs_magic};
    struct statfs system;
    bool known = fstatfs(fd, &system) == 0;
    for (size_t i = 0; known && i < ARRAY_LEN(kinds); i++) {
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    }
    return false;
}

static void take_event(const struct inotify_event *event)
{
    bool missed_some = (event->mask & IN_Q_OVERFLOW) != 0;
    for (struct watch *watch = watches.all; watch < watches.all + watches_max; watch++) {
        if (watch->stamp == 0 || (watch->descriptor != event->wd && !missed_some))
            continue;
        /* The folder may be gone, and its inode another's. */
        if (missed_some || (event->mask & IN_IGNORED) != 0) {
            (void)inotify_rm_watch(watches.fd, watch->descriptor);
            watch->stamp = 0;
        } else if (event->len > 0 && text_ends_with(event->name, watch->suffix)) {
            watch->stamp = ++watches.last_stamp;
        }
    }
}

/* A change is in the queue by the time its system call returns. */
static void take_events(void)
{
    alignas(struct inotify_event) char buffer[4096];
    ssize_t length;
    while ((length = read(watches.fd, buffer, sizeof(buffer))) > 0) {
        for (const char *at = buffer; at < buffer + length;) {
            const struct inotify_event *event = (const void *)at;
            take_event(event);
            at += sizeof(*event) + event->len;
        }
    }
    if (length == 0 || errno != EAGAIN)
        take_event(&(struct inotify_event){.mask = IN_Q_OVERFLOW});
}

static struct watch *find(const struct stat *folder)
{
    take_events();
    for (struct watch *watch = watches.all; watch < watches.all + watches_max; watch++) {
        if (watch->stamp != 0 && watch->device == folder->st_dev && watch->inode == folder->st_ino)
            return watch;
    }
    return NULL;
}

static void add(int folder_fd, const struct stat *folder, const char *suffix)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", folder_fd);
    int descriptor = inotify_add_watch(watches.fd, path, IN_CREATE | IN_DELETE | IN_MOVE);
    if (descriptor < 0)
        return;
    struct watch *oldest = &watches.all[watches.next++ % watches_max];
    if (oldest->stamp != 0)
        (void)inotify_rm_watch(watches.fd, oldest->descriptor);
    *oldest =
        (struct watch){++watches.last_stamp, folder->st_dev, folder->st_ino, descriptor, suffix};
}

void disk_watch_start(int folder_fd, const char *suffix)
{
    struct stat folder;
    if (!is_local(folder_fd) || fstat(folder_fd, &folder) != 0)
        return;
    pthread_mutex_lock(&watches.lock);
    if (watches.fd < 0)
        watches.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watches.fd >= 0 && find(&folder) == NULL)
        add(folder_fd, &folder, suffix);
    pthread_mutex_unlock(&watches.lock);
}

uint64_t disk_watch_stamp(const struct stat *folder)
{
    if (watches.fd < 0)
        return 0;
    pthread_mutex_lock(&watches.lock);
    const struct watch *watch = find(folder);
    uint64_t stamp = watch != NULL ? watch->stamp : 0;
    pthread_mutex_unlock(&watches.lock);
    return stamp;
}
