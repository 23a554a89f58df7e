#include "server/store/memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct object {
    struct arena *arena;
    const char *location;
    struct bytes content;
    int64_t modified_ns;
    uint64_t serial;
};

struct memory_store {
    struct arena *arena;
    int64_t (*now_ns)(void);
    pthread_mutex_t lock;          /* for the rest */
    LIST(struct object *) objects; /* in the byte order of their locations */
    uint64_t writes;
};

struct memory_store *memory_store_new(int64_t (*now_ns)(void))
{
    struct arena *arena = arena_new();
    struct memory_store *memory = NEW(arena, struct memory_store);
    memory->arena = arena;
    memory->now_ns = now_ns;
    pthread_mutex_init(&memory->lock, NULL);
    return memory;
}

void memory_store_free(struct memory_store *memory)
{
    for (size_t i = 0; i < memory->objects.count; i++)
        arena_free(memory->objects.items[i]->arena);
    pthread_mutex_destroy(&memory->lock);
    arena_free(memory->arena);
}

/* The position of the first object that does not come before `location`. */
static size_t position_of(const struct memory_store *memory, const char *location)
{
    size_t low = 0, high = memory->objects.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(memory->objects.items[middle]->location, location) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void describe(struct arena *arena, struct store_call *call, const struct object *object)
{
    call->size = object->content.len;
    call->modified_ns = object->modified_ns;
    call->tag = arena_printf(arena, "\"%" PRIu64 "\"", object->serial);
}

static void get(struct arena *arena, struct store_call *call, const struct object *object)
{
    size_t size = object->content.len, length = call->tail > 0 ? MIN(call->tail, size) : size;
    if (call->bytes_max > 0 && length > call->bytes_max)
        call_fail(arena, call, STATUS_TOO_LARGE, "it has %zu bytes; the limit is %" PRIu64, length,
                  call->bytes_max);
    else
        call->content =
            bytes_copy(arena, (struct bytes){object->content.data + size - length, length});
}

static void remove_at(struct memory_store *memory, size_t at)
{
    struct object **objects = memory->objects.items;
    arena_free(objects[at]->arena);
    memmove(objects + at, objects + at + 1, (--memory->objects.count - at) * sizeof(*objects));
}

static const struct object *insert_at(struct memory_store *memory, size_t at, const char *location,
                                      const struct store_call *call)
{
    struct arena *arena = arena_new();
    struct object *object = NEW(arena, struct object);
    *object = (struct object){arena, arena_strdup(arena, location),
                              bytes_join(arena, call->parts, call->part_count), memory->now_ns(),
                              ++memory->writes};
    LIST_PUSH(memory->arena, &memory->objects, object);
    struct object **objects = memory->objects.items;
    memmove(objects + at + 1, objects + at, (memory->objects.count - 1 - at) * sizeof(*objects));
    return objects[at] = object;
}

static void list(const struct memory_store *memory, struct arena *arena, struct store_call *call,
                 const char *folder)
{
    const char *prefix = arena_printf(arena, "%s/", folder);
    size_t at = position_of(memory, prefix);
    while (at < memory->objects.count && (call->limit == 0 || call->entries.count <= call->limit)) {
        const struct object *object = memory->objects.items[at++];
        const char *name = text_after(object->location, prefix);
        if (name == NULL)
            break;
        size_t length = call->recursive ? strlen(name) : strcspn(name, "/");
        struct store_entry entry = {arena_strndup(arena, name, length), name[length] == '/',
                                    object->content.len, object->modified_ns};
        /* "0" is the byte after "/". */
        if (entry.is_folder)
            at = position_of(memory, arena_printf(arena, "%s%s0", prefix, entry.name));
        if (!call->temporaries && call_wants_entry(call, &entry))
            LIST_PUSH(arena, &call->entries, entry);
    }
    call_finish_listing(call);
}

static void run_one(struct memory_store *memory, struct arena *arena, struct store_call *call)
{
    const char *location = path_without_end_slashes(arena, call->location);
    size_t at = position_of(memory, location);
    const struct object *found = at < memory->objects.count ? memory->objects.items[at] : NULL;
    if (found != NULL && !text_equal(found->location, location))
        found = NULL;
    call->stamp = 0;
    switch (call->verb) {
    case STORE_GET:
    case STORE_STAT:
        if (found == NULL) {
            call_fail(arena, call, STATUS_NOT_FOUND, "no such object");
            break;
        }
        describe(arena, call, found);
        if (call->verb == STORE_GET)
            get(arena, call, found);
        break;
    case STORE_CREATE:
        if (found != NULL && !call_content_equals(call, found->content))
            call_fail(arena, call, STATUS_EXISTS, "it already exists");
        else
            describe(arena, call, found != NULL ? found : insert_at(memory, at, location, call));
        break;
    case STORE_PUT:
    case STORE_DELETE:
        if (found != NULL)
            remove_at(memory, at);
        if (call->verb == STORE_PUT)
            describe(arena, call, insert_at(memory, at, location, call));
        break;
    case STORE_LIST:
        list(memory, arena, call, location);
        break;
    }
}

static void run(void *state, struct arena *arena, const struct store_task *tasks, size_t count)
{
    struct memory_store *memory = state;
    pthread_mutex_lock(&memory->lock);
    for (size_t i = 0; i < count; i++)
        run_one(memory, arena, tasks[i].call);
    pthread_mutex_unlock(&memory->lock);
}

static enum status open_root(struct arena *arena, const char *given, bool make,
                             struct store_root *root, struct error *err)
{
    (void)make;
    if (*given != '/')
        return error_set(err, STATUS_INVALID, "\"%s\": expected an absolute path", given);
    root->location = path_without_end_slashes(arena, given);
    return STATUS_OK;
}

const struct store_backend memory_backend = {.scheme = "", .open_root = open_root, .run = run};
