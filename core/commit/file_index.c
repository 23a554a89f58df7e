#include "core/commit/file_index.h"

#include "core/format/paths.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Open addressing. A slot holds 32 bits of the hash of a file's name above its fragment's id; the
 * hash is never 0, which marks an empty slot. */
struct file_index {
    uint64_t *slots;
    size_t capacity, count;
};

struct file_index *file_index_new(void)
{
    return heap_alloc(1, sizeof(struct file_index));
}

void file_index_free(struct file_index *index)
{
    if (index != NULL)
        free(index->slots);
    free(index);
}

size_t file_index_memory(const struct file_index *index)
{
    return index->capacity * sizeof(*index->slots);
}

/* The last part of the path alone, which is the same through whichever base it is reached. */
static uint64_t hash_name(struct bytes path)
{
    const uint8_t *slash = path.len == 0 ? NULL : memrchr(path.data, '/', path.len);
    if (slash != NULL)
        path = (struct bytes){slash + 1, path.len - (size_t)(slash + 1 - path.data)};
    uint64_t hash = bytes_hash(path);
    return MAX((hash ^ hash >> 32) & UINT32_MAX, 1);
}

static void place(struct file_index *index, uint64_t slot)
{
    assert(slot != 0 && index->count < index->capacity);
    size_t at = (slot >> 32) & (index->capacity - 1);
    while (index->slots[at] != 0 && index->slots[at] != slot)
        at = (at + 1) & (index->capacity - 1);
    index->count += index->slots[at] == 0;
    index->slots[at] = slot;
}

static void insert(struct file_index *index, uint64_t slot)
{
    if (index->count * 2 >= index->capacity) {
        struct file_index old = *index;
        *index = (struct file_index){.capacity = MAX(old.capacity * 2, 16)};
        index->slots = heap_alloc(index->capacity, sizeof(*index->slots));
        for (size_t i = 0; i < old.capacity; i++) {
            if (old.slots[i] != 0)
                place(index, old.slots[i]);
        }
        free(old.slots);
    }
    place(index, slot);
}

static void add_fragment(struct file_index *index, const struct fragment_entry *entry)
{
    enum { FRAGMENT_FILES = 2, FILE_PATH = 1 };
    struct bytes rest = entry->encoded;
    for (struct wire_field file; wire_next(&rest, &file);) {
        for (struct wire_field path;
             file.number == FRAGMENT_FILES && wire_next(&file.payload, &path);) {
            if (path.number == FILE_PATH)
                insert(index, hash_name(path.payload) << 32 | entry->id);
        }
    }
}

void file_index_advance(struct file_index *index, const struct manifest *earlier,
                        const struct manifest *manifest)
{
    /* Start over once most of what it holds must have gone. */
    if (earlier == NULL ||
        manifest->fragments.totals.encoded_bytes < earlier->fragments.totals.encoded_bytes / 2 ||
        index->count > 1024 + manifest->fragments.totals.encoded_bytes / 16) {
        free(index->slots);
        *index = (struct file_index){0};
        earlier = NULL;
    }
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, 0);
    const struct fragment_entry *entry;
    while ((entry = fragments_next_new(&cursor, earlier ? &earlier->fragments : NULL)) != NULL)
        add_fragment(index, entry);
}

enum status file_index_find(struct arena *arena, const struct file_index *index,
                            const struct manifest *manifest, const char *table,
                            const char *location, const struct fragment_entry **out,
                            struct error *err)
{
    uint64_t hash = hash_name(bytes_of_text(location));
    size_t mask = index->capacity - 1;
    for (size_t at = hash & mask; index->capacity > 0 && index->slots[at] != 0;
         at = (at + 1) & mask) {
        if (index->slots[at] >> 32 != hash)
            continue;
        *out = fragments_find(&manifest->fragments, index->slots[at] & UINT32_MAX);
        Pb__Fragment *fragment = NULL;
        if (*out != NULL)
            TRY(fragment_decode(arena, *out, &fragment, err));
        for (size_t i = 0; fragment != NULL && i < fragment->n_files; i++) {
            const char *other;
            if (path_of_data(arena, table, manifest->header, fragment->files[i], &other, err) ==
                    STATUS_OK &&
                text_equal(other, location))
                return STATUS_OK;
        }
    }
    *out = NULL;
    return STATUS_OK;
}
