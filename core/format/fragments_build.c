/* Makes fragment lists: from a manifest's bytes, and from another list and some edits. */
#include "core/format/fragment_chunk.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { chunk_count_max = 128, chunk_bytes_max = 32 << 10 };
enum { MANIFEST_FRAGMENTS = 2, FRAGMENTS_TAG = MANIFEST_FRAGMENTS << 3 | WIRE_BYTES };

typedef LIST(struct fragment_chunk *) chunk_list;

struct builder {
    struct arena *arena;
    chunk_list *chunks; /* one reference each, which the arena drops */
    struct fragment_entry pending[chunk_count_max];
    size_t pending_count, pending_bytes;
};

static void release_chunks(void *list)
{
    chunk_list *chunks = list;
    for (size_t i = 0; i < chunks->count; i++) {
        if (atomic_fetch_sub(&chunks->items[i]->references, 1) == 1)
            free(chunks->items[i]);
    }
}

static void builder_start(struct builder *builder, struct arena *arena)
{
    builder->arena = arena;
    builder->chunks = NEW(arena, chunk_list);
    builder->pending_count = builder->pending_bytes = 0;
    arena_defer(arena, release_chunks, builder->chunks);
}

static void add_totals(struct fragment_totals *sum, const struct fragment_totals *part)
{
    sum->count += part->count;
    sum->physical_rows += part->physical_rows;
    sum->deleted_rows += part->deleted_rows;
    sum->encoded_bytes += part->encoded_bytes;
    sum->max_field_id = MAX(sum->max_field_id, part->max_field_id);
    sum->data_versions |= part->data_versions;
    sum->has_deletions |= part->has_deletions;
    sum->has_unknown_counts |= part->has_unknown_counts;
    sum->has_layouts |= part->has_layouts;
}

static struct fragment_totals totals_of(const struct fragment_entry *entry)
{
    return (struct fragment_totals){
        .count = 1,
        .physical_rows = entry->physical_rows,
        .deleted_rows = entry->deleted_rows,
        .max_field_id = entry->max_field_id,
        .data_versions = entry->data_versions,
        .has_deletions = entry->has_deletions,
        .has_unknown_counts =
            entry->physical_rows == 0 || (entry->has_deletions && entry->deleted_rows == 0),
        .has_layouts = entry->has_layouts,
    };
}

static void flush(struct builder *builder)
{
    size_t count = builder->pending_count;
    if (count == 0)
        return;
    size_t head_bytes = sizeof(struct fragment_chunk) + count * sizeof(struct fragment_entry);
    struct fragment_chunk *chunk = heap_alloc(1, head_bytes + builder->pending_bytes + count * 6);
    atomic_init(&chunk->references, 1);
    chunk->count = count;
    chunk->totals.max_field_id = -1;

    uint8_t *start = (uint8_t *)chunk + head_bytes, *at = start;
    for (size_t i = 0; i < count; i++) {
        struct fragment_entry entry = builder->pending[i];
        *at++ = FRAGMENTS_TAG;
        at += wire_put_varint(at, entry.encoded.len);
        entry.encoded.data = memcpy(at, entry.encoded.data, entry.encoded.len);
        at += entry.encoded.len;
        chunk->entries[i] = entry;
        struct fragment_totals one = totals_of(&entry);
        add_totals(&chunk->totals, &one);
    }
    assert((size_t)(at - start) <= builder->pending_bytes + count * 6);
    chunk->encoded = (struct bytes){start, (size_t)(at - start)};
    chunk->totals.encoded_bytes = chunk->encoded.len;
    LIST_PUSH(builder->arena, builder->chunks, chunk);
    builder->pending_count = builder->pending_bytes = 0;
}

/* The entry's bytes are borrowed until the next flush. */
static void add(struct builder *builder, const struct fragment_entry *entry)
{
    assert(builder->pending_count < chunk_count_max);
    builder->pending[builder->pending_count++] = *entry;
    builder->pending_bytes += entry->encoded.len;
    if (builder->pending_count == chunk_count_max || builder->pending_bytes >= chunk_bytes_max)
        flush(builder);
}

static void share(struct builder *builder, struct fragment_chunk *chunk)
{
    assert(chunk->count > 0);
    flush(builder);
    atomic_fetch_add(&chunk->references, 1);
    LIST_PUSH(builder->arena, builder->chunks, chunk);
}

