#include "server/table/object_cache.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

/* One object may not push out everything else. */
enum { object_share_max = 4 };

struct object {
    atomic_size_t references;
    size_t size, footprint;
    int64_t modified_ns;
    struct object *prev, *next;
    UT_hash_handle hh;
    uint8_t bytes[]; /* the content, then the location */
};

struct object_cache {
    pthread_mutex_t lock;
    struct object *by_location;
    struct object *by_use; /* the longest unused first */
    size_t bytes, bytes_max;
};

struct object_cache *object_cache_new(size_t bytes_max)
{
    struct object_cache *cache = heap_alloc(1, sizeof(*cache));
    pthread_mutex_init(&cache->lock, NULL);
    cache->bytes_max = bytes_max;
    return cache;
}

static void release(void *held)
{
    struct object *object = held;
    if (atomic_fetch_sub(&object->references, 1) == 1)
        free(object);
}

static void evict(struct object_cache *cache, struct object *object)
{
    assert(cache->by_location != NULL);
    DL_DELETE(cache->by_use, object);
    HASH_DEL(cache->by_location, object);
    cache->bytes -= object->footprint;
    release(object);
}

static void shrink(struct object_cache *cache, size_t bytes)
{
    while (cache->bytes > bytes)
        evict(cache, cache->by_use);
}

void object_cache_free(struct object_cache *cache)
{
    if (cache == NULL)
        return;
    shrink(cache, 0);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

bool object_cache_get(struct object_cache *cache, struct arena *arena, const char *location,
                      struct bytes *content, int64_t *modified_ns)
{
    struct object *object;
    pthread_mutex_lock(&cache->lock);
    HASH_FIND_STR(cache->by_location, location, object);
    if (object != NULL) {
        atomic_fetch_add(&object->references, 1);
        DL_DELETE(cache->by_use, object);
        DL_APPEND(cache->by_use, object);
    }
    pthread_mutex_unlock(&cache->lock);
    if (object == NULL)
        return false;
    arena_defer(arena, release, object);
    *content = (struct bytes){object->bytes, object->size};
    *modified_ns = object->modified_ns;
    return true;
}

static bool supply(struct object_cache *cache, struct arena *arena, struct input *input)
{
    if (!object_cache_get(cache, arena, input->location, &input->bytes, &input->modified_ns))
        return false;
    input->status = STATUS_OK;
    input->size = input->bytes.len;
    return true;
}

void object_cache_put(struct object_cache *cache, const char *location, struct bytes content,
                      int64_t modified_ns)
{
    struct bytes key = bytes_of_text(location);
    size_t footprint = sizeof(struct object) + content.len + key.len;
    if (footprint > cache->bytes_max / object_share_max)
        return;
    struct object *object = heap_alloc(1, footprint), *known;
    atomic_init(&object->references, 1);
    object->size = content.len;
    object->footprint = footprint;
    object->modified_ns = modified_ns;
    if (object->size > 0)
        memcpy(object->bytes, content.data, object->size);
    const uint8_t *own_key = memcpy(object->bytes + object->size, key.data, key.len);

    pthread_mutex_lock(&cache->lock);
    HASH_FIND(hh, cache->by_location, key.data, key.len, known);
    if (known != NULL)
        evict(cache, known);
    shrink(cache, cache->bytes_max - footprint);
    HASH_ADD_KEYPTR(hh, cache->by_location, own_key, key.len, object);
    DL_APPEND(cache->by_use, object);
    cache->bytes += footprint;
    pthread_mutex_unlock(&cache->lock);
}

void object_cache_supply(struct object_cache *cache, struct inputs *inputs, input_list *missed)
{
    size_t missing = 0;
    for (size_t i = 0; i < inputs->wanted.count; i++) {
        struct input *input = inputs->wanted.items[i];
        if (input->kind == INPUT_OBJECT && !input->fresh && supply(cache, inputs->arena, input))
            continue;
        inputs->wanted.items[missing++] = input;
        if (input->kind == INPUT_OBJECT)
            LIST_PUSH(inputs->arena, missed, input);
    }
    inputs->wanted.count = missing;
}

void object_cache_keep(struct object_cache *cache, const input_list *missed)
{
    for (size_t i = 0; i < missed->count; i++) {
        const struct input *input = missed->items[i];
        if (input->status == STATUS_OK)
            object_cache_put(cache, input->location, input->bytes, input->modified_ns);
    }
}

enum status object_cache_run(struct object_cache *cache, const struct version_log *log,
                             struct arena *arena, inputs_user *use, void *context,
                             struct error *err)
{
    struct inputs *inputs = NEW(arena, struct inputs);
    inputs->arena = arena;
    input_list missed = {0};
    enum status status;
    while ((status = use(context, inputs, err)) == STATUS_NEEDS_INPUTS) {
        assert(inputs->wanted.count > 0);
        object_cache_supply(cache, inputs, &missed);
        versions_fetch(log, NULL, inputs);
    }
    if (status == STATUS_OK)
        object_cache_keep(cache, &missed);
    return status;
}
