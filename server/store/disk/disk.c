/* A batch goes through its steps together, so that its files reach the disk together:
 *
 *   1. read, or write into a file that has no name yet;
 *   2. sync the files, and the folders of those that have their names, all at once;
 *   3. give the new files their names, which is when readers first see them, whole;
 *   4. sync those names, all at once.
 *
 * A failure before step 3 has changed nothing. After it, the outcome is unknown. An unreferenced
 * file has its name from step 1 on, and loses it if it fails. A file behind a gate shares steps 1
 * and 2, and takes the others after the rest have. */
#include "server/store/disk/disk.h"

#include "server/base/descriptors.h"
#include "server/base/system.h"
#include "server/store/disk/beneath.h"
#include "server/store/disk/disk_space.h"
#include "server/store/disk/disk_sync.h"
#include "server/store/disk/disk_write.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A longer batch is run in pieces. */
    open_files_max = disk_syncs_max / 2, /* each may have a folder of its own */
    descriptors_per_file = 2,            /* the file and its folder */
    descriptors_per_batch = 4,           /* for walking down to a folder */
    /* Too short for another process to publish two versions and clean the first one up. */
    stamp_window_ns = NS_PER_MS,
    /* A large table's manifests, each soon outdated, would crowd all else out of the page cache. */
    uncached_bytes_min = 1 << 20,
};

struct folder {
    int root_fd, fd;
    const char *path;
    bool is_listed; /* among the syncs at hand */
    int sync_errno;
};

struct file {
    struct store_call *call;
    struct folder *folder; /* set if it is to be synced */
    const char *name;
    int fd;                /* open while it is to be synced, else -1 */
    const char *temporary; /* its name until it is published, if it has one */
    int sync_errno;
    bool in_place; /* it was created under its own name */
};

struct batch {
    struct arena *arena;
    struct file files[open_files_max];
    struct folder folders[open_files_max];
    size_t folder_count;
};

int64_t disk_time_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static const char *describe_errno(struct arena *arena, int number)
{
    char buffer[128];
    return arena_strdup(arena, strerror_r(number, buffer, sizeof(buffer)));
}

void disk_fail(struct arena *arena, struct store_call *call, const char *action)
{
    int cause = errno;
    bool reads = call->verb == STORE_GET || call->verb == STORE_STAT;
    if (cause == ELOOP)
        call_fail(arena, call, STATUS_FORBIDDEN, "symbolic links are not followed");
    else if (reads && (cause == ENOENT || cause == ENOTDIR || cause == ENXIO))
        call_fail(arena, call, STATUS_NOT_FOUND, "no such file");
    else if (cause == ENOTDIR || cause == EISDIR)
        call_fail(arena, call, STATUS_DAMAGED, "cannot %s: %s", action,
                  describe_errno(arena, cause));
    else
        call_fail(arena, call, STATUS_UNAVAILABLE, "cannot %s: %s", action,
                  describe_errno(arena, cause));
}

static void describe_file(struct arena *arena, struct store_call *call, const struct stat *info)
{
    call->size = (uint64_t)info->st_size;
    call->modified_ns = disk_time_ns(info->st_mtim);
    call->tag = arena_printf(arena, "%" PRIx64 "-%" PRIx64 "-%" PRIx64, (uint64_t)info->st_ino,
                             (uint64_t)call->modified_ns, call->size);
}

