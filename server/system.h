/* Clocks, randomness and hashing for the server. Any thread. */
#pragma once

#include "core/base/bytes.h"

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

int64_t system_now_ns(void);       /* since the Unix epoch */
int64_t system_monotonic_ns(void); /* for durations and deadlines */
void system_sleep_ms(unsigned milliseconds);
void system_random(void *out, size_t size);
void system_sha256(struct bytes bytes, uint8_t digest[32]);
