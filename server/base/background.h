/* A thread that does one job whenever the job is due. Any thread may wake it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct background;

/* A delay that never ends: the job is next done when someone wakes it. */
#define BACKGROUND_IDLE UINT64_MAX

/* Does the work, and returns the milliseconds until it is due again. A long job should give up once
 * `stopping` is set. */
typedef uint64_t background_job(void *context, const atomic_bool *stopping);

/* The job is first due after `delay_ms`. */
struct background *background_start(background_job *job, void *context, uint64_t delay_ms);
/* Makes the job due in `delay_ms` at the latest. A wake during the job counts for its next run. */
void background_wake(struct background *background, uint64_t delay_ms);
/* Waits for a run that is under way, and starts no other. Waking stays harmless afterwards. */
void background_stop(struct background *background);
/* Stops it, unless that has been done. Accepts NULL. */
void background_free(struct background *background);