/* Sets the file's folder and name. False comes with errno. */
static bool find_folder(struct batch *batch, struct file *file, const struct store_task *task,
                        bool make)
{
    const char *slash = strrchr(task->path, '/');
    file->name = slash != NULL ? slash + 1 : task->path;
    const char *path =
        arena_strndup(batch->arena, task->path, slash != NULL ? (size_t)(slash - task->path) : 0);
    for (size_t i = 0; i < batch->folder_count; i++) {
        struct folder *folder = &batch->folders[i];
        if (folder->root_fd == task->root_fd && text_equal(folder->path, path)) {
            file->folder = folder;
            return true;
        }
    }
    int fd = make ? beneath_make_folder(task->root_fd, path)
                  : beneath_open(task->root_fd, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return false;
    file->folder = &batch->folders[batch->folder_count++];
    *file->folder = (struct folder){.root_fd = task->root_fd, .fd = fd, .path = path};
    return true;
}

static bool read_range(struct arena *arena, int fd, uint64_t start, size_t length,
                       struct bytes *out)
{
    uint8_t *data = arena_reserve(arena, length);
    for (size_t filled = 0; filled < length;) {
        ssize_t got = pread(fd, data + filled, length - filled, (off_t)(start + filled));
        if (got == 0)
            errno = ENODATA; /* it shrank under us */
        if (got <= 0 && errno != EINTR)
            return false;
        filled += (size_t)MAX(got, 0);
    }
    *out = (struct bytes){data, length};
    return true;
}

static void read_content(struct arena *arena, struct store_call *call, int fd)
{
    uint64_t length = call->tail > 0 ? MIN(call->tail, call->size) : call->size;
    /* A new access time would be one more write for the file's sync. Only its owner may ask. */
    (void)fcntl(fd, F_SETFL, O_NOATIME);
    if (call->bytes_max > 0 && length > call->bytes_max)
        call_fail(arena, call, STATUS_TOO_LARGE, "it has %" PRIu64 " bytes; the limit is %" PRIu64,
                  length, call->bytes_max);
    else if (!read_range(arena, fd, call->size - length, length, &call->content))
        disk_fail(arena, call, "read the file");
}

static void start_read(struct batch *batch, struct file *file, const struct store_task *task)
{
    struct store_call *call = task->call;
    struct stat info;
    int fd = beneath_open(task->root_fd, task->path, O_RDONLY);
    if (fd < 0 || fstat(fd, &info) != 0) {
        disk_fail(batch->arena, call, "open the file");
    } else if (!S_ISREG(info.st_mode)) {
        call_fail(batch->arena, call, STATUS_NOT_FOUND, "not a regular file");
    } else {
        describe_file(batch->arena, call, &info);
        call->needs_sync = !call->make_durable && !disk_skips_syncs();
        if (call->verb == STORE_GET)
            read_content(batch->arena, call, fd);
    }
    if (call->status == STATUS_OK && call->make_durable) {
        if (find_folder(batch, file, task, false)) {
            file->fd = fd;
            return;
        }
        disk_fail(batch->arena, call, "open the folder");
    }
    if (fd >= 0)
        close(fd);
}

/* Without a name, a crash leaves nothing behind. Linking such a file takes /proc. */
static int open_unnamed(int folder_fd)
{
    static _Atomic int proc_state; /* 1 if mounted, -1 if not */
    if (proc_state == 0)
        proc_state = access("/proc/self/fd", X_OK) == 0 ? 1 : -1;
    return proc_state > 0 ? openat(folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
}

/* Changes a name in the file's folder, and moves the call's stamp past that change. */
static int change_name(const struct file *file, int (*change)(const struct file *))
{
    struct store_call *call = file->call;
    int64_t started_ns = system_monotonic_ns();
    bool held = call->stamp != 0 && call->stamp == disk_folder_stamp(file->folder->fd);
    int result = change(file);
    call->stamp = held && result >= 0 ? disk_folder_stamp(file->folder->fd) : 0;
    /* Had we been paused, the new stamp could cover other writers' changes too. */
    if (system_monotonic_ns() - started_ns >= stamp_window_ns)
        call->stamp = 0;
    return result;
}

static int make_temporary(const struct file *file)
{
    return openat(file->folder->fd, file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

static int remove_temporary(const struct file *file)
{
    return unlinkat(file->folder->fd, file->temporary, 0) != 0 && errno != ENOENT ? -1 : 0;
}

static int open_temporary(struct arena *arena, struct file *file)
{
    uint8_t unique[16];
    system_random(unique, sizeof(unique));
    file->temporary = arena_printf(arena, DISK_TEMPORARY_PREFIX "%s",
                                   bytes_hex(arena, (struct bytes){unique, sizeof(unique)}));
    return change_name(file, make_temporary);
}

static void start_write(struct batch *batch, struct file *file, const struct store_task *task)
{
    struct store_call *call = task->call;
    if (!find_folder(batch, file, task, true)) {
        disk_fail(batch->arena, call, "make the folder");
        return;
    }
    if (call->verb == STORE_CREATE && call->unreferenced)
        file->fd =
            openat(file->folder->fd, file->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    file->in_place = file->fd >= 0;
    if (call->verb == STORE_CREATE && file->fd < 0)
        file->fd = open_unnamed(file->folder->fd);
    if (file->fd < 0)
        file->fd = open_temporary(batch->arena, file);
    if (file->fd < 0 || !disk_write(file->fd, call->parts, call->part_count)) {
        disk_note_failed_write(call_content_size(call));
        disk_fail(batch->arena, call, "write the file");
    }
}

static void start_delete(struct batch *batch, struct file *file, const struct store_task *task)
{
    if (find_folder(batch, file, task, false) && unlinkat(file->folder->fd, file->name, 0) == 0)
        return;
    file->folder = NULL;
    if (errno != ENOENT && errno != ENOTDIR && errno != EISDIR)
        disk_fail(batch->arena, task->call, "delete the file");
}

static int link_file(const struct file *file)
{
    int folder_fd = file->folder->fd;
    if (file->temporary == NULL) {
        char path[32];
        (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
        return linkat(AT_FDCWD, path, folder_fd, file->name, AT_SYMLINK_FOLLOW);
    }
    int result = renameat2(folder_fd, file->temporary, folder_fd, file->name, RENAME_NOREPLACE);
    if (result != 0 && (errno == EINVAL || errno == ENOSYS))
        return linkat(folder_fd, file->temporary, folder_fd, file->name, 0);
    return result;
}

/* The link failed, but the bytes may be there all the same: from an earlier try, or from this one
 * if a network file system lost the reply. Then that file takes the place of ours. */
static void settle_create(struct arena *arena, struct file *file, int link_errno)
{
    struct store_call *call = file->call;
    struct stat info;
    struct bytes found = {0};
    close(file->fd);
    file->fd = beneath_open(file->folder->fd, file->name, O_RDONLY);
    if (file->fd < 0 && (errno == ELOOP || (errno == ENOENT && link_errno != EEXIST))) {
        errno = errno == ELOOP ? ELOOP : link_errno;
        disk_fail(arena, call, "link the file");
    } else if (file->fd < 0 && errno == ENOENT) {
        call_fail(arena, call, STATUS_EXISTS, "it existed a moment ago");
    } else if (file->fd < 0 || fstat(file->fd, &info) != 0 ||
               (S_ISREG(info.st_mode) && (uint64_t)info.st_size == call->size &&
                !read_range(arena, file->fd, 0, call->size, &found))) {
        call_fail(arena, call, STATUS_OUTCOME_UNKNOWN, "cannot read the file back: %s",
                  describe_errno(arena, errno));
    } else if (!S_ISREG(info.st_mode)) {
        call_fail(arena, call, STATUS_DAMAGED, "something that is not a regular file has its name");
    } else if ((uint64_t)info.st_size != call->size || !call_content_equals(call, found)) {
        call_fail(arena, call, STATUS_EXISTS, "it already exists");
    } else {
        describe_file(arena, call, &info);
    }
}

static void publish(struct arena *arena, struct file *file)
{
    /* Its time is to say when it appeared, however long the sync took. */
    struct stat info;
    (void)futimens(file->fd, NULL);
    if (fstat(file->fd, &info) != 0) {
        disk_fail(arena, file->call, "write the file");
        return;
    }
    describe_file(arena, file->call, &info);
    if (file->call->verb == STORE_CREATE) {
        if (change_name(file, link_file) != 0)
            settle_create(arena, file, errno);
    } else if (renameat(file->folder->fd, file->temporary, file->folder->fd, file->name) != 0) {
        /* Only an I/O error leaves it open whether the name was changed. */
        bool in_doubt = errno == EIO;
        disk_fail(arena, file->call, "replace the file");
        if (in_doubt)
            file->call->status = STATUS_OUTCOME_UNKNOWN;
    }
}

/* A read-only file system has nothing to sync, and may say so with an error. */
static bool sync_failed(const struct file *file, int number)
{
    return number != 0 && (call_writes(file->call) || (number != EROFS && number != EINVAL));
}

static void start(struct batch *batch, struct file *file, const struct store_task *task)
{
    *file = (struct file){.call = task->call, .fd = -1};
    switch (task->call->verb) {
    case STORE_GET:
    case STORE_STAT:
        start_read(batch, file, task);
        break;
    case STORE_CREATE:
    case STORE_PUT:
        start_write(batch, file, task);
        break;
    case STORE_DELETE:
        start_delete(batch, file, task);
        break;
    case STORE_LIST:
        disk_list(batch->arena, task);
        break;
    }
}

static bool is_open(const struct file *file)
{
    return file->fd >= 0 && file->call->status == STATUS_OK;
}

static bool lacks_name(const struct file *file)
{
    return call_writes(file->call) && file->call->verb != STORE_DELETE && !file->in_place;
}

struct syncs {
    struct disk_sync items[disk_syncs_max];
    size_t count;
};

static void add_folder(struct syncs *syncs, const struct file *file)
{
    struct folder *folder = file->folder;
    if (folder == NULL || folder->is_listed || file->call->status != STATUS_OK)
        return;
    folder->is_listed = true;
    folder->sync_errno = 0;
    syncs->items[syncs->count++] = (struct disk_sync){folder->fd, false, &folder->sync_errno};
}

static void check_name_synced(struct arena *arena, const struct file *file)
{
    if (file->folder == NULL)
        return;
    file->folder->is_listed = false;
    int cause = file->sync_errno != 0 ? file->sync_errno : file->folder->sync_errno;
    if (file->call->status == STATUS_OK && sync_failed(file, cause))
        call_fail(arena, file->call,
                  call_writes(file->call) ? STATUS_OUTCOME_UNKNOWN : STATUS_UNAVAILABLE,
                  "cannot sync the folder: %s", describe_errno(arena, cause));
}

static void add_contents(struct syncs *syncs, struct file *files, struct file *end, bool written)
{
    for (struct file *file = files; file < end; file++) {
        if (call_writes(file->call) != written)
            continue;
        if (is_open(file))
            syncs->items[syncs->count++] = (struct disk_sync){file->fd, true, &file->sync_errno};
        if (!lacks_name(file))
            add_folder(syncs, file);
    }
}

/* Step 2. Our own files go first, since all of their way to the device is still ahead of them. */
static void sync_contents(struct arena *arena, struct file *files, struct file *end)
{
    struct syncs syncs = {0};
    add_contents(&syncs, files, end, true);
    add_contents(&syncs, files, end, false);
    disk_sync_all(syncs.items, syncs.count);
    for (struct file *file = files; file < end; file++) {
        errno = file->sync_errno;
        file->sync_errno = 0;
        if (sync_failed(file, errno))
            disk_fail(arena, file->call, "sync the file");
        if (file->in_place && file->call->status != STATUS_OK)
            (void)unlinkat(file->folder->fd, file->name, 0);
        if (!lacks_name(file))
            check_name_synced(arena, file);
    }
}

/* Steps 3 and 4. */
static void finish(struct arena *arena, struct file *files, struct file *end)
{
    struct syncs syncs = {0};
    for (struct file *file = files; file < end; file++) {
        if (is_open(file) && lacks_name(file))
            publish(arena, file);
        if (file->temporary != NULL)
            (void)change_name(file, remove_temporary);
        /* Linking changed the file's own count of links, which only a journal ties to the folder.
         */
        if (is_open(file) && lacks_name(file) && file->call->verb == STORE_CREATE)
            syncs.items[syncs.count++] = (struct disk_sync){file->fd, false, &file->sync_errno};
        if (lacks_name(file))
            add_folder(&syncs, file);
    }
    disk_sync_all(syncs.items, syncs.count);
    for (struct file *file = files; file < end; file++) {
        if (lacks_name(file))
            check_name_synced(arena, file);
        if (is_open(file) && call_writes(file->call) && file->call->size >= uncached_bytes_min)
            disk_uncache(file->fd);
        if (file->fd >= 0)
            close(file->fd);
    }
}

static void run_batch(struct arena *arena, const struct store_task *tasks, size_t count,
                      const struct store_gate *gate)
{
    struct batch batch = {.arena = arena};
    struct file *files = batch.files, *end = files + count, *gated = gate != NULL ? end - 1 : end;
    disk_work_begins();
    for (size_t i = 0; i < count; i++)
        start(&batch, &files[i], &tasks[i]);
    sync_contents(arena, files, end);
    finish(arena, files, gated);
    if (gate != NULL && is_open(gated))
        (void)gate_admits(arena, gate, gated->call);
    finish(arena, gated, end);
    for (size_t i = 0; i < batch.folder_count; i++)
        close(batch.folders[i].fd);
    disk_work_ends();
}

/* Whether the path by which the task names its root now leads to another folder, or to none. */
static bool root_was_replaced(struct arena *arena, const struct store_task *task)
{
    const char *location = task->call->location, *plain = text_after(location, "file://");
    char *root = path_without_end_slashes(arena, plain != NULL ? plain : location);
    root[strlen(root) - strlen(task->path)] = '\0';
    struct stat named, held;
    return fstat(task->root_fd, &held) == 0 &&
           (stat(*root == '\0' ? "/" : root, &named) != 0 || named.st_ino != held.st_ino ||
            named.st_dev != held.st_dev);
}

/* We hold each root open, so after it has been moved away we would go on working in the old folder,
 * where no client looks. All that we have cached is of that folder too, so we do not follow. */
static bool fail_if_replaced(struct arena *arena, const struct store_task *tasks, size_t count,
                             bool have_run)
{
    bool replaced = false;
    int checked_fd = -1;
    for (size_t i = 0; i < count && !replaced; i++) {
        if (tasks[i].root_fd != checked_fd && (!have_run || call_writes(tasks[i].call))) {
            replaced = root_was_replaced(arena, &tasks[i]);
            checked_fd = tasks[i].root_fd;
        }
    }
    for (size_t i = 0; i < count && replaced; i++)
        call_fail(arena, tasks[i].call,
                  have_run && call_writes(tasks[i].call) ? STATUS_OUTCOME_UNKNOWN
                                                         : STATUS_UNAVAILABLE,
                  "the warehouse's folder has been moved or replaced since the daemon opened it; "
                  "restart the daemon");
    return replaced;
}

static void run_gated(struct arena *arena, const struct store_task *tasks, size_t count,
                      const struct store_gate *gate)
{
    size_t granted =
        descriptors_take(descriptors_per_batch + descriptors_per_file,
                         descriptors_per_batch + descriptors_per_file * MIN(count, open_files_max));
    size_t width = (granted - descriptors_per_batch) / descriptors_per_file;
    if (!fail_if_replaced(arena, tasks, count, false)) {
        for (size_t done = 0; done < count; done += width)
            run_batch(arena, tasks + done, MIN(count - done, width),
                      count - done <= width ? gate : NULL);
        fail_if_replaced(arena, tasks, count, true);
    }
    descriptors_return(granted);
}

static void run(void *state, struct arena *arena, const struct store_task *tasks, size_t count)
{
    (void)state;
    run_gated(arena, tasks, count, NULL);
}

/* The operator's own path may pass through links, so only the missing end is made with care. */
static int open_or_make(struct arena *arena, const char *path, bool make)
{
    char *head = arena_strdup(arena, path);
    int fd = open(head, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *missing = NULL;
    for (bool shorter = true; make && shorter && fd < 0 && errno == ENOENT;) {
        char *slash = strrchr(head, '/');
        shorter = slash != NULL && slash != head;
        missing = slash != NULL ? path + (slash - head) + 1 : path;
        if (slash != NULL)
            slash[slash == head ? 1 : 0] = '\0';
        fd = open(slash != NULL ? head : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (fd < 0 || missing == NULL)
        return fd;
    int made = beneath_make_folder(fd, missing);
    int cause = errno;
    close(fd);
    errno = cause;
    return made;
}

static void close_root(void *fd)
{
    close(*(int *)fd);
}

static enum status open_root(struct arena *arena, const char *path, bool make,
                             struct store_root *root, struct error *err)
{
    if (*path == '\0' || strstr(path, "://") != NULL)
        return error_set(err, STATUS_INVALID, "\"%s\": expected a directory or s3://bucket/prefix",
                         path);
    char real[PATH_MAX];
    root->fd = open_or_make(arena, path, make);
    if (root->fd >= 0)
        arena_defer(arena, close_root, arena_copy(arena, &root->fd, sizeof(root->fd)));
    if (root->fd < 0 || realpath(path, real) == NULL)
        return error_set(err, STATUS_INVALID, "cannot open the directory %s: %s", path,
                         describe_errno(arena, errno));
    root->location = path_without_end_slashes(arena, real);
    root->alias = *path == '/' ? path_without_end_slashes(arena, path) : NULL;
    return STATUS_OK;
}

const struct store_backend disk_backend = {
    .scheme = "",
    .open_root = open_root,
    .run = run,
    .run_gated = run_gated,
    .remove_tree = disk_remove_tree,
};
