#include "server/base/background.h"

#include "core/base/arena.h"
#include "server/base/system.h"

#include <stdlib.h>

struct background {
    background_job *job;
    void *context;
    pthread_t thread;
    atomic_bool stopping;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    int64_t due_ns; /* by the monotonic clock; INT64_MAX while idle */
};

static int64_t due_after(uint64_t delay_ms)
{
    int64_t now = system_monotonic_ns();
    return delay_ms >= (uint64_t)(INT64_MAX - now) / NS_PER_MS
               ? INT64_MAX
               : now + (int64_t)delay_ms * NS_PER_MS;
}

static void *run(void *argument)
{
    struct background *background = argument;
    pthread_mutex_lock(&background->lock);
    while (!atomic_load(&background->stopping)) {
        if (background->due_ns == INT64_MAX) {
            pthread_cond_wait(&background->changed, &background->lock);
        } else if (system_monotonic_ns() < background->due_ns) {
            system_wait_until(&background->changed, &background->lock, background->due_ns);
        } else {
            background->due_ns = INT64_MAX;
            pthread_mutex_unlock(&background->lock);
            int64_t due = due_after(background->job(background->context, &background->stopping));
            pthread_mutex_lock(&background->lock);
            background->due_ns = MIN(background->due_ns, due);
        }
    }
    pthread_mutex_unlock(&background->lock);
    return NULL;
}

struct background *background_start(background_job *job, void *context, uint64_t delay_ms)
{
    struct background *background = heap_alloc(1, sizeof(*background));
    background->job = job;
    background->context = context;
    background->due_ns = due_after(delay_ms);
    atomic_init(&background->stopping, false);
    pthread_mutex_init(&background->lock, NULL);
    pthread_cond_init(&background->changed, NULL);
    if (pthread_create(&background->thread, NULL, run, background) != 0)
        abort();
    return background;
}

void background_wake(struct background *background, uint64_t delay_ms)
{
    int64_t due = due_after(delay_ms);
    pthread_mutex_lock(&background->lock);
    if (due < background->due_ns) {
        background->due_ns = due;
        pthread_cond_signal(&background->changed);
    }
    pthread_mutex_unlock(&background->lock);
}

void background_stop(struct background *background)
{
    pthread_mutex_lock(&background->lock);
    bool was_stopped = atomic_exchange(&background->stopping, true);
    pthread_cond_signal(&background->changed);
    pthread_mutex_unlock(&background->lock);
    if (!was_stopped)
        pthread_join(background->thread, NULL);
}

void background_free(struct background *background)
{
    if (background == NULL)
        return;
    background_stop(background);
    pthread_cond_destroy(&background->changed);
    pthread_mutex_destroy(&background->lock);
    free(background);
}
