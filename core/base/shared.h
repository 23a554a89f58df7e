/* An arena with several owners, on any threads; the last to let go frees it. Only its maker
 * allocates in it. */
#pragma once

#include "core/base/arena.h"

#include <stdatomic.h>

struct shared_arena {
    struct arena *arena;
    atomic_size_t owners;
};

/* The caller is the first owner. */
struct shared_arena *shared_new(void);
struct shared_arena *shared_ref(struct shared_arena *shared);
/* Accepts NULL. */
void shared_unref(struct shared_arena *shared);
/* Makes `holder` an owner too. */
void shared_keep(struct arena *holder, struct shared_arena *shared);
/* Frees `part` with `holder`. */
void arena_adopt(struct arena *holder, struct arena *part);
