/* At most one worker is being woken at a time. When it takes a task and others still wait, it wakes
 * the next. So a burst of short tasks costs few wake-ups, and no task waits behind a blocked one.
 */
#include "server/base/pool.h"

#include "core/base/arena.h"
#include "server/base/log.h"
#include "server/base/system.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <utlist.h>

/* With the usual 8 MiB, the workers' stacks alone would fill a limited address space. */
enum { idle_seconds_max = 10, stack_bytes = 1 << 20 };

struct task {
    struct task *prev, *next;
    void (*run)(void *);
    void *argument;
    bool urgent;
};

struct sleeper {
    struct sleeper *prev, *next;
    pthread_cond_t wake;
    bool woken;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    struct task *tasks;
    struct sleeper *sleepers; /* newest first, so that the surplus stays idle and ends */
    size_t threads_max, threads, running;
    bool waking, closing;
    bool has_ended;
    pthread_t ended; /* the next worker to end joins it */
};

static void *work(void *argument);

struct pool *pool_new(size_t threads_max)
{
    struct pool *pool = heap_alloc(1, sizeof(*pool));
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->emptied, NULL);
    pool->threads_max = MAX(threads_max, 1);
    return pool;
}

static bool can_start_task(const struct pool *pool)
{
    return pool->tasks != NULL && (pool->tasks->urgent || pool->running < pool->threads_max);
}

static void start_worker(struct pool *pool)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    int failure = pthread_create(&thread, &attributes, work, pool);
    pthread_attr_destroy(&attributes);
    if (failure == 0) {
        pool->threads++;
        pool->waking = true;
        return;
    }
    log_line(LOG_LEVEL_ERROR, NULL, "cannot start more than %zu worker threads", pool->threads);
    if (pool->threads == 0)
        abort();
}

static void wake_sleeper(struct pool *pool)
{
    struct sleeper *sleeper = pool->sleepers;
    DL_DELETE(pool->sleepers, sleeper);
    sleeper->woken = true;
    pthread_cond_signal(&sleeper->wake);
}

static void call_for_worker(struct pool *pool)
{
    if (pool->waking || !can_start_task(pool))
        return;
    if (pool->sleepers == NULL) {
        start_worker(pool);
        return;
    }
    pool->waking = true;
    wake_sleeper(pool);
}

/* False if nobody called for this worker in time. */
static bool sleep_until_called(struct pool *pool, struct sleeper *self)
{
    int64_t deadline_ns = system_monotonic_ns() + (int64_t)idle_seconds_max * NS_PER_SECOND;
    self->woken = false;
    DL_PREPEND(pool->sleepers, self);
    while (!self->woken && system_wait_until(&self->wake, &pool->lock, deadline_ns)) {
    }
    if (!self->woken)
        DL_DELETE(pool->sleepers, self);
    return self->woken;
}

static void run_tasks(struct pool *pool)
{
    pool->waking = false;
    while (can_start_task(pool)) {
        struct task *task = pool->tasks;
        DL_DELETE(pool->tasks, task);
        pool->running++;
        call_for_worker(pool);
        pthread_mutex_unlock(&pool->lock);
        task->run(task->argument);
        free(task);
        pthread_mutex_lock(&pool->lock);
        pool->running--;
    }
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    /* Signals are the event loop's; here they would only interrupt storage calls. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    struct sleeper self = {0};
    pthread_cond_init(&self.wake, NULL);

    pthread_mutex_lock(&pool->lock);
    do
        run_tasks(pool);
    while (!pool->closing && sleep_until_called(pool, &self));

    bool must_join = pool->has_ended;
    pthread_t previous = pool->ended;
    pool->has_ended = true;
    pool->ended = pthread_self();
    if (--pool->threads == 0)
        pthread_cond_signal(&pool->emptied);
    pthread_mutex_unlock(&pool->lock);

    pthread_cond_destroy(&self.wake);
    if (must_join)
        pthread_join(previous, NULL);
    return NULL;
}

static void submit(struct pool *pool, void (*run)(void *), void *argument, bool urgent)
{
    struct task *task = heap_alloc(1, sizeof(*task));
    *task = (struct task){.run = run, .argument = argument, .urgent = urgent};
    pthread_mutex_lock(&pool->lock);
    if (urgent)
        DL_PREPEND(pool->tasks, task);
    else
        DL_APPEND(pool->tasks, task);
    call_for_worker(pool);
    pthread_mutex_unlock(&pool->lock);
}

void pool_submit(struct pool *pool, void (*run)(void *), void *argument)
{
    submit(pool, run, argument, false);
}

void pool_submit_urgent(struct pool *pool, void (*run)(void *), void *argument)
{
    submit(pool, run, argument, true);
}

void pool_free(struct pool *pool)
{
    if (pool == NULL)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    while (pool->sleepers != NULL)
        wake_sleeper(pool);
    while (pool->threads > 0)
        pthread_cond_wait(&pool->emptied, &pool->lock);
    pthread_mutex_unlock(&pool->lock);

    if (pool->has_ended)
        pthread_join(pool->ended, NULL);
    pthread_cond_destroy(&pool->emptied);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
