#include "server/store/task.h"

#include "server/base/system.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *path_fault(const char *path)
{
    if (strlen(path) >= PATH_MAX)
        return "the path is too long";
    while (*path != '\0') {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return "the path has an empty, \".\" or \"..\" part";
        if (length > NAME_MAX)
            return "a part of the path is longer than 255 bytes";
        path += length + (path[length] == '/');
    }
    return NULL;
}

char *path_without_end_slashes(struct arena *arena, const char *path)
{
    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    return arena_strndup(arena, path, length);
}

void call_fail(struct arena *arena, struct store_call *call, enum status status, const char *format,
               ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->status = status;
    call->failure = arena_vprintf(arena, format, arguments);
    va_end(arguments);
}

bool gate_admits(struct arena *arena, const struct store_gate *gate, struct store_call *last)
{
    bool admits = system_monotonic_ns() < gate->until_ns;
    for (size_t i = 0; i < gate->count; i++)
        admits &= gate->others[i].status == STATUS_OK;
    if (!admits)
        call_fail(arena, last, STATUS_SKIPPED, "the calls before it failed or took too long");
    return admits;
}

bool call_writes(const struct store_call *call)
{
    return call->verb == STORE_CREATE || call->verb == STORE_PUT || call->verb == STORE_DELETE;
}

uint64_t call_content_size(const struct store_call *call)
{
    uint64_t size = 0;
    for (size_t i = 0; i < call->part_count; i++)
        size += call->parts[i].len;
    return size;
}

bool call_content_equals(const struct store_call *call, struct bytes found)
{
    if (found.len != call_content_size(call))
        return false;
    size_t at = 0;
    for (size_t i = 0; i < call->part_count; i++) {
        struct bytes part = call->parts[i];
        if (part.len > 0 && memcmp(found.data + at, part.data, part.len) != 0)
            return false;
        at += part.len;
    }
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct store_entry *a = left, *b = right;
    if (!a->is_folder && !b->is_folder)
        return strcmp(a->name, b->name);
    const char *x = a->name, *y = b->name;
    bool x_slash = a->is_folder, y_slash = b->is_folder;
    for (;; x++, y++) {
        if (*x == '\0' && x_slash)
            x = "/", x_slash = false;
        if (*y == '\0' && y_slash)
            y = "/", y_slash = false;
        if (*x != *y || *x == '\0')
            return (unsigned char)*x - (unsigned char)*y;
    }
}

bool call_wants_entry(const struct store_call *call, const struct store_entry *entry)
{
    return call->after == NULL ||
           compare_entries(entry, &(struct store_entry){.name = call->after}) > 0;
}

void call_finish_listing(struct store_call *call)
{
    if (call->entries.count > 1)
        qsort(call->entries.items, call->entries.count, sizeof(struct store_entry),
              compare_entries);
    if (call->limit > 0 && call->entries.count > call->limit) {
        call->entries.count = call->limit;
        call->more = true;
    }
}
