#include "core/format/fragment_chunk.h"

#include <inttypes.h>

struct fragment_cursor fragments_from(const struct fragments *fragments, uint64_t id)
{
    size_t low = 0, high = fragments->chunk_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct fragment_chunk *chunk = fragments->chunks[middle];
        if (chunk->entries[chunk->count - 1].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    struct fragment_cursor cursor = {fragments, low, 0};
    for (size_t end = low < fragments->chunk_count ? fragments->chunks[low]->count : 0;
         cursor.index < end;) {
        size_t middle = cursor.index + (end - cursor.index) / 2;
        if (fragments->chunks[low]->entries[middle].id < id)
            cursor.index = middle + 1;
        else
            end = middle;
    }
    return cursor;
}

static const struct fragment_entry *peek(const struct fragment_cursor *cursor)
{
    if (cursor->chunk == cursor->fragments->chunk_count)
        return NULL;
    return &cursor->fragments->chunks[cursor->chunk]->entries[cursor->index];
}

const struct fragment_entry *fragments_next(struct fragment_cursor *cursor)
{
    const struct fragment_entry *entry = peek(cursor);
    if (entry != NULL && ++cursor->index == cursor->fragments->chunks[cursor->chunk]->count) {
        cursor->chunk++;
        cursor->index = 0;
    }
    return entry;
}

const struct fragment_entry *fragments_find(const struct fragments *fragments, uint64_t id)
{
    struct fragment_cursor cursor = fragments_from(fragments, id);
    const struct fragment_entry *entry = peek(&cursor);
    return entry != NULL && entry->id == id ? entry : NULL;
}

const struct fragment_entry *fragments_next_new(struct fragment_cursor *cursor,
                                                const struct fragments *other)
{
    for (const struct fragment_entry *entry; (entry = peek(cursor)) != NULL;) {
        const struct fragment_entry *twin = other == NULL ? NULL : fragments_find(other, entry->id);
        if (twin == entry) {
            *cursor = (struct fragment_cursor){cursor->fragments, cursor->chunk + 1, 0};
            continue;
        }
        fragments_next(cursor);
        if (twin == NULL || !bytes_equal(twin->encoded, entry->encoded))
            return entry;
    }
    return NULL;
}

const struct fragment_entry *fragments_last(const struct fragments *fragments)
{
    if (fragments->chunk_count == 0)
        return NULL;
    const struct fragment_chunk *chunk = fragments->chunks[fragments->chunk_count - 1];
    return &chunk->entries[chunk->count - 1];
}

enum status fragment_decode(struct arena *arena, const struct fragment_entry *entry,
                            Pb__Fragment **out, struct error *err)
{
    if (wire_unpack(arena, &pb__fragment__descriptor, entry->encoded, out, err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "fragment %" PRIu32, entry->id);
    return STATUS_OK;
}

enum status fragment_data_bytes(const struct fragment_entry *entry, uint64_t *bytes,
                                struct error *err)
{
    struct arena *scratch = arena_new();
    Pb__Fragment *fragment = NULL;
    enum status status = fragment_decode(scratch, entry, &fragment, err);
    *bytes = 0;
    for (size_t i = 0; status == STATUS_OK && i < fragment->n_files; i++)
        *bytes += MIN(fragment->files[i]->size_bytes, (uint64_t)1 << 48); /* against overflow */
    arena_free(scratch);
    return status;
}

enum status fragments_diff(struct arena *arena, const struct fragments *before,
                           const struct fragments *after, edit_list *out, struct error *err)
{
    struct fragment_cursor left = fragments_from(before, 0), right = fragments_from(after, 0);
    for (;;) {
        const struct fragment_entry *old = peek(&left), *new = peek(&right);
        if (old == NULL && new == NULL)
            return STATUS_OK;
        if (old == new) {
            left = (struct fragment_cursor){before, left.chunk + 1, 0};
            right = (struct fragment_cursor){after, right.chunk + 1, 0};
            continue;
        }
        uint32_t id = MIN(old == NULL ? UINT32_MAX : old->id, new == NULL ? UINT32_MAX : new->id);
        old = old != NULL && old->id == id ? fragments_next(&left) : NULL;
        new = new != NULL &&new->id == id ? fragments_next(&right) : NULL;
        if (old != NULL && new != NULL && bytes_equal(old->encoded, new->encoded))
            continue;

        Pb__Fragment *was = NULL, *is = NULL;
        if (old != NULL)
            TRY(fragment_decode(arena, old, &was, err));
        if (new != NULL)
            TRY(fragment_decode(arena, new, &is, err));
        if (!wire_equal(arena, was, is))
            LIST_PUSH(arena, out, (struct fragment_edit){id, was, is});
    }
}

void fragments_emit(struct arena *arena, const struct fragments *fragments, bytes_list *parts)
{
    for (size_t i = 0; i < fragments->chunk_count; i++)
        LIST_PUSH(arena, parts, fragments->chunks[i]->encoded);
}

size_t fragments_unshared_bytes(const struct fragments *fragments, const struct fragments *other)
{
    size_t total = fragments->chunk_count * sizeof(void *), at = 0;
    size_t other_count = other == NULL ? 0 : other->chunk_count;
    for (size_t i = 0; i < fragments->chunk_count; i++) {
        const struct fragment_chunk *chunk = fragments->chunks[i];
        while (at < other_count && other->chunks[at] != chunk &&
               other->chunks[at]->entries[0].id < chunk->entries[0].id)
            at++;
        if (at < other_count && other->chunks[at] == chunk)
            at++;
        else
            total += chunk->encoded.len + chunk->count * sizeof(chunk->entries[0]);
    }
    return total;
}