/* Small chunks are merged with their neighbours, so that their number stays low. */
static bool is_small(const struct fragment_chunk *chunk)
{
    return chunk->count < chunk_count_max / 2 && chunk->encoded.len < chunk_bytes_max / 2;
}

static struct fragments finish(struct builder *builder)
{
    flush(builder);
    struct fragments list = {.chunks = builder->chunks->items,
                             .chunk_count = builder->chunks->count,
                             .totals.max_field_id = -1};
    for (size_t i = 0; i < list.chunk_count; i++)
        add_totals(&list.totals, &list.chunks[i]->totals);
    return list;
}

static bool scan_file(struct bytes rest, struct fragment_entry *entry)
{
    uint64_t major = 0, minor = 0;
    for (struct wire_field field; wire_next(&rest, &field);) {
        if (field.number == 2) {
            uint64_t id = field.value;
            if (field.type == WIRE_VARINT)
                entry->max_field_id = MAX(entry->max_field_id, (int32_t)id);
            while (wire_take_varint(&field.payload, &id))
                entry->max_field_id = MAX(entry->max_field_id, (int32_t)id);
        }
        major = field.number == 4 ? field.value : major;
        minor = field.number == 5 ? field.value : minor;
        entry->has_layouts |= field.number == 1000;
    }
    entry->data_versions |= 1U << data_version_of((uint32_t)major, (uint32_t)minor);
    return rest.len == 0;
}

static bool scan_deletion_file(struct bytes rest, struct fragment_entry *entry)
{
    uint64_t deleted = 0;
    for (struct wire_field field; wire_next(&rest, &field);)
        deleted = field.number == 4 ? field.value : deleted;
    entry->has_deletions = true;
    entry->deleted_rows = (uint32_t)deleted;
    return rest.len == 0 && deleted <= UINT32_MAX;
}

/* Reads the few numbers that an entry holds; the field numbers are those of table.proto. */
static enum status scan(struct bytes encoded, struct fragment_entry *entry, struct error *err)
{
    *entry = (struct fragment_entry){.encoded = encoded, .max_field_id = -1};
    uint64_t id = 0, rows = 0;
    bool sound = true;
    for (struct wire_field field; sound && wire_next(&encoded, &field);) {
        id = field.number == 1 ? field.value : id;
        rows = field.number == 4 ? field.value : rows;
        if (field.number == 2)
            sound = scan_file(field.payload, entry);
        else if (field.number == 3)
            sound = scan_deletion_file(field.payload, entry);
    }
    if (!sound || encoded.len > 0 || id > UINT32_MAX || rows > UINT32_MAX)
        return error_set(err, STATUS_DAMAGED,
                         "fragment %" PRIu64 " is malformed, or its id or a count passes 32 bits",
                         id);
    entry->id = (uint32_t)id;
    entry->physical_rows = (uint32_t)rows;
    return STATUS_OK;
}

static int compare_entries(const void *a, const void *b)
{
    const struct fragment_entry *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

/* Early Lance releases did not always keep fragments in order. */
static enum status sort_fragments(struct arena *arena, struct fragments *list, struct error *err)
{
    struct fragment_entry *entries = NEW_ARRAY(arena, struct fragment_entry, list->totals.count);
    size_t count = 0;
    for (size_t i = 0; i < list->chunk_count; i++) {
        memcpy(entries + count, list->chunks[i]->entries,
               list->chunks[i]->count * sizeof(*entries));
        count += list->chunks[i]->count;
    }
    qsort(entries, count, sizeof(*entries), compare_entries);

    struct builder builder;
    builder_start(&builder, arena);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && entries[i].id == entries[i - 1].id)
            return error_set(err, STATUS_DAMAGED, "fragment id %" PRIu32 " is used twice",
                             entries[i].id);
        add(&builder, &entries[i]);
    }
    *list = finish(&builder);
    list->was_unsorted = true;
    return STATUS_OK;
}

/* The chunk of `like` that starts with fragment `id`, if `at` goes on with the same bytes. */
static struct fragment_chunk *find_same_chunk(const struct fragments *like, size_t *next,
                                              uint32_t id, struct bytes at)
{
    while (like != NULL && *next < like->chunk_count && like->chunks[*next]->entries[0].id < id)
        ++*next;
    if (like == NULL || *next == like->chunk_count)
        return NULL;
    struct fragment_chunk *chunk = like->chunks[*next];
    at.len = MIN(at.len, chunk->encoded.len);
    return chunk->entries[0].id == id && !is_small(chunk) && bytes_equal(at, chunk->encoded) ? chunk
                                                                                             : NULL;
}

