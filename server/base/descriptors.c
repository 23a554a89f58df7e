#include "server/base/descriptors.h"

#include "server/base/system.h"

#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>

enum {
    /* The event loop, the log, inotify, the roots, and what libraries open for a moment. */
    set_aside = 32,
    batch_least_max = 8,
    wait_ms_max = 3000,
    idle_connections_max = 768,
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    int64_t free; /* below zero while batches have gone ahead without waiting any longer */
    size_t idle_max;
} storage = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, INT64_MAX, idle_connections_max};

size_t descriptors_divide(size_t wanted)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return wanted;
    struct rlimit raised = {files.rlim_max, files.rlim_max};
    size_t limit = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
    size_t usable = MAX(limit, set_aside + 4 * batch_least_max) - set_aside;
    size_t clients = MIN(wanted, usable / 2);
    storage.idle_max = MIN((usable - clients) / 3, idle_connections_max);
    storage.free = (int64_t)(usable - clients - storage.idle_max);
    return clients;
}

size_t descriptors_take(size_t least, size_t wanted)
{
    assert(least <= batch_least_max);
    int64_t deadline_ns = system_monotonic_ns() + (int64_t)wait_ms_max * NS_PER_MS;
    pthread_mutex_lock(&storage.lock);
    while (storage.free < (int64_t)least &&
           system_wait_until(&storage.returned, &storage.lock, deadline_ns)) {
    }
    /* Half stays for the others, so that one slow table does not hold up the rest. */
    size_t taken = MAX(least, MIN(wanted, (size_t)MAX(storage.free, 0) / 2));
    storage.free -= (int64_t)taken;
    pthread_mutex_unlock(&storage.lock);
    return taken;
}

void descriptors_return(size_t count)
{
    pthread_mutex_lock(&storage.lock);
    storage.free += (int64_t)count;
    pthread_cond_broadcast(&storage.returned);
    pthread_mutex_unlock(&storage.lock);
}

size_t descriptors_idle_max(void)
{
    return storage.idle_max;
}
