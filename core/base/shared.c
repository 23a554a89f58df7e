#include "core/base/shared.h"

struct shared_arena *shared_new(void)
{
    struct arena *arena = arena_new();
    struct shared_arena *shared = NEW(arena, struct shared_arena);
    shared->arena = arena;
    atomic_init(&shared->owners, 1);
    return shared;
}

struct shared_arena *shared_ref(struct shared_arena *shared)
{
    atomic_fetch_add(&shared->owners, 1);
    return shared;
}

void shared_unref(struct shared_arena *shared)
{
    if (shared != NULL && atomic_fetch_sub(&shared->owners, 1) == 1)
        arena_free(shared->arena);
}

static void let_go(void *shared)
{
    shared_unref(shared);
}

void shared_keep(struct arena *holder, struct shared_arena *shared)
{
    arena_defer(holder, let_go, shared_ref(shared));
}

static void free_part(void *part)
{
    arena_free(part);
}

void arena_adopt(struct arena *holder, struct arena *part)
{
    arena_defer(holder, free_part, part);
}
