/* Repeatable randomness and exact-size buffers, for tests that feed decoders. */
#pragma once

#include "core/base/bytes.h"

#include <stdlib.h>
#include <string.h>

/* A value below `limit`. */
static inline uint64_t seeded_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed ^ *seed >> 32) % limit;
}

/* A copy in a heap block of its own, so that Valgrind sees a read past its end. */
static inline struct bytes seeded_exact(struct arena *arena, struct bytes source)
{
    uint8_t *copy = heap_alloc(source.len, 1);
    arena_defer(arena, free, copy);
    return (struct bytes){memcpy(copy, source.data, source.len), source.len};
}

static inline struct bytes seeded_from_hex(struct arena *arena, const char *hex)
{
    uint8_t *bytes = arena_alloc(arena, strlen(hex), 1);
    size_t length = 0;
    for (hex += strspn(hex, " "); *hex != '\0'; hex += 2 + strspn(hex + 2, " "))
        bytes[length++] = (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
    return seeded_exact(arena, (struct bytes){bytes, length});
}

/* A copy with a few bytes changed, and sometimes cut short. */
static inline struct bytes seeded_damage(struct arena *arena, uint64_t *seed, struct bytes source)
{
    if (seeded_below(seed, 8) == 0)
        source.len = 1 + seeded_below(seed, source.len);
    struct bytes copy = seeded_exact(arena, source);
    for (uint64_t left = 1 + seeded_below(seed, 3); left > 0; left--) {
        size_t reach = seeded_below(seed, 2) == 0 ? MIN(copy.len, 48) : copy.len;
        uint8_t *at = (uint8_t *)copy.data + seeded_below(seed, reach);
        *at = (uint8_t)(seeded_below(seed, 2) == 0 ? *at ^ 1U << seeded_below(seed, 8)
                                                   : seeded_below(seed, 256));
    }
    return copy;
}
