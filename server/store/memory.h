/* A store in memory, for tests and the simulation. Like S3 it has no folders and no stamps. Give
 * store_open the backend, and a `struct memory_store` as its state; several stores may share one.
 * Any thread. */
#pragma once

#include "server/store/backend.h"

struct memory_store;

/* `now_ns` gives the time that a written object gets. */
struct memory_store *memory_store_new(int64_t (*now_ns)(void));
void memory_store_free(struct memory_store *memory);

/* Any absolute path can be a root. */
extern const struct store_backend memory_backend;
