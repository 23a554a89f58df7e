/* A daemon's thread that cleans up the tables whose policy has a retention rule. */
#pragma once

#include "server/service.h"

#include <stdint.h>

struct schedule;

/* Uses the service's store and audit. NULL, for no thread, if the interval is 0. */
struct schedule *schedule_start(const struct service *service, uint64_t interval_ms);
/* Cuts a cleanup short, and ends the thread. Accepts NULL. */
void schedule_stop(struct schedule *schedule);