enum status fragments_parse(struct arena *arena, struct bytes message, const struct fragments *like,
                            struct fragments *out, bytes_list *others, struct error *err)
{
    struct builder builder;
    builder_start(&builder, arena);
    size_t next_like = 0;
    int64_t last_id = -1;
    bool sorted = true;
    for (struct wire_field field; wire_next(&message, &field);) {
        if (field.number != MANIFEST_FRAGMENTS || field.type != WIRE_BYTES) {
            LIST_PUSH(arena, others, field.whole);
            continue;
        }
        struct fragment_entry entry;
        TRY(scan(field.payload, &entry, err));
        sorted &= entry.id > last_id;
        last_id = entry.id;
        struct bytes at = {field.whole.data, field.whole.len + message.len};
        struct fragment_chunk *same = find_same_chunk(like, &next_like, entry.id, at);
        if (same == NULL) {
            add(&builder, &entry);
            continue;
        }
        share(&builder, same);
        last_id = same->entries[same->count - 1].id;
        message = (struct bytes){at.data + same->encoded.len, at.len - same->encoded.len};
    }
    if (message.len > 0)
        return error_set(err, STATUS_DAMAGED, "the manifest is cut short or is not protobuf");
    *out = finish(&builder);
    return sorted ? STATUS_OK : sort_fragments(arena, out, err);
}

static int compare_edits(const void *a, const void *b)
{
    const struct fragment_edit *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

struct edit_queue {
    struct arena *scratch;
    const struct fragment_edit *next, *end;
};

static bool edit_due(const struct edit_queue *queue, uint64_t up_to_id)
{
    return queue->next < queue->end && queue->next->id <= up_to_id;
}

/* Applies the edits up to `id`, and says whether one of them was for `id` itself. */
static enum status apply_edits(struct builder *builder, struct edit_queue *queue, uint64_t id,
                               bool *replaced, struct error *err)
{
    for (*replaced = false; edit_due(queue, id); queue->next++) {
        if (queue->next + 1 < queue->end && queue->next[1].id == queue->next->id)
            return error_set(err, STATUS_INVALID, "fragment id %" PRIu32 " is used twice",
                             queue->next->id);
        *replaced = queue->next->id == id;
        if (queue->next->after == NULL)
            continue;
        struct fragment_entry entry;
        TRY(scan(wire_pack(queue->scratch, queue->next->after), &entry, err));
        assert(entry.id == queue->next->id);
        add(builder, &entry);
    }
    return STATUS_OK;
}

static enum status merge_edits(struct builder *builder, const struct fragments *base,
                               struct edit_queue *queue, struct error *err)
{
    bool replaced;
    for (size_t i = 0; i < base->chunk_count; i++) {
        struct fragment_chunk *chunk = base->chunks[i];
        bool grows = i + 1 == base->chunk_count && edit_due(queue, UINT32_MAX);
        bool merges = is_small(chunk) && (grows || builder->pending_count > 0);
        if (!merges && !edit_due(queue, chunk->entries[chunk->count - 1].id)) {
            share(builder, chunk);
            continue;
        }
        for (size_t j = 0; j < chunk->count; j++) {
            TRY(apply_edits(builder, queue, chunk->entries[j].id, &replaced, err));
            if (!replaced)
                add(builder, &chunk->entries[j]);
        }
    }
    return apply_edits(builder, queue, UINT32_MAX, &replaced, err);
}

enum status fragments_edit(struct arena *arena, const struct fragments *base,
                           const edit_list *edits, struct fragments *out, struct error *err)
{
    struct arena *scratch = arena_new();
    struct fragment_edit *sorted =
        arena_copy(scratch, edits->items, edits->count * sizeof(*sorted));
    qsort(sorted, edits->count, sizeof(*sorted), compare_edits);
    struct edit_queue queue = {scratch, sorted, sorted + edits->count};

    struct builder builder;
    builder_start(&builder, arena);
    enum status status = merge_edits(&builder, base, &queue, err);
    if (status == STATUS_OK)
        *out = finish(&builder);
    arena_free(scratch);
    return status;
}
