/* Memory that is freed all at once. An arena is used by one thread at a time.
 *
 * Allocation never fails: without memory the process aborts, which is as safe for tables as
 * kill -9. Whoever sizes an allocation from outside input bounds it first. */
#pragma once

#include "core/base/macros.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

struct arena;

struct arena *arena_new(void);
/* For work that is known to take about `bytes`: one block then does for a run of small ones. */
struct arena *arena_new_for(size_t bytes);
/* Runs the deferred calls, last first, and frees everything. Accepts NULL. */
void arena_free(struct arena *arena);
void arena_defer(struct arena *arena, void (*release)(void *), void *object);
/* Bytes taken from the system so far. */
size_t arena_size(const struct arena *arena);
/* A size that the decoders of outside input stop at, or 0 for none. Allocation does not heed it. */
void arena_set_limit(struct arena *arena, size_t bytes);
bool arena_is_full(const struct arena *arena);

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* Not zeroed, for bytes that are about to be written. */
void *arena_reserve(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *source, size_t size);
char *arena_strndup(struct arena *arena, const char *text, size_t length);
char *arena_strdup(struct arena *arena, const char *text);
PRINTF_LIKE(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);
PRINTF_LIKE(2, 0) char *arena_vprintf(struct arena *arena, const char *format, va_list arguments);

#define NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
/* A shallow copy of `*object`. */
#define CLONE(arena, object) arena_copy(arena, object, sizeof(*(object)))

/* A growing array in an arena; all zeros is empty. Pushing may move the items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define LIST_PUSH(arena, list, ...)                                                                \
    do {                                                                                           \
        (list)->items = arena_grow(arena, (list)->items, (list)->count, &(list)->capacity,         \
                                   sizeof(*(list)->items));                                        \
        (list)->items[(list)->count] = (__VA_ARGS__);                                              \
        (list)->count++;                                                                           \
    } while (0)
void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size);

/* calloc for what outlives any arena; aborts rather than return NULL. */
void *heap_alloc(size_t count, size_t size);
