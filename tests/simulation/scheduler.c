#include "tests/simulation/scheduler.h"

#include "core/base/arena.h"
#include "core/base/bytes.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <utlist.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size)                                         \
    ((void)(save), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(save, bottom, size)                                        \
    ((void)(save), (void)(bottom), (void)(size))
#endif

enum { stack_bytes = 256 << 10, switches_before_hang = 50000000 };
static const int64_t never = INT64_MAX, wall_at_start = 1800000000 * SECOND;

struct fiber {
    struct fiber *prev, *next; /* among all */
    struct fiber *next_waiter;
    struct fiber **waits_in; /* the list of waiters that it is on, or NULL */
    struct process *process;
    int64_t wakes_at;
    void (*run)(void *);
    void *(*run_thread)(void *);
    void *argument;
    struct event ended;
    void *stack;
    ucontext_t context;
};

static struct fiber *fibers, *running, *first_fiber;
static struct fiber *retired; /* their stacks are free */
static ucontext_t outside;
static int64_t now;
static uint64_t random_state, digest, switches;
bool trace_is_shown, scheduler_stays;

uint64_t draw(uint64_t limit)
{
    /* SplitMix64 */
    uint64_t mixed = random_state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (mixed ^ mixed >> 31) % limit;
}

int64_t draw_between(int64_t low, int64_t high)
{
    return low + (int64_t)draw((uint64_t)(high - low) + 1);
}

bool draw_one_in(uint64_t odds)
{
    return odds != 0 && draw(odds) == 0;
}

void trace(const char *format, ...)
{
    char line[1400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    digest = digest * 31 + bytes_hash(bytes_of_text(line)) + (uint64_t)now;
    if (trace_is_shown)
        printf("%12.4f %-8s %s\n", (double)now / SECOND, running->process->name, line);
}

uint64_t trace_digest(void)
{
    return digest;
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("violation at %.4f s: ", (double)now / SECOND);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    (void)fflush(stdout);
    _exit(EXIT_VIOLATION);
}

int64_t scheduler_now(void)
{
    return now;
}

int64_t machine_wall_ns(const struct machine *machine)
{
    return wall_at_start + now + machine->wall_offset_ns;
}

void machine_boot(struct machine *machine)
{
    machine->booted_ns = now - draw_between(SECOND, 100 * HOUR);
    for (size_t i = 0; i < sizeof(machine->boot_id); i++)
        machine->boot_id[i] = (uint8_t)draw(256);
}

/* The fiber that is due first. Of those due at the same time, any. */
static struct fiber *choose_next(void)
{
    struct fiber *chosen = NULL;
    uint64_t ties = 0;
    for (struct fiber *fiber = fibers, *next; fiber != NULL; fiber = next) {
        next = fiber->next;
        if (fiber->process->is_dead || fiber->ended.is_set) {
            if (fiber != running) {
                DL_DELETE(fibers, fiber);
                LL_PREPEND(retired, fiber);
            }
        } else if (chosen == NULL || fiber->wakes_at < chosen->wakes_at) {
            chosen = fiber;
            ties = 1;
        } else if (fiber->wakes_at == chosen->wakes_at && fiber->wakes_at != never &&
                   draw(++ties) == 0) {
            chosen = fiber;
        }
    }
    ALWAYS(chosen != NULL && chosen->wakes_at != never, "deadlock: every thread waits for ever");
    ALWAYS(++switches < switches_before_hang, "the run does not end");
    return chosen;
}

static void switch_away(void)
{
    struct fiber *self = running;
    running = choose_next();
    now = MAX(now, running->wakes_at);
    if (running == self)
        return;
    void *saved = NULL;
    __sanitizer_start_switch_fiber(&saved, running->stack, stack_bytes);
    swapcontext(&self->context, &running->context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
}

/* Returns false if the deadline came before a wake. */
static bool wait_in(struct fiber **waiters, int64_t deadline)
{
    struct fiber *self = running;
    self->waits_in = waiters;
    self->wakes_at = MAX(deadline, now);
    LL_APPEND2(*waiters, self, next_waiter);
    switch_away();
    if (self->waits_in == NULL)
        return true;
    LL_DELETE2(*waiters, self, next_waiter);
    self->waits_in = NULL;
    return false;
}

static void wake(struct fiber **waiters, bool all)
{
    for (bool more = true; more && *waiters != NULL; more = all) {
        struct fiber *fiber = *waiters;
        *waiters = fiber->next_waiter;
        fiber->waits_in = NULL;
        fiber->wakes_at = now;
    }
}

void scheduler_sleep(int64_t duration_ns)
{
    running->wakes_at = now + duration_ns;
    switch_away();
}

bool event_wait(struct event *event, int64_t timeout_ns)
{
    if (!event->is_set)
        wait_in(&event->waiters, timeout_ns == never ? never : now + timeout_ns);
    return event->is_set;
}

void event_set(struct event *event)
{
    event->is_set = true;
    wake(&event->waiters, true);
}

static void enter(void)
{
    const void *outside_stack = NULL; /* the previous stack, which for the first fiber is that */
    size_t outside_bytes = 0;
    __sanitizer_finish_switch_fiber(NULL, &outside_stack, &outside_bytes);
    if (running->run != NULL)
        running->run(running->argument);
    else
        running->run_thread(running->argument);
    if (running == first_fiber) {
        __sanitizer_start_switch_fiber(NULL, outside_stack, outside_bytes);
        setcontext(&outside);
    }
    event_set(&running->ended);
    switch_away();
    abort();
}

/* A fiber's record is never freed, as a run is a short-lived process. */
static struct fiber *fiber_new(struct process *process, void *argument)
{
    struct fiber *fiber = heap_alloc(1, sizeof(*fiber));
    fiber->process = process;
    fiber->argument = argument;
    fiber->wakes_at = now;
    if (retired != NULL) {
        fiber->stack = retired->stack;
        retired = retired->next;
    } else {
        fiber->stack =
            mmap(NULL, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert(fiber->stack != MAP_FAILED);
    }
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = stack_bytes};
    makecontext(&fiber->context, enter, 0);
    DL_APPEND(fibers, fiber);
    return fiber;
}

void scheduler_spawn(struct process *process, void (*run)(void *), void *argument)
{
    fiber_new(process, argument)->run = run;
}

void scheduler_run(uint64_t seed, struct process *process, void (*main)(void *), void *argument)
{
    random_state = seed * 0x2545f4914f6cdd1dU;
    running = first_fiber = fiber_new(process, argument);
    running->run = main;
    /* Without `saved`, ASan would free the frames in which it keeps our callers' variables. */
    void *saved = NULL;
    __sanitizer_start_switch_fiber(&saved, running->stack, stack_bytes);
    swapcontext(&outside, &running->context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
}

/* What follows stands in for the C library. Each lock, condition and semaphore keeps its state in
 * the library's own type, where all zeros is the initial state too. */

struct waitable {
    struct fiber *waiters;
    uint64_t count; /* of a lock's owners, or a semaphore's posts */
};

static_assert(sizeof(struct waitable) <= sizeof(sem_t), "the smallest of the three has room");

static int64_t deadline_of(const struct timespec *time)
{
    return time->tv_sec * SECOND + time->tv_nsec + running->process->machine->booted_ns;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    (void)attributes;
    struct fiber *fiber = fiber_new(running->process, argument);
    fiber->run_thread = run;
    *thread = (pthread_t)fiber;
    return 0;
}

pthread_t __wrap_pthread_self(void)
{
    return (pthread_t)running;
}

int __wrap_pthread_join(pthread_t thread, void **result)
{
    (void)result;
    event_wait(&((struct fiber *)thread)->ended, never); // NOLINT(performance-no-int-to-ptr)
    return 0;
}

int __wrap_pthread_mutex_init(struct waitable *lock, const void *attributes)
{
    (void)attributes;
    *lock = (struct waitable){0};
    return 0;
}

int __wrap_pthread_mutex_lock(struct waitable *lock)
{
    /* A real thread can lose its processor anywhere. Before a lock is where that matters. */
    if (!scheduler_stays && draw_one_in(16))
        scheduler_sleep(draw_one_in(16) ? draw_between(0, 2 * MS) : 0);
    while (lock->count > 0)
        wait_in(&lock->waiters, never);
    lock->count = 1;
    return 0;
}

int __wrap_pthread_mutex_unlock(struct waitable *lock)
{
    assert(lock->count == 1);
    lock->count = 0;
    wake(&lock->waiters, true);
    return 0;
}

int __wrap_pthread_mutex_destroy(struct waitable *lock)
{
    assert(lock->count == 0 && lock->waiters == NULL);
    return 0;
}

int __wrap_pthread_cond_init(struct waitable *condition, const void *attributes)
{
    return __wrap_pthread_mutex_init(condition, attributes);
}

int __wrap_pthread_cond_destroy(struct waitable *condition)
{
    return __wrap_pthread_mutex_destroy(condition);
}

static int wait_for_signal(struct waitable *condition, struct waitable *lock, int64_t deadline)
{
    __wrap_pthread_mutex_unlock(lock);
    bool was_woken = wait_in(&condition->waiters, deadline);
    __wrap_pthread_mutex_lock(lock);
    return was_woken ? 0 : ETIMEDOUT;
}

int __wrap_pthread_cond_wait(struct waitable *condition, struct waitable *lock)
{
    return wait_for_signal(condition, lock, never);
}

int __wrap_pthread_cond_clockwait(struct waitable *condition, struct waitable *lock,
                                  clockid_t clock, const struct timespec *deadline)
{
    assert(clock == CLOCK_MONOTONIC);
    return wait_for_signal(condition, lock, deadline_of(deadline));
}

int __wrap_pthread_cond_signal(struct waitable *condition)
{
    wake(&condition->waiters, false);
    return 0;
}

int __wrap_pthread_cond_broadcast(struct waitable *condition)
{
    wake(&condition->waiters, true);
    return 0;
}

int __wrap_sem_init(struct waitable *semaphore, int is_shared, unsigned count)
{
    (void)is_shared;
    *semaphore = (struct waitable){.count = count};
    return 0;
}

int __wrap_sem_wait(struct waitable *semaphore)
{
    while (semaphore->count == 0)
        wait_in(&semaphore->waiters, never);
    semaphore->count--;
    return 0;
}

int __wrap_sem_post(struct waitable *semaphore)
{
    semaphore->count++;
    wake(&semaphore->waiters, true);
    return 0;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *out)
{
    const struct machine *machine = running->process->machine;
    int64_t time = clock == CLOCK_REALTIME ? machine_wall_ns(machine) : now - machine->booted_ns;
    *out = (struct timespec){time / SECOND, time % SECOND};
    return 0;
}

int __wrap_nanosleep(const struct timespec *duration, struct timespec *left)
{
    (void)left;
    scheduler_sleep(duration->tv_sec * SECOND + duration->tv_nsec);
    return 0;
}

ssize_t __wrap_getrandom(uint8_t *out, size_t size, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)draw(256);
    return (ssize_t)size;
}

struct bytes __wrap_system_boot_id(void)
{
    const struct machine *machine = running->process->machine;
    return (struct bytes){machine->boot_id, sizeof(machine->boot_id)};
}
