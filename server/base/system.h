/* Clocks, randomness and hashing for the server. Any thread. */
#pragma once

#include "core/base/bytes.h"

#include <pthread.h>

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

int64_t system_now_ns(void);       /* since the Unix epoch */
int64_t system_monotonic_ns(void); /* for durations and deadlines */
/* Processes that get the same bytes share one monotonic clock. */
struct bytes system_boot_id(void);
/* The milliseconds, rounded up, until the monotonic clock reaches that time; 0 once it has. */
uint64_t system_ms_until(int64_t deadline_ns);
void system_sleep_ms(unsigned milliseconds);
/* Waits for a signal; false once the monotonic clock has reached the deadline. */
bool system_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);
void system_random(void *out, size_t size);
void system_sha256(struct bytes bytes, uint8_t digest[32]);
void system_sha256_of_parts(const struct bytes *parts, size_t count, uint8_t digest[32]);
