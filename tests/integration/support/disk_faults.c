/* Preloaded into the daemon to make its file system fail; disk_faults.py steers it.
 *
 * $DISK_FAULTS names a file that holds a struct control. Calls on descriptors under the control's
 * folder are counted and traced, and the one whose number is `fail_at` meets the fault. */
#undef _FORTIFY_SOURCE
#include "server/store/disk/disk_sync.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum fault { NONE, ERROR, ERROR_AFTER, FULL, STALL, CRASH };

struct control {
    _Atomic int32_t fault, fail_at, calls, fired, traced;
    int32_t old_system; /* no openat2, O_TMPFILE, RENAME_NOREPLACE or AIO, and short writes */
    char folder[1000];
    char trace[1024][256];
};

static struct control unused, *control = &unused;

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("DISK_FAULTS");
    int fd = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;
    control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        abort();
    close(fd);
}

static bool is_watched(const char *call, int fd, const char *name)
{
    char entry[32], target[PATH_MAX] = "";
    (void)snprintf(entry, sizeof(entry), "/proc/self/fd/%d", fd);
    ssize_t length = control->folder[0] ? readlink(entry, target, sizeof(target) - 1) : -1;
    if (length < 0)
        return false;
    if (name != NULL)
        (void)snprintf(target + length, sizeof(target) - (size_t)length, "/%s", name);
    size_t folder_length = strlen(control->folder);
    if (strncmp(target, control->folder, folder_length) != 0)
        return false;
    int32_t line = control->traced++;
    if (line < 1024)
        (void)snprintf(control->trace[line], 256, "%.15s %.230s", call, target + folder_length);
    return true;
}

/* The fault that the call meets. A disk that has filled up stays full. */
static enum fault judge(const char *call, int fd, const char *name, bool takes_space)
{
    if (!is_watched(call, fd, name))
        return NONE;
    int32_t number = ++control->calls;
    enum fault fault = control->fault;
    if (fault == NONE || number < control->fail_at || (number > control->fail_at && fault != FULL))
        return NONE;
    control->fired = 1;
    if (fault == CRASH)
        kill(getpid(), SIGKILL);
    for (int waited_ms = 0; control->fault == STALL && waited_ms < 60000; waited_ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return fault == STALL || (fault == FULL && !takes_space) ? NONE : fault;
}

static long fail_with(int number)
{
    errno = number;
    return -1;
}

static long conclude(enum fault fault, long result, bool is_descriptor)
{
    if (fault == NONE)
        return result;
    if (is_descriptor && result >= 0)
        close((int)result);
    return fail_with(fault == FULL ? ENOSPC : EIO);
}

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
#define INTERCEPT(function, fd, name, takes_space, is_descriptor, ...)                             \
    enum fault fault = judge(#function, fd, name, takes_space);                                    \
    bool runs = fault == NONE || fault == ERROR_AFTER;                                             \
    long result = conclude(fault, runs ? REAL(function)(__VA_ARGS__) : -1, is_descriptor)

/* Asynchronous syncs meet their fault when they are submitted, and report it when they end. */
static _Thread_local int failures[disk_syncs_max];

static void judge_syncs(struct iocb *const *syncs, long count)
{
    for (long i = 0; i < count; i++) {
        const char *call = syncs[i]->aio_lio_opcode == IOCB_CMD_FSYNC ? "fsync" : "fdatasync";
        enum fault fault = judge(call, (int)syncs[i]->aio_fildes, NULL, true);
        failures[syncs[i]->aio_data] = conclude(fault, 0, false) != 0 ? errno : 0;
    }
}

static void report_syncs(struct io_event *events, long count)
{
    for (long i = 0; i < count; i++) {
        if (failures[events[i].data] != 0)
            events[i].res = -failures[events[i].data];
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    int fd = va_arg(list, int);
    va_end(list);
    va_start(list, number);
    void *arguments[6];
    for (int i = 0; i < 6; i++)
        arguments[i] = va_arg(list, void *);
    va_end(list);
    if (control->old_system && (number == SYS_openat2 || number == SYS_io_setup))
        return fail_with(ENOSYS);
    if (number == SYS_io_submit)
        judge_syncs(arguments[2], (long)arguments[1]);
    if (number != SYS_openat2) {
        long result = REAL(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                                    arguments[4], arguments[5]);
        if (number == SYS_io_getevents)
            report_syncs(arguments[3], result);
        return result;
    }
    enum fault fault = judge("open", fd, arguments[1], false);
    return conclude(fault, REAL(syscall)(number, fd, arguments[1], arguments[2], arguments[3]),
                    true);
}

int openat(int fd, const char *name, int flags, ...)
{
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE, makes = unnamed || (flags & O_CREAT);
    if (unnamed && control->old_system)
        return (int)fail_with(EOPNOTSUPP);
    INTERCEPT(openat, fd, name, makes, true, fd, name, flags, 0666);
    return (int)result;
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    if (control->old_system && parts->iov_len > 1 && is_watched("writev", fd, NULL))
        return write(fd, parts->iov_base, parts->iov_len / 2);
    INTERCEPT(writev, fd, NULL, true, false, fd, parts, count);
    return result;
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    INTERCEPT(pread, fd, NULL, false, false, fd, buffer, size, offset);
    return result;
}

int fsync(int fd)
{
    INTERCEPT(fsync, fd, NULL, true, false, fd);
    return (int)result;
}

int fdatasync(int fd)
{
    INTERCEPT(fdatasync, fd, NULL, true, false, fd);
    return (int)result;
}

int mkdirat(int fd, const char *name, mode_t mode)
{
    INTERCEPT(mkdirat, fd, name, true, false, fd, name, mode);
    return (int)result;
}

int linkat(int old_fd, const char *old_name, int fd, const char *name, int flags)
{
    INTERCEPT(linkat, fd, name, true, false, old_fd, old_name, fd, name, flags);
    return (int)result;
}

int renameat(int old_fd, const char *old_name, int fd, const char *name)
{
    INTERCEPT(renameat, fd, name, true, false, old_fd, old_name, fd, name);
    return (int)result;
}

int renameat2(int old_fd, const char *old_name, int fd, const char *name, unsigned flags)
{
    if (control->old_system)
        return (int)fail_with(EINVAL);
    INTERCEPT(renameat2, fd, name, true, false, old_fd, old_name, fd, name, flags);
    return (int)result;
}

int unlinkat(int fd, const char *name, int flags)
{
    INTERCEPT(unlinkat, fd, name, false, false, fd, name, flags);
    return (int)result;
}

DIR *fdopendir(int fd)
{
    if (conclude(judge("list", fd, NULL, false), 0, false) != 0)
        return NULL;
    return REAL(fdopendir)(fd);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
