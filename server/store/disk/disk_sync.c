#include "server/store/disk/disk_sync.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { contexts_max = 16 };

static bool skipping;

/* For Linux's asynchronous I/O. They are kept, because ending one takes many milliseconds. */
static struct {
    pthread_mutex_t lock;
    aio_context_t idle[contexts_max];
    size_t idle_count, made;
} contexts = {.lock = PTHREAD_MUTEX_INITIALIZER};

void disk_skip_syncs(void)
{
    skipping = true;
}

bool disk_skips_syncs(void)
{
    return skipping;
}

int disk_sync(int fd)
{
    return skipping ? 0 : fsync(fd);
}

int disk_sync_data(int fd)
{
    return skipping ? 0 : fdatasync(fd);
}

/* 0 if all are in use, or the system gives none. */
static aio_context_t take_context(void)
{
    aio_context_t context = 0;
    pthread_mutex_lock(&contexts.lock);
    if (contexts.idle_count > 0)
        context = contexts.idle[--contexts.idle_count];
    else if (contexts.made < contexts_max && syscall(SYS_io_setup, disk_syncs_max, &context) == 0)
        contexts.made++;
    pthread_mutex_unlock(&contexts.lock);
    return context;
}

static void return_context(aio_context_t context)
{
    pthread_mutex_lock(&contexts.lock);
    contexts.idle[contexts.idle_count++] = context;
    pthread_mutex_unlock(&contexts.lock);
}

/* Returns how many of them, from the first on, the system has taken. */
static size_t sync_together(aio_context_t context, const struct disk_sync *syncs, size_t count)
{
    struct iocb requests[disk_syncs_max], *list[disk_syncs_max];
    for (size_t i = 0; i < count; i++) {
        requests[i] =
            (struct iocb){.aio_data = i,
                          .aio_lio_opcode = syncs[i].data_only ? IOCB_CMD_FDSYNC : IOCB_CMD_FSYNC,
                          .aio_fildes = (unsigned)syncs[i].fd};
        list[i] = &requests[i];
    }
    long taken = syscall(SYS_io_submit, context, count, list);
    for (long left = taken; left > 0;) {
        struct io_event events[disk_syncs_max];
        long ended = syscall(SYS_io_getevents, context, left, left, events, NULL);
        assert(ended >= 0 || errno == EINTR);
        for (long i = 0; i < ended; i++, left--) {
            if (events[i].res != 0)
                *syncs[events[i].data].failure = (int)-events[i].res;
        }
    }
    return taken > 0 ? (size_t)taken : 0;
}

void disk_sync_all(const struct disk_sync *syncs, size_t count)
{
    assert(count <= disk_syncs_max);
    size_t done = 0;
    aio_context_t context = !skipping && count > 1 ? take_context() : 0;
    if (context != 0) {
        done = sync_together(context, syncs, count);
        return_context(context);
    }
    /* While one of the rest is synced, the others can be on their way to the device. */
    for (size_t i = done + 1; i < count; i++) {
        if (syncs[i].data_only)
            disk_start_write_back(syncs[i].fd, 0, 0);
    }
    for (const struct disk_sync *sync = syncs + done; sync < syncs + count; sync++) {
        if ((sync->data_only ? disk_sync_data(sync->fd) : disk_sync(sync->fd)) != 0)
            *sync->failure = errno;
    }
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
