/* Threads, clocks and randomness for the simulation. The daemon's own code runs unchanged: the
 * linker sends its calls of pthread_create, clock_gettime and the like here (see simulation.cmake).
 * Each "thread" is a fiber, and exactly one runs at a time, so one seed decides everything. Time
 * passes only when every fiber waits. */
#pragma once

#include "core/base/macros.h"

#include <stdbool.h>
#include <stdint.h>

#define MS ((int64_t)1000000)
#define SECOND (1000 * MS)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* What a process's clocks show, beside the true time. */
struct machine {
    int64_t wall_offset_ns, booted_ns;
    uint8_t boot_id[8];
};

/* Fibers that die together. The caller owns it; a new thread joins its creator's. */
struct process {
    const char *name;
    struct machine *machine;
    bool is_dead; /* set it to crash the process: none of its fibers runs again */
};

/* Runs `main` as the first fiber, and returns when it does. */
void scheduler_run(uint64_t seed, struct process *process, void (*main)(void *), void *argument);
void scheduler_spawn(struct process *process, void (*run)(void *), void *argument);
void scheduler_sleep(int64_t duration_ns);
/* While this is set, taking a free lock never switches fibers. */
extern bool scheduler_stays;
/* The true time since the run began. */
int64_t scheduler_now(void);
int64_t machine_wall_ns(const struct machine *machine);
/* Gives the machine a new monotonic clock. */
void machine_boot(struct machine *machine);

/* One fiber waits for another. All zeros is unset. */
struct event {
    bool is_set;
    struct fiber *waiters;
};

/* Returns whether it was set in time. */
bool event_wait(struct event *event, int64_t timeout_ns);
void event_set(struct event *event);

uint64_t draw(uint64_t limit); /* below `limit` */
int64_t draw_between(int64_t low, int64_t high);
bool draw_one_in(uint64_t odds); /* never, if `odds` is 0 */

/* Adds to the run's digest, and prints the line if `trace_is_shown`. */
PRINTF_LIKE(1, 2) void trace(const char *format, ...);
extern bool trace_is_shown;
uint64_t trace_digest(void);

/* Ends the run: something that always holds did not. */
PRINTF_LIKE(1, 2) _Noreturn void violation(const char *format, ...);
enum { EXIT_VIOLATION = 3 };
#define ALWAYS(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
