#include "core/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { block_bytes_min = 960, block_bytes_max = 64 * 1024, alignment = alignof(max_align_t) };

/* A poisoned gap after each allocation lets ASan see overruns inside a block. */
#ifdef __SANITIZE_ADDRESS__
enum { gap_bytes = alignment };
#else
enum { gap_bytes = 0 };
#endif

struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
};

struct deferred {
    struct deferred *next;
    void (*release)(void *);
    void *object;
};

struct arena {
    struct block *blocks;
    struct deferred *deferred;
    char *free_at;
    size_t free_bytes, total_bytes, limit_bytes;
};

void *heap_alloc(size_t count, size_t size)
{
    void *memory = calloc(MAX(count, 1), MAX(size, 1));
    if (memory == NULL)
        abort();
    return memory;
}

struct arena *arena_new(void)
{
    return heap_alloc(1, sizeof(struct arena));
}

void arena_free(struct arena *arena)
{
    if (arena == NULL)
        return;
    for (struct deferred *call = arena->deferred; call != NULL; call = call->next)
        call->release(call->object);
    while (arena->blocks != NULL) {
        struct block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    free(arena);
}

void arena_defer(struct arena *arena, void (*release)(void *), void *object)
{
    struct deferred *call = NEW(arena, struct deferred);
    *call = (struct deferred){arena->deferred, release, object};
    arena->deferred = call;
}

size_t arena_size(const struct arena *arena)
{
    return arena->total_bytes;
}

void arena_set_limit(struct arena *arena, size_t bytes)
{
    arena->limit_bytes = bytes;
}

bool arena_is_full(const struct arena *arena)
{
    return arena->limit_bytes != 0 && arena->total_bytes > arena->limit_bytes;
}

static char *add_block(struct arena *arena, size_t size)
{
    struct block *block = malloc(sizeof(*block) + size);
    if (block == NULL)
        abort();
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total_bytes += size;
    ASAN_POISON_MEMORY_REGION(block->bytes, size);
    return block->bytes;
}

static void start_block(struct arena *arena, size_t size)
{
    arena->free_at = add_block(arena, size);
    arena->free_bytes = size;
}

struct arena *arena_new_for(size_t bytes)
{
    struct arena *arena = arena_new();
    start_block(arena, MIN(bytes, block_bytes_max));
    return arena;
}

void *arena_reserve(struct arena *arena, size_t size)
{
    if (size > ((size_t)-1) / 2)
        abort();
    size_t padded = (MAX(size, 1) + gap_bytes + alignment - 1) & ~(size_t)(alignment - 1);
    size_t next_block = MIN(MAX(arena->total_bytes, block_bytes_min), block_bytes_max);
    char *memory;
    if (padded > arena->free_bytes && padded > next_block / 2) {
        memory = add_block(arena, padded);
    } else {
        if (padded > arena->free_bytes)
            start_block(arena, next_block);
        memory = arena->free_at;
        arena->free_at += padded;
        arena->free_bytes -= padded;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        abort();
    return memset(arena_reserve(arena, total), 0, total);
}

void *arena_copy(struct arena *arena, const void *source, size_t size)
{
    void *copy = arena_reserve(arena, size);
    return size == 0 ? copy : memcpy(copy, source, size);
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_reserve(arena, length + 1);
    if (length > 0)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof(small), format, arguments);
    if (length < 0)
        abort();
    char *text = arena_reserve(arena, (size_t)length + 1);
    if ((size_t)length < sizeof(small))
        memcpy(text, small, (size_t)length + 1);
    else
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(count * 2, 4);
    void *larger = arena_alloc(arena, *capacity, size);
    return count == 0 ? larger : memcpy(larger, items, count * size);
}
