/* Worker threads for blocking work, started when needed. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pool;

struct pool *pool_new(size_t threads_max);
/* Waits for all work, also what that work submits. */
void pool_free(struct pool *pool);
void pool_submit(struct pool *pool, void (*run)(void *), void *argument);
/* Starts at once, beyond `threads_max` if need be: for work that other workers wait for. */
void pool_submit_urgent(struct pool *pool, void (*run)(void *), void *argument);
