#include "server/base/budget.h"

#include "server/base/system.h"

#include <utlist.h>

enum {
    /* Smaller ones are bounded by the number of connections, and never wait behind large ones. */
    small_bytes_max = 64 * 1024,
    wait_ms_max = 3000,
};

struct budget_share {
    struct budget_share *prev, *next;
    struct budget *budget;
    const void *owner;
    size_t bytes;
};

static void give_back(void *argument)
{
    struct budget_share *share = argument;
    struct budget *budget = share->budget;
    pthread_mutex_lock(&budget->lock);
    DL_DELETE(budget->shares, share);
    budget->used -= share->bytes;
    pthread_cond_broadcast(&budget->returned);
    pthread_mutex_unlock(&budget->lock);
}

/* Under the lock. */
static bool has_room(const struct budget *budget, const void *owner)
{
    size_t others = budget->used;
    for (const struct budget_share *share = budget->shares;
         share != NULL && others > budget->bytes_max; share = share->next)
        others -= share->owner == owner ? share->bytes : 0;
    return others <= budget->bytes_max;
}

static bool take(struct budget *budget, const void *owner, struct arena *arena, size_t bytes,
                 bool waits)
{
    if (bytes <= small_bytes_max)
        return true;
    int64_t deadline_ns = system_monotonic_ns() + (int64_t)wait_ms_max * NS_PER_MS;
    struct budget_share *share = NEW(arena, struct budget_share);
    *share = (struct budget_share){.budget = budget, .owner = owner, .bytes = bytes};
    bool is_taken = true;
    pthread_mutex_lock(&budget->lock);
    while (waits && is_taken && !has_room(budget, owner))
        is_taken = system_wait_until(&budget->returned, &budget->lock, deadline_ns);
    if (is_taken) {
        DL_APPEND(budget->shares, share);
        budget->used += bytes;
        arena_defer(arena, give_back, share);
    }
    pthread_mutex_unlock(&budget->lock);
    return is_taken;
}

bool budget_reserve(struct budget *budget, const void *owner, struct arena *arena, size_t bytes)
{
    return take(budget, owner, arena, bytes, true);
}

void budget_charge(struct budget *budget, const void *owner, struct arena *arena, size_t bytes)
{
    take(budget, owner, arena, bytes, false);
}
