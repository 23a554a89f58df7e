/* A bound on the memory that some kind of work may take in all. Any thread. */
#pragma once

#include "core/base/error.h"

#include <pthread.h>

struct budget {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    size_t bytes_max, used;
    struct budget_share *shares;
};

#define BUDGET_INITIALIZER(max)                                                                    \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .bytes_max = (max)                    \
    }

/* Counts `bytes`, unless they are few, until `arena` is freed. While others fill the budget it
 * waits for up to three seconds, and then returns false. `owner` names the piece of work. What that
 * holds already does not make it wait, so any one piece of work can get through, however large. */
MUST_USE bool budget_reserve(struct budget *budget, const void *owner, struct arena *arena,
                             size_t bytes);
/* The same for memory that is taken already. It never waits. */
void budget_charge(struct budget *budget, const void *owner, struct arena *arena, size_t bytes);
