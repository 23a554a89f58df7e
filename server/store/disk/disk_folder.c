/* Folders on disk: stamps, listing and removal. */
#include "server/store/disk/beneath.h"
#include "server/store/disk/disk.h"
#include "server/store/disk/disk_sync.h"
#include "server/store/disk/disk_watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { depth_max = 64, removal_passes_max = 8, watched_entries_min = 64 };

uint64_t disk_folder_stamp(int folder_fd)
{
    struct stat info;
    if (fstat(folder_fd, &info) != 0)
        return 0;
    uint64_t watched = disk_watch_stamp(&info);
    /* A file system that keeps whole seconds would hide far too much. */
    if (watched != 0 || info.st_ctim.tv_nsec == 0)
        return watched;
    uint64_t facts[] = {info.st_dev, info.st_ino, info.st_nlink, (uint64_t)info.st_size,
                        (uint64_t)disk_time_ns(info.st_ctim)};
    return bytes_hash((struct bytes){(const uint8_t *)facts, sizeof(facts)});
}

typedef bool visit_function(void *context, int folder_fd, const char *name, bool is_folder);

/* Calls `visit` on each name until it fails, then closes `fd`. False comes with errno. */
static bool visit_folder(int fd, visit_function *visit, void *context)
{
    DIR *folder = fdopendir(fd);
    bool ok = folder != NULL;
    while (ok) {
        errno = 0;
        const struct dirent *found = readdir(folder);
        if (found == NULL) {
            ok = errno == 0;
            break;
        }
        if (text_equal(found->d_name, ".") || text_equal(found->d_name, ".."))
            continue;
        struct stat info;
        bool is_folder =
            found->d_type == DT_DIR ||
            (found->d_type == DT_UNKNOWN &&
             fstatat(fd, found->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode));
        ok = visit(context, fd, found->d_name, is_folder);
    }
    int cause = errno;
    if (folder != NULL)
        closedir(folder);
    else
        close(fd);
    errno = cause;
    return ok;
}

/* A folder that has vanished meanwhile counts as empty. */
static bool visit_child(int folder_fd, const char *name, unsigned depth, visit_function *visit,
                        void *context)
{
    errno = ENAMETOOLONG;
    int fd = depth < depth_max ? beneath_open(folder_fd, name, O_RDONLY | O_DIRECTORY) : -1;
    return fd < 0 ? errno == ENOENT : visit_folder(fd, visit, context);
}

struct listing {
    struct arena *arena;
    struct store_call *call;
    const char *prefix; /* NULL at the top */
    unsigned depth;
};

static bool list_name(void *context, int folder_fd, const char *name, bool is_folder)
{
    const struct listing *listing = context;
    struct store_call *call = listing->call;
    bool is_temporary = text_after(name, DISK_TEMPORARY_PREFIX) != NULL;
    if (is_temporary != call->temporaries && (is_temporary || !is_folder))
        return true;
    struct store_entry entry = {.is_folder = is_folder};
    entry.name = listing->prefix == NULL
                     ? arena_strdup(listing->arena, name)
                     : arena_printf(listing->arena, "%s/%s", listing->prefix, name);
    if (is_folder && call->recursive) {
        struct listing inner = {listing->arena, call, entry.name, listing->depth + 1};
        return visit_child(folder_fd, name, inner.depth, list_name, &inner);
    }
    if (!call_wants_entry(call, &entry))
        return true;
    if (call->details && !is_folder) {
        struct stat info;
        if (fstatat(folder_fd, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            return errno == ENOENT;
        entry.size = (uint64_t)info.st_size;
        entry.modified_ns = disk_time_ns(info.st_mtim);
    }
    LIST_PUSH(listing->arena, &call->entries, entry);
    return true;
}

static void watch_folder(const struct store_task *task)
{
    int fd = beneath_open(task->root_fd, task->path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return;
    disk_watch_start(fd, task->call->stamp_suffix);
    close(fd);
}

void disk_list(struct arena *arena, const struct store_task *task)
{
    struct store_call *call = task->call;
    uint64_t known = call->stamp;
    call->stamp = 0;
    int fd = beneath_open(task->root_fd, task->path, O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            disk_fail(arena, call, "open the folder");
        return;
    }
    /* Taken first, so that a change during the listing shows next time. */
    uint64_t stamp = call->recursive ? 0 : disk_folder_stamp(fd);
    if (stamp != 0 && stamp == known) {
        call->unchanged = true;
        close(fd);
    } else if (visit_folder(fd, list_name, &(struct listing){.arena = arena, .call = call})) {
        if (known != 0 && call->stamp_suffix != NULL && call->entries.count >= watched_entries_min)
            watch_folder(task);
        call_finish_listing(call);
    } else {
        disk_fail(arena, call, "list the folder");
        return;
    }
    call->stamp = stamp;
}

static bool remove_name(void *context, int folder_fd, const char *name, bool is_folder)
{
    if (!is_folder)
        return unlinkat(folder_fd, name, 0) == 0 || errno == ENOENT;
    unsigned depth = *(const unsigned *)context + 1;
    /* Writers may still be adding files. */
    for (unsigned pass = 0; pass < removal_passes_max; pass++) {
        if (!visit_child(folder_fd, name, depth, remove_name, &depth))
            return false;
        if (unlinkat(folder_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return true;
        if (errno != ENOTEMPTY)
            return false;
    }
    return false;
}

void disk_remove_tree(struct arena *arena, const struct store_task *task)
{
    const char *slash = strrchr(task->path, '/');
    const char *parent = arena_strndup(arena, task->path, slash ? (size_t)(slash - task->path) : 0);
    int fd = beneath_open(task->root_fd, parent, O_RDONLY | O_DIRECTORY);
    unsigned depth = 0;
    bool ok = fd >= 0 && remove_name(&depth, fd, slash ? slash + 1 : task->path, true) &&
              disk_sync(fd) == 0;
    if (!ok && errno != ENOENT && errno != ENOTDIR)
        disk_fail(arena, task->call, "remove the folder");
    if (fd >= 0)
        close(fd);
}
